import { jobRef, RetryAfter } from 'threadmill';
import { describe, expect, test } from 'vitest';
import { driverAt, intercept } from '../support/drivers.mjs';
import { allowErrors } from '../support/errors.ts';
import { gate, mainJob } from '../support/mill.ts';
import { startRelay } from '../support/relay.ts';
import { eventually } from './worker.ts';

/** It outlasts the delays of a busy machine, so no job changes hands. A silent link is noticed in an eighth of it. */
const LEASE = '16s';

const range = (length) => Array.from({ length }, (_, index) => index);

/** Bounds in bytes, neighbours and deploys, over a slow link that loses the reply to an outcome. */
export function badLink(store) {
  /** A worker behind a relay. The reply to the first request that holds `mark` is lost. */
  async function workerThatLoses(mark, how, options, wrappers = {}) {
    allowErrors('STORE_FAILED');
    const relay = await startRelay(store.url);
    const connection = intercept(await driverAt(relay.url), wrappers);
    const lost = relay.loseReplyTo(mark, how);
    const mill = await store.mill({ connection, lease: LEASE, ...options });
    relay.roundTrip = 10;
    return { mill, lost };
  }

  describe.skipIf(store.name === 'SQLite').each(['cut', 'swallow'])('whose fault is to %s', (how) => {
    test('large data and results travel a few at a time, and each job runs once', async () => {
      const [runs, together] = [[], gate()];
      const jobs = mainJob('job', async ({ number, text }) => {
        if (runs.push(number) === 12) together.open();
        await together.opened;
        return `large result ${text}`;
      });
      let most = 0;
      const weigh = (texts) => {
        most = Math.max(most, texts.join('').length / 2 ** 20);
      };
      const { mill, lost } = await workerThatLoses(
        'large result',
        how,
        { jobs },
        {
          claim: (claim, request) => claim(request).then((all) => weigh(all.map(({ data }) => data)) ?? all),
          settle: (settle, all, parks) => weigh(all.map(({ result }) => result)) ?? settle(all, parks),
        },
      );
      const text = 'x'.repeat(2 ** 20);
      const producer = await store.producer();
      await producer.addMany(
        'job',
        range(12).map((number) => ({ number, text })),
      );
      await Promise.all([lost, mill.idle()]);
      expect(runs.toSorted((a, b) => a - b)).toEqual(range(12));
      expect((await producer.list({ state: 'completed' })).jobs).toHaveLength(12);
      expect(most).toBeLessThan(10);
    });

    test('hung jobs, throttled keys and many queues hold up no other job, and a key keeps its order', async () => {
      const [order, others] = [[], gate()];
      let left = 3 + 40;
      const finish = () => void (--left === 0 && others.open());
      const call = ({ tenant, number }) => {
        if (tenant !== 'other') return;
        if (order.push(number) === 2) throw new RetryAfter(50);
        finish();
        return 'other result';
      };
      const jobs = [
        mainJob('hang', () => new Promise(() => {}), { timeout: 20, attempts: 1 }),
        mainJob('call', call, {
          limit: ['endpoint', 'tenant'].map((name) => ({ name, key: (data) => data[name] })),
        }),
        mainJob('plain', finish),
      ];
      // The other tenant needs four starts, and one whose write is repeated after the cut counts twice.
      const limits = { tenant: { max: 8, per: '1h', concurrency: 1 }, endpoint: { max: 10, per: '1s' } };
      allowErrors(/was told to stop/);
      const { lost } = await workerThatLoses('other result', how, { jobs, limits });
      const producer = await store.producer();
      await producer.addMany('hang', range(100), { queue: 'hanging' });
      const busy = range(300).map((number) => ({ tenant: `busy ${number % 3}`, endpoint: number % 60 }));
      await producer.addMany(jobRef('call'), [
        ...busy,
        ...[1, 2, 3].map((number) => ({ tenant: 'other', endpoint: 'own', number })),
      ]);
      await Promise.all(range(40).map((index) => producer.add('plain', 0, { queue: `q${index}` })));
      await Promise.all([lost, others.opened]);
      expect(order).toEqual([1, 2, 2, 3]);
    });

    test("a deploy is in its job's record, answers stats, and frees a deaf job's place when that ends", async () => {
      const finish = gate();
      const limits = { one: { concurrency: 1 } };
      const jobs = mainJob('job', () => finish.opened, { limit: 'one', grace: 10, attempts: 1 });
      const { mill, lost } = await workerThatLoses('MILL_CLOSED', how, { jobs, limits, lease: '6s' });
      const producer = await store.producer();
      const handle = await producer.add('job');
      await eventually(async () => expect(await producer.get(handle.id)).toMatchObject({ state: 'running' }));
      const asked = mill.stats().then(
        () => 'answered',
        ({ code }) => code,
      );
      await Promise.all([lost, mill.close({ timeout: 0 })]);
      expect(await asked).toBeOneOf(['answered', 'MILL_CLOSED']);
      await store.mill({ jobs: mainJob('job', () => 'next', { limit: 'one' }), limits });
      finish.open();
      expect(await handle.result()).toBe('next');
      const { attempts } = await producer.get(handle.id);
      expect(attempts.map(({ error }) => error?.code)).toEqual(['MILL_CLOSED', undefined]);
    });
  });
}
