import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';

/** It shares nothing between processes, so each key is always sent to the same one. */
export async function work({ keys, max, per, margin, call }, { strict }) {
  const queues = keys.map(() => new PQueue({ intervalCap: max, interval: per + margin, strict }));
  return async function submit(key) {
    const wait = await queues[key].add(() => call(key));
    if (wait) await sleep(wait).then(() => submit(key));
  };
}

export async function admitter({ max, per }, { strict }) {
  const queue = new PQueue({ intervalCap: max, interval: per, strict });
  return (value) => queue.add(() => value * 2);
}
