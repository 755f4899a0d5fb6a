// The ceiling for `hash` jobs: threads get them all in one message, share them by a counter, and answer once.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

export function open({ threads }) {
  const file = new URL('../threads/bare.mjs', import.meta.url);
  const workers = Array.from({ length: threads }, () => new Worker(file));
  let calls = [];

  async function send() {
    const sent = calls;
    calls = [];
    const message = { jobs: sent.map(({ data }) => data), next: new Int32Array(new SharedArrayBuffer(4)) };
    for (const worker of workers) worker.postMessage(message);
    const answers = await Promise.all(workers.map((worker) => once(worker, 'message')));
    for (const { index, result } of answers.flat(2)) sent[index].resolve(result);
  }

  return {
    run: (_task, data) =>
      new Promise((resolve) => {
        if (calls.push({ data, resolve }) === 1) queueMicrotask(send);
      }),
    close: () => Promise.all(workers.map((worker) => worker.terminate())),
  };
}
