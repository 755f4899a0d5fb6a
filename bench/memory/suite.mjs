// threadmill as a thread pool, with default options, beside other pools. All have two threads.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  bufferTrip,
  loopDelay,
  peakMemory,
  roundTrip,
  throughput,
  throughputByPriority,
} from './measures.mjs';
import { calibrate, hashes, noops, objects } from './workloads.mjs';

const THREADS = 2;
const PRIORITIES = 10;

export const contenders = [
  { name: 'threadmill run', role: 'ours', pool: 'threadmill', through: 'run' },
  { name: 'threadmill add', role: 'ours', pool: 'threadmill', through: 'add' },
  { name: 'Piscina', role: 'peer', pool: 'piscina' },
  {
    name: 'Piscina, tuned',
    role: 'peer',
    pool: 'piscina',
    settings: { concurrentTasksPerWorker: 128, recordTiming: false },
  },
  { name: 'poolifier', role: 'peer', pool: 'poolifier', settings: { workerChoiceStrategy: 'ROUND_ROBIN' } },
  { name: 'p-queue + Piscina', role: 'peer', pool: 'p-queue' },
  { name: 'bare threads', role: 'reference', pool: 'bare' },
];

const ours = ['threadmill run', 'threadmill add'];
const piscinas = ['Piscina', 'Piscina, tuned'];
const pools = [...ours, ...piscinas, 'poolifier', 'p-queue + Piscina'];
const notBehind = { ratio: 0.9 };
const rate = { unit: 'jobs/s', contenders: pools };
const latency = { unit: 'µs', better: 'lower', contenders: pools };
const delay = { unit: 'p99 ms', better: 'lower', contenders: pools, target: { atMost: 10 } };
const nearBare = { unit: 'jobs/s', target: { ratio: 0.95, against: ['bare threads'] } };

export const scenarios = [
  {
    name: '100,000 no-op jobs',
    ...rate,
    target: { ratio: 3 },
    measure: onPool((pool) => throughput(pool, noops, 100_000)),
  },
  { name: 'jobs of 7 µs', unit: 'jobs/s', target: { ratio: 2 }, measure: hashing(7, 50_000) },
  { name: 'jobs of 60 µs', unit: 'jobs/s', target: { ratio: 1.2 }, measure: hashing(60, 20_000) },
  { name: 'jobs of 60 µs, in a new process', unit: 'jobs/s', measure: hashing(60, 20_000, throughput, true) },
  { name: 'jobs of 1 ms', ...nearBare, measure: hashing(1000, 2000) },
  { name: 'jobs of 10 ms', ...nearBare, measure: hashing(10_000, 200) },
  {
    name: 'one job on an idle pool, back to back',
    ...latency,
    target: { ratio: 0.8, against: piscinas },
    measure: onPool((pool) => roundTrip(pool, 10_000)),
  },
  {
    name: 'one job on an idle pool, after 2 ms of rest',
    ...latency,
    target: { ratio: 0.8, against: piscinas },
    measure: onPool((pool) => roundTrip(pool, 300, () => sleep(2))),
  },
  {
    name: 'event loop delay, draining 1 ms jobs',
    ...delay,
    measure: hashing(1000, 2000, loopDelay),
  },
  {
    name: 'event loop delay, draining 60 µs jobs',
    ...delay,
    measure: hashing(60, 20_000, loopDelay),
  },
  {
    name: 'objects of 1 KB, in and out',
    ...rate,
    target: notBehind,
    measure: onPool((pool) => throughput(pool, objects(2 ** 10), 20_000)),
  },
  {
    name: 'objects of 1 MB, in and out',
    ...rate,
    target: notBehind,
    measure: onPool((pool) => throughput(pool, objects(2 ** 20), 50)),
  },
  {
    name: 'a transferred 64 MB buffer, in and out',
    ...latency,
    target: notBehind,
    measure: onPool((pool) => bufferTrip(pool, 64 * 2 ** 20)),
  },
  {
    name: 'mixed priorities',
    ...rate,
    // poolifier gives a priority to a function, not to a call.
    contenders: pools.filter((name) => name !== 'poolifier'),
    target: notBehind,
    measure: onPool((pool) => throughputByPriority(pool, PRIORITIES, 30_000), { priorities: PRIORITIES }),
  },
  {
    name: 'a mix of 10 µs and 100 ms jobs',
    ...rate,
    target: notBehind,
    measure: onPool((pool, { iterations }) => {
      // An odd stride, or a pool that deals jobs in turn would give every long one to one thread.
      const mix = hashes((n) => iterations[n % 1001 === 500 ? 100_000 : 10]);
      return throughput(pool, mix, 12_000);
    }),
  },
  {
    name: 'start-up: import to first result',
    unit: 'ms',
    better: 'lower',
    contenders: pools,
    target: notBehind,
    measure(contender) {
      const start = performance.now();
      return onPool(async (pool) => {
        assert.equal(await pool.run('noop', { n: 1 }), 1);
        return performance.now() - start;
      })(contender);
    },
  },
  {
    name: 'peak memory, 1,000,000 jobs waiting',
    unit: 'MB',
    better: 'lower',
    contenders: [...ours, ...piscinas],
    target: { ratio: 3 },
    measure: onPool((pool) => peakMemory(pool, 1_000_000)),
  },
];

/** Calibrates once, so that every contender gets the very same work. */
export function setUp() {
  const iterationsFor = calibrate();
  const lengths = [7, 10, 60, 1000, 10_000, 100_000];
  return {
    context: { iterations: Object.fromEntries(lengths.map((length) => [length, iterationsFor(length)])) },
  };
}

/** Unless `cold`, each pool first runs enough tiny jobs for V8 to have compiled it, as in a running service. */
function hashing(microseconds, count, measure = throughput, cold = false) {
  return onPool(async (pool, { iterations }) => {
    if (!cold)
      await throughput(
        pool,
        hashes(() => 1),
        20_000,
      );
    const workload = hashes(() => iterations[microseconds]);
    return measure(pool, workload, count);
  });
}

function onPool(measure, needs) {
  return async (contender, context) => {
    const { open } = await import(`./pools/${contender.pool}.mjs`);
    const pool = await open({ ...contender, ...needs, threads: THREADS });
    // poolifier lets the process end while it waits for a job.
    const keepAlive = setInterval(() => {}, 60_000);
    const figure = await measure(pool, context);
    await pool.close();
    clearInterval(keepAlive);
    return figure;
  };
}
