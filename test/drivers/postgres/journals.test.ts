import pg from 'pg';
import { postgres } from 'threadmill/postgres';
import { newJob, settlement } from 'threadmill/testing';
import { describe, expect, test } from 'vitest';
import { journalWrite } from '../../../src/main/conformance/samples.ts';
import { query } from '../../support/postgres.js';
import { blockedOn, claimOf, opened, restored, serverFor } from './server.js';

const server = await serverFor('PostgreSQL journals', { deadlock_timeout: '200ms' });

const range = (count) => Array.from({ length: count }, (_, index) => index);
const inEitherOrder = (items, turn) => (turn % 2 ? items.toReversed() : items);
const everything = { count: 0, bytes: 0, age: 0, minAge: 0 };

const pageOf = async (driver, id) =>
  (await driver.journals.read([{ id, afterEntry: 0, afterEvent: 0 }], 2 ** 20))[0];

async function start(driver, ...jobs) {
  await driver.add(jobs, {});
  return driver.claim(claimOf(jobs.length));
}

/** Tries again after a conflict, as a mill does. */
const retried = (call) =>
  call().catch((error) => (error.cause?.code === '40001' ? retried(call) : Promise.reject(error)));

/** Has the calls take their snapshots and queue up for the job's row, in order, before any of them goes on. */
async function meetAt(url, id, ...calls) {
  const barrier = new pg.Client(url);
  await barrier.connect();
  await barrier.query('BEGIN');
  await barrier.query('SELECT FROM threadmill.jobs WHERE id = $1 FOR UPDATE', [id]);
  const answers = [];
  for (const call of calls) await blockedOn(url, answers.push(retried(call)));
  await barrier.end();
  return Promise.all(answers);
}

describe.skipIf(!server).each(['read committed', 'repeatable read'])('under %s', (isolation) => {
  async function connect() {
    const url = await server.createDatabase();
    const database = new URL(url).pathname.slice(1);
    await query(url, `ALTER DATABASE ${database} SET default_transaction_isolation = '${isolation}'`);
    return { url, driver: await opened(postgres({ url })) };
  }

  test('a job is woken whichever of its settlement and its cause comes first', async () => {
    const { url, driver } = await connect();
    const causes = {
      post: (job) => driver.journals.post([{ id: job.id, key: 'k', text: '' }], 9),
      settle: (_job, child) => driver.settle([settlement(child, 'completed', { discard: true })], []),
      cancel: (_job, child) => driver.records.cancel([child.id]),
    };
    for (const [name, cause] of Object.entries(causes)) {
      for (const turn of range(2)) {
        const id = `${name} ${turn}`;
        const [job, child] = await start(driver, newJob(id), newJob(`child of ${id}`, { parent: id }));
        await driver.journals.write([journalWrite(job, [1])]);
        const suspension = settlement(job, 'delayed', { wake: { events: 1, children: 1 } });
        const calls = [() => driver.settle([suspension], []), () => cause(job, child)];
        await meetAt(url, id, ...inEitherOrder(calls, turn));
        expect(await driver.claim(claimOf(9))).toMatchObject([{ id }]);
      }
    }
  });

  test("a child's end that waits for the first write is counted", async () => {
    const { url, driver } = await connect();
    const [job, child] = await start(driver, newJob('a'), newJob('child', { parent: 'a' }));
    await meetAt(
      url,
      'a',
      () => driver.journals.write([journalWrite(job, [1])]),
      () => driver.settle([settlement(child, 'completed')], []),
    );
    expect(await pageOf(driver, 'a')).toMatchObject({ ended: 1 });
  });

  test('a write that waits for a cancellation is refused', async () => {
    const { url, driver } = await connect();
    const [job] = await start(driver, newJob('a'));
    await driver.journals.write([journalWrite(job, [1])]);
    const [, ...lost] = await meetAt(
      url,
      'a',
      () => driver.records.cancel(['a']),
      () => driver.journals.write([journalWrite(job, [2], { drop: [1] })]),
      () => driver.journals.write([journalWrite(job, [3, 4], { drop: [1] })]),
    );
    expect(lost).toEqual([['a'], ['a']]);
    expect(await pageOf(driver, 'a')).toMatchObject({ entries: [{ number: 1 }] });
  });
});

describe.skipIf(!server)('PostgreSQL journals', () => {
  test('writes, posts and the ends of children that meet in opposite orders do not deadlock', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    for (const turn of range(15)) {
      const ids = range(12).map((n) => `${turn} job ${n}`);
      const jobs = await start(driver, ...ids.map((id) => newJob(id, { key: id })));
      const children = await start(
        driver,
        ...ids.toReversed().map((parent) => newJob(`child of ${parent}`, { parent })),
      );
      const writes = (number) => jobs.map((job) => journalWrite(job, [number], { taken: number - 1 }));
      const posts = (key) => ids.map((id) => ({ id, key, text: key }));
      const suspensions = jobs.map((job, n) =>
        settlement(job, 'delayed', {
          wake: n % 2 ? { events: 2, children: Infinity } : { events: Infinity, children: 1 },
        }),
      );
      await driver.journals.write(writes(1));
      const calls = [
        () => driver.journals.write(writes(2).toReversed()),
        () => driver.journals.post(posts('x'), 9),
        () => driver.records.cancel(children.slice(6).map(({ id }) => id)),
        () => driver.settle(inEitherOrder(suspensions, turn >> 1), []),
        () => driver.journals.post(posts('y').toReversed(), 9),
        () =>
          driver.settle(
            children.slice(0, 6).map((child) => settlement(child, 'completed')),
            [],
          ),
      ];
      await Promise.all(inEitherOrder(calls, turn).map((call) => call()));
      expect((await driver.claim(claimOf(99))).map(({ id }) => id)).toEqual(ids);
    }
  });

  test("a write leaves the job's row as it is, unless a count in it changes", async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const [job] = await start(driver, newJob('a'));
    const versions = new Set();
    for (const number of [1, 2, 3]) {
      await driver.journals.write([journalWrite(job, [number], { drop: [number - 1] })]);
      versions.add((await query(url, 'SELECT ctid FROM threadmill.jobs'))[0].ctid);
    }
    expect(versions.size).toBe(1);
  });

  test('no way of deleting a job leaves a row of its journal', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const end = (job, state, discard = false) => driver.settle([settlement(job, state, { discard })], []);
    const ways = {
      'short cut': (job) => end(job, 'completed', true),
      discard: (job) => end(job, 'failed', true),
      remove: (job) => end(job, 'completed').then(() => driver.records.remove([job.id])),
      history: (job) =>
        driver.records.cancel([job.id]).then(() => driver.records.trim({ of: 'history', ...everything })),
      dead: (job) => end(job, 'dead').then(() => driver.records.trim({ of: 'dead', ...everything })),
    };
    const rows = `SELECT body FROM threadmill.journal_entries UNION ALL SELECT body FROM threadmill.journal_events`;
    for (const id of ['stays', ...Object.keys(ways)]) {
      const [job] = await start(driver, newJob(id));
      await driver.journals.write([journalWrite(job, [], { entries: [{ number: 1, text: id }] })]);
      await driver.journals.post([{ id, key: 'k', text: id }], 9);
      await ways[id]?.(job);
      expect(await query(url, rows)).toEqual([{ body: 'stays' }, { body: 'stays' }]);
    }
  });

  test('a trim goes on behind the many children of sleeping parents, and a new driver begins at the oldest', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const [parent, early, first, second] = await start(
      driver,
      ...['parent', 'early', 'first', 'second'].map((id) => newJob(id)),
    );
    await driver.settle([settlement(parent, 'delayed', { delay: 3_600_000 })], []);
    await query(
      url,
      `INSERT INTO threadmill.jobs (position, token, id, name, queue, state, added_at, finished_at, parent)
     SELECT 1e9 + n, 0, 'child' || n, 'job', 'main', 'completed', now(), to_timestamp(n), 'parent'
     FROM generate_series(1, 30000) n`,
    );
    const finish = (job, finishedAt) => driver.settle([settlement(job, 'completed', { finishedAt })], []);
    const trim = async (by, age) =>
      (await by.records.trim({ of: 'history', ...everything, age, minAge: age })).count;
    await finish(first, 40_000_000);
    expect(await trim(driver, 3_600_000)).toBe(1);
    await finish(early, 5000);
    await finish(second, Date.now() - 60_000);
    expect(await trim(driver, 0)).toBe(1);
    expect(await driver.records.get(['early', 'second'])).toMatchObject([{ id: 'early' }]);
    expect(await trim(await opened(postgres({ url })), 0)).toBe(1);
  });

  test('a trim stops after long journals, and the next goes on', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const jobs = await start(driver, ...['plain', 'long', 'short'].map((id) => newJob(id)));
    await driver.journals.write(jobs.slice(1).map((job) => journalWrite(job, [1])));
    await query(url, `INSERT INTO threadmill.journal_entries SELECT $1, generate_series(2, 300000), ''`, [
      jobs[1].position,
    ]);
    await driver.settle(
      jobs.map((job) => settlement(job, 'dead', { finishedAt: 1 })),
      [],
    );
    const trim = async () => (await driver.records.trim({ of: 'dead', ...everything })).deadIds.sort();
    expect([await trim(), await trim()]).toEqual([['long', 'plain'], ['short']]);
  });

  test('a job of version 1 gets a journal, and then no worker of version 1 claims it', async () => {
    const url = await restored(server, 1);
    const batch = JSON.stringify([{ id: 'old', name: 'job', queue: 'main', at: 1 }]);
    await query(url, 'SELECT threadmill.add_fresh($1, NULL)', [batch]);
    const driver = await opened(postgres({ url }));
    expect(await pageOf(driver, 'old')).toBeUndefined();
    await driver.journals.post([{ id: 'old', key: 'k', text: 'event' }], 9);
    await expect(query(url, `SELECT threadmill.claim('main', '{job}', '{9}', 9, 60000)`)).rejects.toThrow(
      /steps. Upgrade threadmill/,
    );
    const [job] = await driver.claim(claimOf(1));
    await driver.journals.write([journalWrite(job, [1])]);
    expect(await pageOf(driver, 'old')).toMatchObject({
      entries: [{ number: 1 }],
      events: [{ text: 'event' }],
    });
  });
});
