import { sqlite } from 'threadmill/sqlite';
import { settlement } from 'threadmill/testing';
import { onTestFinished } from 'vitest';

export const idsOf = (jobs) => jobs.map((job) => job.id);
export const everything = { queue: 'main', names: ['job'], count: 100, caps: new Map(), lease: 60_000 };

/** A write of this many entries. */
export const writeOf = (job, length) => ({
  job,
  entries: Array.from({ length }, (_, at) => ({ number: at + 1, text: 'step' })),
  drop: [],
  taken: 0,
  resetsAttempts: false,
  resetsLost: false,
});

/** Delays a job for a hundred years, or until it is woken. */
export const suspension = (job, wake) => ({
  ...settlement(job, 'delayed'),
  delay: 36_500 * 86_400_000,
  wake: { events: Infinity, children: Infinity, ...wake },
});

/** A driver that is closed after the test. */
export async function open(path) {
  const driver = sqlite(path);
  onTestFinished(() => driver.close());
  await driver.open();
  return driver;
}
