import { expect, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { failureOf, openMill } from '../support/mill.ts';

const jobs = new URL('./fixtures/strays.mjs', import.meta.url);
const shared = () => new Int32Array(new SharedArrayBuffer(12));

/** A mill whose thread holds a timer, which acts once the next job has begun. `cells[0]` counts that job's runs. */
async function withStray(does, options = {}) {
  const mill = await openMill({ jobs, threads: 1, maxMemory: 64, ...options });
  const cells = shared();
  await mill.run('leave', { cells, does });
  return { mill, cells };
}

test.each([
  'spin',
  'spin in promises',
  'spin after reading a file',
  'spin in a handler',
  'block in slices',
  'block in a native call',
])('a job runs again, and spends no attempt, when a stray does: %s', async (does) => {
  allowErrors(/left behind/);
  const { mill, cells } = await withStray(does);
  const handle = await mill.add('wait', { cells }, { timeout: 300, attempts: 1 });
  expect(await handle.result()).toBe(1);
  expect(cells[0]).toBe(2);
  expect((await mill.get(handle.id)).attempts).toHaveLength(1);
  expect(mill.errors.map(({ message }) => message)).toEqual([
    expect.stringContaining('A thread was replaced: code that job "leave" left behind kept it busy.'),
  ]);
});

test('the report of a stray says where it spins', async () => {
  allowErrors(/left behind/);
  const { mill, cells } = await withStray('spin');
  await mill.run('wait', { cells }, { timeout: 300 });
  expect(mill.errors[0].stack).toMatch(/at .*spin .*strays\.mjs/);
});

test.each([
  ['use up the heap', /out of memory/],
  ['exit', /process\.exit\(1\)/],
])('a job runs again when a stray does: %s', async (does, reason) => {
  allowErrors('WORKER_CRASHED');
  const { mill, cells } = await withStray(does);
  expect(await mill.run('wait', { cells })).toBe(1);
  expect(cells[0]).toBe(2);
  expect(mill.errors.map(({ message }) => message)).toEqual([expect.stringMatching(reason)]);
});

test('the time for which a stray blocks is outside the timeout, so the job runs once', async () => {
  allowErrors(/left behind/);
  const { mill, cells } = await withStray('block for 700 ms');
  expect(await mill.run('wait', { cells, time: 1100 }, { timeout: 1000 })).toBe(1);
  expect(cells[0]).toBe(1);
  expect(mill.errors[0].message).toMatch(
    /Job "wait" was held up for .* by code that job "leave" left behind/,
  );
});

test('promises that spin from the moment their job returns cost the next job nothing', async () => {
  allowErrors(/left behind/);
  // Only its stack shows this stray, and a thread of low priority on a busy machine may not give that in time.
  const mill = await openMill({ jobs, threads: 1, nice: 0 });
  const cells = shared();
  const all = [mill.run('leave promises'), mill.run('wait', { cells, time: 1 }, { timeout: 300 })];
  expect(await Promise.all(all)).toEqual([undefined, 1]);
  expect(mill.errors[0].message).toContain('job "leave promises"');
});

test('jobs that a stray keeps from starting run on the next thread', async () => {
  allowErrors(/left behind/);
  const { mill, cells } = await withStray('spin');
  Atomics.store(cells, 1, 1);
  await Atomics.waitAsync(cells, 2, 0).value;
  const waits = [1, 2, 3].map(() => mill.run('wait', { cells, time: 1 }));
  expect(await Promise.all(waits)).toEqual([1, 1, 1]);
  expect(cells[0]).toBe(3);
  expect(mill.errors[0].message).toContain('job "leave"');
}, 20_000);

test("a stray that spins during a job's setup does not hold it for good", async () => {
  allowErrors(/left behind/);
  const mill = await openMill({ jobs, threads: 1 });
  await mill.run('leave for setup');
  expect(await mill.run('wait in setup')).toBe('ran');
  expect(mill.errors[0].message).toContain('job "leave for setup"');
});

test.each([
  ['hang', 'JOB_TIMEOUT'],
  ['spin', 'JOB_TIMEOUT'],
  ['spin in promises', 'JOB_TIMEOUT'],
  ['use up the heap', 'WORKER_CRASHED'],
])('beside a harmless stray, a job that does "%s" itself fails, and has run once', async (does, code) => {
  const { mill, cells } = await withStray('nothing');
  const timeout = code === 'JOB_TIMEOUT' ? 300 : '1m';
  expect((await failureOf(mill.run('guilty', { cells, does }, { timeout, grace: 0 }))).code).toBe(code);
  expect(cells[0]).toBe(1);
});

test("a job whose own listener spins under another's timer times out on a fresh thread", async () => {
  allowErrors(/left behind/);
  const { mill, cells } = await withStray('emit', { threads: 2 });
  const error = await failureOf(mill.run('guilty', { cells, does: 'listen' }, { timeout: 300, grace: 0 }));
  expect(error.code).toBe('JOB_TIMEOUT');
  expect(cells[0]).toBe(2);
});
