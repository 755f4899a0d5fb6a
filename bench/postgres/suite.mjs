// threadmill on PostgreSQL beside other queues, on one throw-away server with its default settings: every
// commit is synced. graphile-worker and BullMQ delete finished jobs, and pg-boss keeps them.
// JOBS sets the size of a drain, and STEADY_SECONDS the length of the steady run.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import pg from 'pg';
import { adders, addToStart, bulkAdd, drain, drainPart, steady } from './measures.mjs';

const JOBS = Number(process.env.JOBS ?? 200_000);
const STEADY_SECONDS = Number(process.env.STEADY_SECONDS ?? 20);

const none = { count: 0 };

export const contenders = [
  { name: 'threadmill', role: 'ours', queue: 'threadmill', keep: none },
  { name: 'threadmill, threads', role: 'ours', queue: 'threadmill', keep: none, threads: 2 },
  { name: 'threadmill, history kept', role: 'reference', queue: 'threadmill' },
  { name: 'threadmill, threads, history kept', role: 'reference', queue: 'threadmill', threads: 2 },
  {
    name: 'graphile-worker',
    role: 'peer',
    queue: 'graphile-worker',
    concurrency: 100,
    batch: 5000,
  },
  {
    name: 'pg-boss',
    role: 'peer',
    queue: 'pg-boss',
    concurrency: 2,
    batch: 2000,
  },
  // It takes one job a query, so a full backlog would take it minutes.
  { name: 'BullMQ', role: 'peer', queue: 'bullmq', concurrency: 20, share: 0.05 },
];

const peers = ['graphile-worker', 'pg-boss', 'BullMQ'];
const adding = { unit: 'jobs/s', contenders: ['threadmill', ...peers] };

export const scenarios = [
  {
    name: 'drain',
    unit: 'jobs/s',
    target: { ratio: 2 },
    measure: onQueue(async (queue, prepare, contender) => {
      const count = Math.ceil((JOBS * (contender.share ?? 1)) / 1000) * 1000;
      await prepare(count);
      return drain(queue, count, contender);
    }),
  },
  {
    name: '100 concurrent adders',
    ...adding,
    target: { ratio: 10, against: ['BullMQ'] },
    measure: onQueue((queue) => adders(queue, 100)),
  },
  { name: 'one adder', ...adding, measure: onQueue((queue) => adders(queue, 1)) },
  { name: 'bulk add', ...adding, measure: onQueue((queue) => bulkAdd(queue, 30_000)) },
  {
    name: 'add to start, idle',
    ...adding,
    unit: 'ms',
    better: 'lower',
    target: { ratio: 1 },
    measure: onQueue(addToStart),
  },
  ...[100_000, 1_000_000].map((backlog) => ({
    name: `the first 90,000 of ${backlog.toLocaleString('en')} waiting`,
    unit: 'jobs/s',
    contenders: ['threadmill'],
    measure: onQueue(async (queue, prepare) => {
      await prepare(backlog);
      const rate = await drainPart(queue, 90_000);
      console.error(`resident memory: ${Math.round(process.memoryUsage.rss() / 2 ** 20)} MB`);
      return rate;
    }),
  })),
  {
    name: 'steady run: the last rate against the first',
    unit: '%',
    contenders: ['threadmill', 'threadmill, history kept', 'graphile-worker'],
    measure: onQueue((queue) => steady(queue, STEADY_SECONDS)),
  },
];

export async function setUp() {
  const { startPostgres } = await import('../../test/support/postgres.ts');
  const server = await startPostgres();
  return { context: { url: server.url }, tearDown: () => server.stop() };
}

/** Each measurement has a new database. */
function onQueue(measure) {
  return async (contender, context) => {
    const url = new URL('/bench', context.url).href;
    await execute(context.url, 'DROP DATABASE IF EXISTS bench WITH (FORCE)');
    await execute(context.url, 'CREATE DATABASE bench');
    const { open } = await import(`./queues/${contender.queue}.mjs`);
    const queue = await open(url, contender);
    const prepare = async (count) => {
      const filler = fork(new URL('fill.mjs', import.meta.url), [JSON.stringify({ url, contender, count })]);
      assert.deepEqual(await once(filler, 'exit'), [0, null]);
      // The peers' plans are at their best with fresh statistics.
      await execute(url, 'VACUUM ANALYZE');
      await execute(url, 'CHECKPOINT');
    };
    const figure = await measure(queue, prepare, contender);
    await queue.close();
    return figure;
  };
}

async function execute(url, text) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query(text);
  await client.end();
}
