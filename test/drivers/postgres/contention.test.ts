import pg from 'pg';
import { postgres } from 'threadmill/postgres';
import { newJob, settlement } from 'threadmill/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { intercept } from '../../support/drivers.mjs';
import { openMill } from '../../support/mill.ts';
import { query } from '../../support/postgres.js';
import { blockedOn, claimOf, opened, serverFor } from './server.js';

const server = await serverFor('PostgreSQL contention', { deadlock_timeout: '200ms' });

const range = (count) => Array.from({ length: count }, (_, index) => index);
const inEitherOrder = (items, turn) => (turn % 2 ? items.toReversed() : items);

describe.skipIf(!server)('PostgreSQL under contention', () => {
  test('an open transaction holds up no other adder, worker or reader of the same queue and group', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const tx = new pg.Client(url);
    await tx.connect();
    onTestFinished(() => tx.end());
    await tx.query('BEGIN');
    await driver.add([newJob('inside', { group: 'g' }), newJob('plain')], { tx, hint: 'work' });

    await driver.add([newJob('outside', { group: 'g' })], { hint: 'work' });
    const [job, ...others] = await driver.claim(claimOf(5));
    expect([job.id, others]).toEqual(['outside', []]);
    await driver.settle([settlement(job, 'completed')], [{ queue: 'main', group: 'g', duration: 0 }]);
    expect((await driver.poll()).ready).toEqual([]);
    expect((await driver.records.count()).get('main')).toMatchObject({ added: 1, waiting: 0 });

    await tx.query('COMMIT');
    expect((await driver.claim(claimOf(5))).map(({ id }) => id)).toEqual(['inside', 'plain']);
  });

  test('a lone job with a generated id is stored whole, and once however its add is repeated', async () => {
    const driver = await opened(postgres({ url: await server.createDatabase() }));
    const fields = { priority: 2, data: '[1]', options: '{"attempts":3}', addedAt: 1_700_000_000_123 };
    const job = newJob('generated', { ...fields, serial: 1 });
    const receipt = { sender: 'test', number: 1 };
    await driver.add([newJob('earlier')], {});
    expect(await Promise.all(range(3).map(() => driver.add([job], { receipt })))).toEqual([[], [], []]);
    expect(await driver.add([job], {})).toEqual([{ index: 0, id: 'generated' }]);
    expect((await driver.records.count()).get('main')).toMatchObject({ added: 2, waiting: 2 });
    expect(await driver.claim(claimOf(5, { bytes: 3 }))).toMatchObject([{ id: 'generated', ...fields }]);
  });

  test('a repeated add of generated ids reports duplicates and stores nothing twice', async () => {
    const driver = await opened(postgres({ url: await server.createDatabase() }));
    const jobs = range(3).map((n) => newJob(`generated ${n}`, { serial: n + 1 }));
    await driver.add(jobs.slice(0, 2), {});
    expect((await driver.add(jobs, {})).map(({ index }) => index)).toEqual([0, 1]);
    expect((await driver.records.count()).get('main')).toMatchObject({ added: 3, waiting: 3 });
  });

  test("reruns that lose a deadlock to the user's transaction are added all the same", async () => {
    const url = await server.createDatabase();
    const failures = [];
    const connection = intercept(postgres({ url }), {
      add: (add, ...args) =>
        add(...args).catch((error) => {
          failures.push(error.cause?.code);
          throw error;
        }),
    });
    const mill = await openMill({ connection, work: false });
    const rerun = (key, data, tx?) => mill.add('job', data, { key, onDuplicate: 'rerun', tx });
    const holding = async (key) => {
      const tx = new pg.Client(url);
      await tx.connect();
      onTestFinished(() => tx.end());
      // So that it is never the one to find the deadlock.
      await tx.query("BEGIN; SET LOCAL deadlock_timeout = '1h'");
      await rerun(key, 'old', tx);
      return tx;
    };

    const [barrier, rival] = [await holding('b'), await holding('c')];
    const batch = Promise.all(['a', 'b', 'c'].map((key) => rerun(key, 'new')));
    await blockedOn(url, 1);
    const crossing = rerun('a', 'old', rival);
    await blockedOn(url, 2);
    await barrier.query('COMMIT');
    await crossing;
    await rival.query('COMMIT');

    const jobs = await Promise.all((await batch).map(({ id }) => mill.get(id)));
    expect(jobs.map(({ key, data }) => `${key} ${data}`)).toEqual(['a new', 'b new', 'c new']);
    expect(await mill.stats()).toMatchObject({ waiting: 3 });
    expect(failures).toContain('40P01');
  });

  test('a batch of reruns does not deadlock over a holder that appears while it waits', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const transaction = async (job) => {
      const tx = new pg.Client(url);
      await tx.connect();
      onTestFinished(() => tx.end());
      await tx.query('BEGIN');
      await driver.add([job], { tx });
      return tx;
    };
    const late = await transaction(newJob('late', { key: 'b' }));
    await driver.add([newJob('known', { key: 'c' })], {});
    const barrier = await transaction(newJob('barrier', { key: 'a' }));

    const reruns = ['a', 'b', 'c'].map((key) => newJob(`rerun ${key}`, { key, rerun: true }));
    const adding = driver.add(reruns, {});
    await blockedOn(url, 1);
    await late.query('COMMIT');
    const cancelling = driver.records.cancel(['late', 'known']);
    await blockedOn(url, 2);
    await barrier.query('COMMIT');
    expect(await cancelling).toHaveLength(2);
    expect(await adding).toContainEqual({ index: 0, id: 'barrier' });
  });

  test('small claims of many queues share calls in any order, and each gets its own jobs', async () => {
    const url = await server.createDatabase();
    const drivers = await Promise.all(range(2).map(() => opened(postgres({ url }))));
    const queues = range(20).map((n) => `q${n}`);
    const idsIn = (queue) => (queue === 'q7' ? [] : range(20).map((n) => `${queue} ${n}`));
    const added = queues.flatMap((queue) => idsIn(queue).map((id) => newJob(id, { queue, group: 'g' })));
    await drivers[0].add(added, {});

    const claimed = new Map(queues.map((queue) => [queue, []]));
    const work = async (driver, turn) => {
      const claim = async (queue) => claimed.get(queue).push(...(await driver.claim(claimOf(2, { queue }))));
      for (const _ of range(5)) await Promise.all(inEitherOrder(queues, turn).map(claim));
    };
    await Promise.all(drivers.map(work));
    for (const [queue, jobs] of claimed)
      expect(jobs.sort((a, b) => a.position - b.position)).toMatchObject(
        idsIn(queue).map((id) => ({ id, queue })),
      );
    const [{ calls }] = await query(
      url,
      'SELECT count(DISTINCT xmin::text)::int AS calls FROM threadmill.leases',
    );
    expect(calls).toBe(20);
    const settlements = [...claimed.values()].flat().map((job) => settlement(job, 'completed'));
    expect(await drivers[0].settle(settlements, [])).toEqual([]);
  });

  test('batches that meet in opposite orders do not deadlock, and the counts stay true', async () => {
    const url = await server.createDatabase();
    const drivers = await Promise.all(range(4).map(() => opened(postgres({ url }))));
    const claim = claimOf(15, { caps: new Map([['job', 4]]) });

    const work = async (driver, turn) => {
      const keyed = range(12).map((n) => newJob(`${turn} key ${n}`, { key: `k${n}`, rerun: turn % 4 === 0 }));
      await driver.add(inEitherOrder(keyed, turn), {});
      const parents = range(2).map((n) => newJob(`${turn} parent ${n}`, { state: 'blocked', children: 5 }));
      const children = range(10).map((n) =>
        newJob(`${turn} child ${n}`, { parent: parents[n % 2].id, group: `g${n % 3}` }),
      );
      await driver.add(inEitherOrder([...children, ...parents], turn), {});

      const jobs = inEitherOrder(await driver.claim(claim), turn);
      const ids = jobs.flatMap(({ id, parent }) => [id, parent]).toReversed();
      const parks = inEitherOrder(range(3), turn).map((n) => ({
        queue: 'main',
        group: `g${n}`,
        duration: turn % 3,
      }));
      const outcome = (job, index) => settlement(job, ['completed', 'dead', 'waiting'][index % 3]);
      await Promise.all([
        driver.settle(jobs.map(outcome), parks),
        driver.extend(
          jobs.toReversed().map((job) => ({ job, startedAt: 1, trail: undefined })),
          0,
        ),
        driver.records.cancel(ids.slice(0, 8)),
        driver.poll(),
      ]);
      await driver.records.revive(jobs.map(({ id }) => id));
    };
    await Promise.all(
      drivers.map(async (driver, index) => {
        for (const round of range(25)) await work(driver, round * drivers.length + index);
      }),
    );

    const [driver] = drivers;
    await driver.settle(
      [],
      range(3).map((n) => ({ queue: 'main', group: `g${n}`, duration: 0 })),
    );
    await driver.poll();
    for (let jobs = await driver.claim(claim); jobs.length > 0; jobs = await driver.claim(claim)) {
      expect(
        await driver.settle(
          jobs.map((job) => settlement(job, 'completed')),
          [],
        ),
      ).toEqual([]);
    }
    const rows = await query(url, 'SELECT state, count(*)::int FROM threadmill.jobs GROUP BY state');
    const stored = Object.fromEntries(rows.map(({ state, count }) => [state, count]));
    const unfinished = { blocked: 0, waiting: 0, claimed: 0, running: 0 };
    expect((await driver.records.count()).get('main')).toMatchObject({ ...stored, ...unfinished });
  });
});
