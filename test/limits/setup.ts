import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createMill, defineJob } from 'threadmill';
import { onTestFinished } from 'vitest';
import { serverFor } from '../drivers/postgres/server.js';
import { temporaryFiles } from '../drivers/sqlite/folder.js';

const silent = { debug() {}, info() {}, warn() {}, error() {} };

/** A mill that lasts until the end of the test. */
export async function millWith(options) {
  const mill = await createMill({ threads: 2, logger: silent, ...options });
  onTestFinished(() => mill.close({ timeout: 0 }));
  return mill;
}

/** A job on the main thread that notes its starts, and then does `work`. */
export function noting(name, limit, work = (_data, _job) => {}) {
  const starts = [];
  const run = (data, job) => {
    starts.push({ time: performance.now(), data });
    return work(data, job);
  };
  return { job: defineJob({ name, runIn: 'main', limit, run }), starts };
}

/** The most that any window of length `per` holds. */
export function fullestWindow(starts, per, costOf = (_start) => 1) {
  const costFrom = ({ time }) =>
    starts
      .filter((each) => each.time >= time && each.time < time + per)
      .reduce((sum, each) => sum + costOf(each), 0);
  return Math.max(...starts.map(costFrom));
}

export const range = (length) => Array.from({ length }, (_, index) => index);

/** A promise, and the function that resolves it. */
export function latch() {
  let open = (_value?) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** For each durable store that is installed: its name, and a function that makes an empty one. */
export async function stores(suite) {
  const path = temporaryFiles();
  const postgres = await serverFor(suite);
  let files = 0;
  const all = [['SQLite', async () => `sqlite:${path(`${++files}.db`)}`]];
  return postgres ? [...all, ['PostgreSQL', () => postgres.createDatabase()]] : all;
}

/** A worker process that lasts until the end of the test. */
export async function workerProcess(options) {
  const child = fork(new URL('fixtures/worker.mjs', import.meta.url), [JSON.stringify(options)], {
    execArgv: [],
  });
  const exited = once(child, 'exit');
  const kill = () => {
    child.kill('SIGKILL');
    return exited;
  };
  onTestFinished(kill);
  await Promise.race([
    once(child, 'message'),
    exited.then(() => Promise.reject(new Error('The worker ended.'))),
  ]);
  return { child, kill };
}
