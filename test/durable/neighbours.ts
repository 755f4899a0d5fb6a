import { defineJob, jobRef, RetryAfter } from 'threadmill';
import { describe, expect, test } from 'vitest';
import { countCalls, driverAt, intercept } from '../support/drivers.mjs';
import { gate, mainJob, nextEvent } from '../support/mill.ts';
import { eventually } from './worker.ts';

const range = (length) => Array.from({ length }, (_, index) => index);
const ONE_AN_HOUR = { max: 1, per: '1h' };

/** No job pays for another. */
export function neighbours(store) {
  test('main-thread jobs that hang past their timeout hold up neither another queue nor close', async () => {
    const hang = mainJob('hang', () => new Promise(() => {}), { timeout: 20, attempts: 1 });
    const mill = await store.mill({ jobs: [hang, mainJob('other', () => 'ran')] });
    await mill.addMany(hang, range(100));
    await mill.idle();
    expect(await mill.run('other', 0, { queue: 'elsewhere' })).toBe('ran');
    expect(await mill.close()).toEqual({ unfinished: 0 });
  });

  test('main-thread jobs that wait for their setup hold up no other job, and run once it ends', async () => {
    const [begun, ready] = [gate(), gate()];
    const setup = () => {
      begun.open();
      return ready.opened;
    };
    const slow = mainJob('slow', (index) => index, { setup });
    const handles = await (await store.producer()).addMany('slow', range(150));
    const mill = await store.mill({ jobs: [slow, mainJob('other', () => 'ran')] });
    await begun.opened;
    expect(await mill.run('other', 0, { queue: 'elsewhere' })).toBe('ran');
    ready.open();
    expect(await Promise.all(handles.map((handle) => handle.result()))).toEqual(range(150));
  });

  describe('a schema that never gives the key of a job', () => {
    const validate = (value) => (value.hangs ? new Promise(() => {}) : Promise.resolve({ value }));
    const input = { '~standard': { validate } };
    const limit = { name: 'tenant', key: ({ tenant }) => tenant };
    const limits = { tenant: { max: 100, per: '1s' } };

    test.each([
      ['alone', { run: () => 'ran' }],
      ['in batches', { batch: { size: 2, wait: 1 }, runBatch: (items) => items.map(() => 'ran') }],
    ])('costs that job its attempts, and the next runs: %s', async (_, code) => {
      const producer = await store.producer();
      const [hung, next] = await producer.addMany('call', [{ hangs: true }, { tenant: 'other' }]);
      const jobs = defineJob({
        name: 'call',
        runIn: 'main',
        input,
        limit,
        timeout: 500,
        attempts: 2,
        backoff: 0,
        ...code,
      });
      const mill = await store.mill({ jobs, limits });
      expect((await nextEvent(mill, 'dead')).id).toBe(hung.id);
      const { attempts } = await producer.get(hung.id);
      expect(attempts.map(({ error }) => error.code)).toEqual(['JOB_TIMEOUT', 'JOB_TIMEOUT']);
      expect(await next.result()).toBe('ran');
    });
  });

  test('jobs for batches are not all claimed while their schema is slow', async () => {
    const [asked, answers] = [gate(), gate()];
    let calls = 0;
    const validate = (value) => {
      calls++;
      asked.open();
      return answers.opened.then(() => ({ value }));
    };
    const large = defineJob({
      name: 'large',
      runIn: 'main',
      input: { '~standard': { validate } },
      tenant: () => 'one',
      batch: { size: 10, wait: 1 },
      runBatch: (items) => items.map(() => 'ran'),
    });
    const data = range(60).map(() => 'x'.repeat(2 ** 20));
    await (await store.producer()).addMany('large', data);
    const mill = await store.mill({ jobs: [large, mainJob('other', () => 'ran')] });
    await asked.opened;
    for (const index of range(20)) await mill.run('other', index, { queue: 'elsewhere' });
    expect(calls).toBeLessThan(30);
    answers.open();
    await mill.idle();
  });

  /** Resolves to the claims that a new worker makes until it has run a job that was added after `backlog`. */
  async function claimsToGetPast(backlog, { limit, limits, addAs = (job) => job }) {
    const reached = gate();
    const jobs = mainJob('call', ({ tenant }) => void (tenant === 'other' && reached.open()), { limit });
    const added = addAs(jobs);
    const mill = await store.producer(added === jobs ? { jobs, limits } : {});
    await mill.addMany(added, [...backlog, { tenant: 'other', endpoint: 0 }]);
    const connection = await driverAt(store.url);
    const calls = countCalls(connection);
    await store.mill({ connection, jobs, limits });
    await reached.opened;
    return calls.claim;
  }

  const byTenant = { name: 'tenant', key: ({ tenant }) => tenant };

  test('a tenant gets past a throttled one that has many endpoints in a few claims', async () => {
    const endpoints = store.name === 'MongoDB' ? 100 : 1000;
    const backlog = range(3 * endpoints).map((index) => ({ tenant: 'busy', endpoint: index % endpoints }));
    const limit = [{ name: 'endpoint', key: ({ endpoint }) => endpoint }, byTenant];
    const limits = { endpoint: { max: 10, per: '1s' }, tenant: { max: 5, per: '1s' } };
    expect(await claimsToGetPast(backlog, { limit, limits })).toBeLessThan(12);
  });

  // MongoDB would take seconds to store so many keys.
  test.skipIf(store.name === 'MongoDB')('a key gets past many throttled keys in a few claims', async () => {
    const backlog = range(1200).map((tenant) => ({ tenant }));
    const limits = { tenant: ONE_AN_HOUR };
    const mill = await store.producer({ limits });
    await Promise.all(backlog.map(({ tenant }) => mill.throttle({ name: 'tenant', key: tenant }, () => {})));
    await mill.close();
    expect(await claimsToGetPast(backlog, { limit: byTenant, limits })).toBeLessThan(12);
  });

  test('a key gets past a throttled one in a few claims, though its producer had no definition', async () => {
    const backlog = Array(2000).fill({ tenant: 'busy' });
    const options = { limit: byTenant, limits: { tenant: ONE_AN_HOUR }, addAs: () => jobRef('call') };
    expect(await claimsToGetPast(backlog, options)).toBeLessThan(12);
  });

  test.skipIf(store.name === 'MongoDB')(
    'claims go on while a mass of throttled jobs is on its way back, and their key stays in order',
    async () => {
      const [passed, all, order] = [gate(), gate(), []];
      const run = ({ tenant, number }) => {
        if (tenant === 'other') passed.open();
        else if (order.push(number) === 7000) all.open();
      };
      const limits = { tenant: { max: 1e6, per: '1h' } };
      const producer = await store.producer({ limits });
      await producer.limits.set('tenant', 'busy', { max: 1 });
      const backlog = range(7000).map((number) => ({ tenant: 'busy', number }));
      await producer.addMany(jobRef('call'), [...backlog, { tenant: 'other' }]);
      let [returning, mostPassed] = [0, 0];
      const connection = intercept(await driverAt(store.url), {
        claim(claim, request) {
          mostPassed = Math.max(mostPassed, returning);
          return claim(request);
        },
        settle(settle, settlements, parks) {
          returning = settlements.filter(({ state }) => state === 'waiting').length;
          return settle(settlements, parks).finally(() => {
            returning = 0;
          });
        },
      });
      const jobs = mainJob('call', run, { limit: byTenant });
      const mill = await store.mill({ connection, jobs, limits });
      await passed.opened;
      expect(mostPassed).toBeGreaterThanOrEqual(1000);
      await mill.limits.set('tenant', 'busy', { max: 1e6 });
      await all.opened;
      expect(order).toEqual(range(7000));
    },
  );

  test('more queues than a worker attends to at once cost a few claims each', async () => {
    const mill = await store.producer();
    await Promise.all(range(40).map((index) => mill.addMany('job', range(10), { queue: `q${index}` })));
    const connection = await driverAt(store.url);
    const calls = countCalls(connection);
    const all = gate();
    let runs = 0;
    await store.mill({ connection, jobs: mainJob('job', () => void (++runs === 400 && all.open())) });
    await all.opened;
    expect(calls.claim).toBeLessThan(5 * 40);
  });

  test('a job that throws RetryAfter runs again before the later jobs of its key', async () => {
    const order = [];
    const run = (number) => {
      if (order.push(number) === 2) throw new RetryAfter(100);
    };
    const jobs = mainJob('job', run, { limit: { name: 'one', key: () => 'key' } });
    const mill = await store.mill({ jobs, limits: { one: { concurrency: 1 } } });
    await mill.addMany(jobs, [1, 2, 3]);
    await mill.idle();
    expect(order).toEqual([1, 2, 2, 3]);
  });

  test('such a job is waiting, at the head of its paused key', async () => {
    const jobs = mainJob('job', () => Promise.reject(new RetryAfter('1h')), { limit: 'one' });
    const mill = await store.mill({ jobs, limits: { one: { concurrency: 1 } } });
    await Promise.all([nextEvent(mill, 'retrying'), mill.addMany(jobs, [1, 2])]);
    expect((await mill.list()).jobs).toMatchObject([
      { data: 2, state: 'waiting', attempts: [] },
      { data: 1, state: 'waiting', attemptCount: 1 },
    ]);
  });

  test('a job that outlives its mill holds its place until it ends, and no longer', async () => {
    const finish = gate();
    const options = { limits: { one: { concurrency: 1 } }, lease: '1h' };
    const deaf = mainJob('job', () => finish.opened, { limit: 'one', grace: 10 });
    const first = await store.mill({ ...options, jobs: deaf });
    const [, { id }] = await Promise.all([nextEvent(first, 'started'), first.add(deaf)]);
    expect(await first.close({ timeout: 0 })).toEqual({ unfinished: 1 });
    const next = await store.mill({ ...options, jobs: mainJob('job', () => 'next', { limit: 'one' }) });
    expect(await next.limits.list()).toMatchObject([{ running: 1 }]);
    finish.open();
    await eventually(async () => expect(await next.get(id)).toMatchObject({ result: 'next' }));
  });
}
