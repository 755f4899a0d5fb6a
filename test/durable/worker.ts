import { fork } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished, vi } from 'vitest';

export const eventually = (check) => vi.waitFor(check, { timeout: 40_000, interval: 20 });

/** Starts a worker process that ends with the test. `heard` lists the values that it has sent on a topic. */
export function forkWorker(options) {
  const child = fork(new URL('fixtures/worker.mjs', import.meta.url), [JSON.stringify(options)], {
    execArgv: ['--expose-gc'],
  });
  const messages = [];
  child.on('message', (message) => messages.push(message));
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  const heard = (topic) => messages.filter((each) => each.topic === topic).map(({ value }) => value);
  async function hears(topic, times = 1) {
    while (heard(topic).length < times) await once(child, 'message');
    return heard(topic)[times - 1];
  }
  function ask(topic, value?) {
    child.send({ topic, value });
    return hears(topic, heard(topic).length + 1);
  }
  return { pid: child.pid, signal: (name) => child.kill(name), exited, heard, hears, ask };
}
