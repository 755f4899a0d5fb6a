import assert from 'node:assert/strict';
import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';

const logger = { debug() {}, info() {}, warn: console.warn, error: console.error };

function open(path, { fsync }) {
  const database = new Database(path);
  const queue = defineQueue({ connection: better(database), logger });
  // plainjob sets `synchronous` to NORMAL, under which a power cut can lose the last commits.
  if (fsync) database.pragma('synchronous = FULL');
  return queue;
}

export function producer(path, contender) {
  const queue = open(path, contender);
  return {
    add: (data) => queue.add('job', data),
    addMany: (list) => queue.addMany('job', list),
    waiting: () => queue.countJobs({ status: JobStatus.Pending }),
    close: () => queue.close(),
  };
}

/** One worker: its calls are synchronous, so more of them in a process only take turns. */
export async function drain(path, count, contender) {
  const start = performance.now();
  const queue = open(path, contender);
  let ran = 0;
  const run = ({ data }) => {
    JSON.parse(data);
    if (++ran === count) worker.stop();
  };
  const worker = defineWorker('job', run, { queue, logger });
  await worker.start();
  const elapsed = performance.now() - start;
  assert.equal(queue.countJobs({ status: JobStatus.Done }), count);
  queue.close();
  return elapsed;
}
