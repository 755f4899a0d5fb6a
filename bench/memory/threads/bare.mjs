import { parentPort } from 'node:worker_threads';
import { hash } from '../tasks.mjs';

parentPort.on('message', ({ jobs, next }) => {
  const results = [];
  for (let index = Atomics.add(next, 0, 1); index < jobs.length; index = Atomics.add(next, 0, 1)) {
    results.push({ index, result: hash(jobs[index]) });
  }
  parentPort.postMessage(results);
});
