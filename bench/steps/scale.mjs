// What steps cost as a job or a store grows. Every job runs on the main thread.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill, defineJob } from 'threadmill';

const range = (length) => Array.from({ length }, (_, index) => index);
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

async function withMill(connection, runs, use) {
  const jobs = Object.entries(runs).map(([name, run]) => defineJob({ name, runIn: 'main', run }));
  const mill = await createMill({ connection, jobs, logger: { ...console, warn() {} } });
  const figure = await use(mill);
  await mill.close({ timeout: 0 });
  return figure;
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Medians of 200 steps, in a job that follows another of the same length. */
export function lateOverEarly(url) {
  const long = async (_, job) => {
    const times = [];
    for (const at of range(5100)) times.push(await timed(() => job.step(`step ${at}`, () => at)));
    return median(times.slice(4900)) / median(times.slice(400, 600));
  };
  return withMill(url, { long }, (mill) => mill.run('long').then(() => mill.run('long')));
}

export function resume(url, steps) {
  const waits = async (_, job) => {
    for (const at of range(steps)) await job.step(`step ${at}`, () => at);
    return (await job.waitFor('go')).value;
  };
  return withMill(url, { waits }, async (mill) => {
    const handles = await mill.addMany('waits', range(11));
    await mill.idle();
    const times = [];
    for (const handle of handles) {
      const result = handle.result();
      times.push(await timed(() => Promise.all([mill.send(handle.id, 'go', 7), result])));
      assert.equal(await result, 7);
    }
    return median(times);
  });
}

export function family(url, count) {
  const parent = async (_, job) => (await job.runMany('all', 'child', range(count))).at(-1);
  return withMill(url, { parent, child: (item) => item }, (mill) =>
    timed(async () => assert.equal(await mill.run('parent'), count - 1)),
  );
}

/** The worker's own, over ten seconds. */
export function idleCpu(url, sleepers) {
  return withMill(url, { sleeps: (_, job) => job.sleep('long', '30d') }, async (mill) => {
    for (let left = sleepers; left > 0; left -= 10_000)
      await mill.addMany('sleeps', range(Math.min(left, 10_000)));
    await mill.idle();
    assert.equal((await mill.stats()).delayed, sleepers);
    // The heap shrinks first.
    await sleep(20_000);
    const before = process.cpuUsage();
    await sleep(10_000);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000 / 10;
  });
}
