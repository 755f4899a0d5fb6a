import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createMill, defineJob, PermanentError } from 'threadmill';
import { onTestFinished, vi } from 'vitest';

export const threadJobs = new URL('./fixtures/jobs.mjs', import.meta.url);

const onMain = (name, run, more = {}) => defineJob({ name, runIn: 'main', run, ...more });

const mainJobs = [
  onMain('echo', (data) => data),
  onMain('nap', (time) => new Promise((resolve) => setTimeout(resolve, time))),
  onMain(
    'stay',
    (_, job) => new Promise((resolve) => job.signal.addEventListener('abort', () => resolve(0))),
  ),
  onMain('flake', () => Promise.reject(new Error('Not now'))),
  onMain('fail', (message) => Promise.reject(new PermanentError(message ?? 'Never'))),
];

const silent = { debug() {}, info() {}, warn() {}, error() {} };

/** A mill with a few main-thread jobs beside those given, which is closed after the test. */
export async function open({ jobs = [], ...options } = {}) {
  const mill = await createMill({ jobs: [...mainJobs, jobs].flat(), logger: silent, ...options });
  onTestFinished(async () => void (await mill.close({ timeout: 0 })));
  return mill;
}

/** A store for several mills to share. */
export function sharedStore() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-monitoring-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return `sqlite:${join(folder, 'jobs.db')}`;
}

export const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

export const next = (mill, event, wanted = (_) => true) =>
  new Promise((resolve) => mill.on(event, (value) => wanted(value) && resolve(value)));
