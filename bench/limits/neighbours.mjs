import assert from 'node:assert/strict';
import { createMill, defineJob, jobRef } from 'threadmill';

const logger = { debug() {}, info() {}, warn() {}, error: console.error };
const limits = { api: { max: 1, per: '1h' } };

function gate() {
  let resolve;
  const promise = new Promise((open) => {
    resolve = open;
  });
  return { promise, resolve };
}

const range = (length) => Array.from({ length }, (_, index) => index);

/**
 * Milliseconds that a job of a fresh key waits behind `keys`, whose allowances are used up. They are added 1,000 at a
 * time while the worker is `running`, or else before it is resumed. With `byName` their producer has no definition.
 */
export async function waitOfFreshKey(connection, keys, { running, byName }) {
  const started = gate();
  const job = defineJob({
    name: 'call',
    runIn: 'main',
    limit: { name: 'api', key: (key) => key },
    run: (key) => void (key === 'fresh' && started.resolve(performance.now())),
  });
  const worker = await createMill({ connection, jobs: job, limits, logger });
  const producer =
    connection === 'memory'
      ? worker
      : await createMill({ connection, work: false, logger, ...(!byName && { jobs: job, limits }) });
  await worker.addMany(job, [...new Set(keys)]);
  await worker.idle();
  if (!running) await worker.pause();
  const added = byName ? jobRef('call') : job;
  for (let at = 0; at < keys.length; at += 1000) await producer.addMany(added, keys.slice(at, at + 1000));
  await producer.add(added, 'fresh');
  const start = performance.now();
  if (!running) await worker.resume();
  const time = (await started.promise) - start;
  await worker.close({ timeout: 0 });
  assert(connection === 'memory' || (await producer.stats()).waiting === keys.length);
  await producer.close();
  return Math.max(time, 0);
}

/** Microseconds of this process's CPU for each of `jobs` jobs, which wait in `queues` queues. */
export async function cpuPerJob(connection, queues, jobs) {
  let left = jobs;
  const drained = gate();
  const job = defineJob({ name: 'job', runIn: 'main', run: () => void (--left === 0 && drained.resolve()) });
  const mill = await createMill({ connection, jobs: job, logger });
  await mill.pause();
  await Promise.all(range(queues).map((at) => mill.addMany(job, range(jobs / queues), { queue: `q${at}` })));
  globalThis.gc?.();
  const before = process.cpuUsage();
  await mill.resume();
  await drained.promise;
  const { user, system } = process.cpuUsage(before);
  await mill.close();
  return (user + system) / jobs;
}
