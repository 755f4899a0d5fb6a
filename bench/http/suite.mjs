// The HTTP API: adding beside an empty Hono route, what watching costs a drain, and reads of a large store.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const jobs = new URL('./jobs.mjs', import.meta.url);
const [WARM_UP, REQUESTS] = [10_000, 30_000];

export const contenders = [
  { name: 'memory', role: 'ours', store: 'memory' },
  { name: 'SQLite', role: 'ours', store: 'sqlite' },
  { name: 'PostgreSQL', role: 'ours', store: 'postgres' },
  { name: 'memory with the jobs running', role: 'reference', store: 'memory', runs: true },
  { name: 'empty Hono route', role: 'peer' },
  { name: 'Hono route that reads its body', role: 'reference', reads: true },
  { name: 'watched', role: 'ours', store: 'sqlite', watched: true },
  { name: 'unwatched', role: 'peer', store: 'sqlite' },
];

export const scenarios = [
  {
    name: 'add over 64 connections',
    unit: 'requests/s',
    contenders: [
      'memory',
      'SQLite',
      'memory with the jobs running',
      'empty Hono route',
      'Hono route that reads its body',
    ],
    target: { ratio: 0.5 },
    measure: (contender) => (contender.store ? served(adding) : bareRoute)(contender),
  },
  {
    name: 'drain 300,000 jobs from SQLite while a dashboard asks for what it shows',
    unit: 'jobs/s',
    contenders: ['watched', 'unwatched'],
    target: { ratio: 0.95 },
    measure: served(draining),
  },
  {
    name: 'slowest read beside 1,000,000 jobs',
    unit: 'ms',
    better: 'lower',
    contenders: ['SQLite', 'PostgreSQL'],
    target: { atMost: 100 },
    measure: served(slowestRead),
  },
];

async function open(store, folder) {
  if (store !== 'postgres') return { url: store === 'sqlite' ? `sqlite:${join(folder, 'jobs.db')}` : store };
  const { tsImport } = await import('tsx/esm/api');
  return (await tsImport('../../test/support/postgres.ts', import.meta.url)).startPostgres();
}

/** Gives a measure a mill on a new store, with its server. */
function served(measure) {
  return async (contender) => {
    const [{ createMill }, { serve }] = await Promise.all([import('threadmill'), import('threadmill/http')]);
    const folder = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
    const store = await open(contender.store, folder);
    try {
      const mill = await createMill({ jobs, threads: 2, connection: store.url });
      const server = await serve(mill, { port: 0 });
      const figure = await measure(mill, server.url, contender);
      await Promise.all([server.close(), mill.close({ timeout: 0 })]);
      return figure;
    } finally {
      await store.stop?.();
      rmSync(folder, { recursive: true });
    }
  };
}

async function load(port) {
  const file = fileURLToPath(new URL('./load.mjs', import.meta.url));
  return Number((await promisify(execFile)(process.execPath, [file, port, WARM_UP, REQUESTS])).stdout);
}

async function adding(mill, url, { runs }) {
  if (!runs) await mill.pause();
  const rate = await load(new URL(url).port);
  if (runs) await mill.idle();
  assert.equal((await mill.stats())[runs ? 'completed' : 'waiting'], WARM_UP + REQUESTS);
  return rate;
}

async function bareRoute({ reads }) {
  const [{ Hono }, { serve }] = await Promise.all([import('hono'), import('@hono/node-server')]);
  const route = reads
    ? async (c) => c.json({ id: (await c.req.json()).name }, 201)
    : (c) => c.body(null, 201);
  const server = serve({ fetch: new Hono().post('/api/jobs', route).fetch, port: 0, hostname: '127.0.0.1' });
  await once(server, 'listening');
  return load(server.address().port).finally(() => server.close());
}

async function fill(mill, name, count) {
  for (let added = 0; added < count; added += 5000)
    await mill.addMany(
      name,
      Array.from({ length: 5000 }, (_, index) => ({ n: added + index })),
    );
}

async function get(url) {
  const response = await fetch(url);
  assert.equal(response.status, 200);
  return response.json();
}

/** The event stream, and a list of jobs every second. The browser's own work is left out. */
async function watch(url, signal) {
  void (await fetch(`${url}/api/events`)).text();
  void (async () => {
    while (!signal.aborted) await Promise.all([get(`${url}/api/jobs?limit=50`), sleep(1000)]);
  })();
}

async function draining(mill, url, { watched }) {
  const count = 300_000;
  const done = new AbortController();
  await mill.pause();
  await fill(mill, 'thread', count);
  if (watched) await watch(url, done.signal);
  const start = performance.now();
  await mill.resume();
  await mill.idle();
  const seconds = (performance.now() - start) / 1000;
  done.abort();
  assert.equal((await mill.stats()).completed, count);
  return count / seconds;
}

async function slowestRead(mill, url) {
  mill.on('dead', () => {});
  await fill(mill, 'failing', 20_000);
  await fill(mill, 'main', 80_000);
  await mill.idle();
  await mill.pause();
  await fill(mill, 'main', 900_000);
  const states = ['waiting', 'delayed', 'running', 'completed', 'dead', 'cancelled'];
  const filters = [
    ...states.map((state) => `state=${state}`),
    'queue=other',
    'name=failing',
    'name=thread',
    'search=absent',
  ];
  const paths = [
    'stats',
    'tasks',
    'schedules',
    'dead-letters',
    'dead-letters/groups',
    'jobs',
    ...filters.map((filter) => `jobs?${filter}`),
  ];
  await get(`${url}/health`);
  let slowest = 0;
  for (const path of paths) {
    const start = performance.now();
    await get(`${url}/api/${path}`);
    const time = performance.now() - start;
    console.error(`${path}: ${time.toFixed(1)} ms`);
    slowest = Math.max(slowest, time);
  }
  return slowest;
}
