import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob, definePlugin, Job } from 'threadmill';
import { expect, test } from 'vitest';
import { failureOf, gate, mainJob, openMill } from '../support/mill.ts';
import { failing, range } from './support.ts';

const child = mainJob('child', (data) => data);

async function failureIn(run, options = {}, call = {}) {
  const mill = await openMill({ jobs: [mainJob('job', (_, job) => run(job)), child], ...options });
  return failureOf(mill.run('job', 0, call));
}

const nothing = () => {};

test.each([
  [
    'a name twice',
    (job) => Promise.all([job.step('a', nothing), job.step('a', nothing)]),
    /"a" twice.*job\.checkpoint/,
  ],
  ['a name for two kinds', (job) => job.step('a', nothing).then(() => job.waitFor('a')), /"a" twice/],
  ['a wait in a step', (job) => job.step('a', () => job.sleep('b', 1)), /"b" inside its step "a"/],
  ['no name', (job) => job.sleep(1000), /name of a sleep/],
  ['a promise for a function', (job) => job.step('a', Promise.resolve()), /must be a function/],
  ['a wrong duration', (job) => job.sleep('a', 'soon'), /duration of sleep "a"/],
  ['a mistyped option', (job) => job.waitFor('a', { timout: 5 }), /timeout/],
  ['a child without the name of its step', (job) => job.run(child, 1), /names the step/],
  ['a child with a key', (job) => job.run('a', child, 1, { key: 'k' }), /option "key"/],
  [
    "a child with its parent's order key",
    (job) => job.run('a', child, 1, { ordered: 'k' }),
    /wait for the other/,
  ],
])('%s is refused', async (_, run, message) => {
  const error = await failureIn(run, {}, { ordered: 'k' });
  expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(message) });
});

test.each([
  [(job) => job.step('a', () => ({ save() {} })), /Step "a".*result\.save is a function/],
  [(job) => job.checkpoint({ save() {} }), /checkpoint.*value\.save is a function/],
  [(job) => job.runMany('a', child, [1, { save() {} }]), /\[1\]\.save is a function/],
])('a value that cannot be stored is refused with its path', async (run, message) => {
  expect(await failureIn(run)).toMatchObject({
    code: 'INVALID_DATA',
    message: expect.stringMatching(message),
  });
});

test('an unknown child fails its step', async () => {
  expect(await failureIn((job) => job.run('a', 'chlid'))).toMatchObject({ code: 'UNKNOWN_JOB' });
});

test('a job has 10,000 steps, and is then told of checkpoints', async () => {
  let stored = 0;
  const error = await failureIn(async (job) => {
    await Promise.all(range(10_000).map((step) => job.step(`step ${step}`, () => stored++)));
    await job.sleep('one more', 1);
  });
  expect(error).toMatchObject({
    code: 'PERMANENT',
    message: expect.stringMatching(/"one more".*job\.checkpoint/),
  });
  expect(stored).toBe(10_000);
});

test('a job has 100,000 children and 64 MB', async () => {
  let results = [];
  const tooMany = await failureIn(async (job) => {
    results = await job.runMany('all', child, range(100_000));
    await job.run('one more', child);
  });
  expect(tooMany).toMatchObject({ code: 'PERMANENT', message: expect.stringMatching(/100001 children/) });
  expect(results.every((result, index) => result === index) && results.length).toBe(100_000);
  const large = 'x'.repeat(30 * 2 ** 20);
  const tooLarge = await failureIn(async (job) => {
    for (const row of range(3)) await job.checkpoint(large + row);
    for (const step of range(2)) await job.step(`step ${step}`, () => large);
  });
  expect(tooLarge).toMatchObject({
    code: 'PERMANENT',
    message: expect.stringMatching(/bytes.*job\.checkpoint/),
  });
});

test('an event that is too large or cannot be stored is refused', async () => {
  const mill = await openMill({ jobs: child });
  const { id } = await mill.add(child, 0, { delay: '1h' });
  for (const value of ['x'.repeat(2 ** 18), { save() {} }])
    expect(await failureOf(mill.send(id, 'go', value))).toMatchObject({ code: 'INVALID_DATA' });
  expect(await failureOf(mill.send(id))).toMatchObject({ code: 'INVALID_OPTION' });
});

test('steps are refused where a job cannot run again as it was', async () => {
  const step = (job) => job.step('a', nothing);
  const hook = gate();
  const jobs = [
    defineJob({ name: 'batch', runIn: 'main', batch: { size: 2, wait: 1 }, runBatch: (_, job) => step(job) }),
    mainJob('moved', (_, job) => step(job)),
    mainJob('hook', () => Promise.reject(new Error('No')), {
      failed: (...args) => step(args[2]).catch(hook.open),
    }),
    mainJob('stream', async function* (_, job) {
      yield step(job);
    }),
  ];
  const mill = await openMill({ jobs });
  const calls = [
    mill.run('batch'),
    mill.run('moved', new ArrayBuffer(8), { transfer: true }),
    mill.stream('stream').next(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) expect(error.code).toBe('UNSUPPORTED');
  await failureOf(mill.run('hook'));
  expect((await hook.opened).message).toMatch(/not for "failed"/);
});

test('the sync connection runs steps and children, and refuses to wait', async () => {
  const sync = { connection: 'sync' };
  const error = await failureIn(async (job) => {
    await job.sleep(await job.run('child', child, await job.step('name', () => 'nap')), '1h');
  }, sync);
  expect(error).toMatchObject({ code: 'UNSUPPORTED', message: expect.stringContaining('"nap"') });
});

test("a plugin's around ends when its job is suspended", async () => {
  const calls = [];
  const around = async (_job, _captured, next) => {
    calls.push('in');
    await next();
    calls.push('out');
  };
  const run = async (_, job) => (await job.run('child', child, 'result')).toUpperCase();
  const mill = await openMill({
    jobs: [mainJob('job', run), child],
    plugins: [definePlugin({ name: 'p', around })],
    queues: { default: { concurrency: 1 } },
  });
  expect(await mill.run('job')).toBe('RESULT');
  expect(calls.join(' ')).toBe('in out in out in out');
});

test('a job class dispatches once inside a step, and is not running while it is suspended', async () => {
  const ran = [];
  class Mail extends Job {
    static options = { runIn: 'main' };
    handle() {
      ran.push(this.data);
    }
  }
  class Order extends Job {
    static options = { runIn: 'main', backoff: 0 };
    async handle() {
      await this.job.step('mail', async () => {
        await Mail.dispatch('thanks');
        if (this.job.attempt === 1) throw new Error('Cut short');
      });
      await this.job.waitFor('never');
    }
  }
  const mill = await openMill({ jobs: [Mail, Order] });
  await Order.dispatch();
  await mill.idle();
  await mill.close();
  expect(ran).toEqual(['thanks']);
  expect((await failureOf(Mail.dispatch('late'))).message).toMatch(/no mill is open/);
});

test('a job that has returned is not suspended for the loser of its race while a plugin is at work', async () => {
  const around = async (_job, _captured, next) => {
    await next();
    for (const _ of range(10)) await nextTurn();
  };
  const run = (_, job) => Promise.race([job.waitFor('never'), job.step('quick', () => 'won')]);
  const mill = await openMill({ jobs: mainJob('job', run), plugins: [definePlugin({ name: 'p', around })] });
  expect(await mill.run('job')).toBe('won');
});

test('a throttled call that is left at a step or wait keeps neither its attempt nor its permit', async () => {
  const fails = (_, job) =>
    Promise.all(range(3).map((at) => job.throttle('api', () => job.step(`${at}`, failing('No')))));
  const races = (_, job) =>
    Promise.race([job.throttle('api', () => job.waitFor('never')), job.sleep('nap', 50).then(() => 'won')]);
  const mill = await openMill({
    jobs: [mainJob('fails', fails), mainJob('races', races)],
    limits: { api: { concurrency: 1 } },
  });
  expect((await failureOf(mill.run('fails'))).message).toBe('No');
  expect(await mill.run('races')).toBe('won');
  expect((await failureOf(mill.run('fails'))).message).toBe('No');
});

test('a wrong call of a step where there can be none is no unhandled rejection', async () => {
  const stream = mainJob('stream', async function* (_, job) {
    yield job.sleep(1000);
  });
  const mill = await openMill({ jobs: stream });
  expect(await failureOf(mill.stream('stream').next())).toMatchObject({ code: 'INVALID_OPTION' });
});
