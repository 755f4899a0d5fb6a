// Cost is counted in pages of tables and indexes that the server reads, which no load on the machine changes.
import pg from 'pg';
import { postgres } from 'threadmill/postgres';
import { newJob, settlement } from 'threadmill/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { journalWrite } from '../../../src/main/conformance/samples.ts';
import { mainJob, openMill } from '../../support/mill.ts';
import { query } from '../../support/postgres.js';
import { claimOf, opened, serverFor } from './server.js';

const server = await serverFor('PostgreSQL cost', { autovacuum: 'off', track_functions: 'pl' });

const PAGES = `
  SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid) / 10)::int AS pages
  FROM pg_class WHERE relnamespace = 'threadmill'::regnamespace AND relname NOT IN ('counts', 'numbers')`;

const endless = { count: Infinity, bytes: Infinity, age: Infinity, minAge: 0 };
let serial = 0;
const jobs = (count, fields = (_index) => ({})) =>
  Array.from({ length: count }, (_, index) => newJob(`j${++serial}`, { serial, ...fields(index) }));

const ofTenant = (tenant) => ({ queue: 'tenants', tenant, group: tenant });

/** Calls that each concern a handful of jobs. */
const calls = {
  async 'adding, claiming and discarding'(driver) {
    await driver.add(jobs(3), {});
    const claimed = await driver.claim(claimOf(3));
    await driver.settle(
      claimed.map((job) => settlement(job, 'completed', { discard: true })),
      [],
    );
  },
  async 'adding, claiming and completing'(driver) {
    await driver.add(jobs(3), {});
    const claimed = await driver.claim(claimOf(3));
    await driver.settle(
      claimed.map((job) => settlement(job, 'completed')),
      [],
    );
  },
  async 'a rerun, a renewal and a cancellation'(driver) {
    const [first, second] = jobs(2, () => ({ key: 'same', rerun: true }));
    await driver.add([first], {});
    await driver.add([second], {});
    const [job] = await driver.claim(claimOf(1));
    await driver.extend([{ job, startedAt: 1, trail: undefined }], 60_000);
    await driver.records.cancel([job.id]);
  },
  async 'a child that dies, is revived and is removed'(driver) {
    const [parent] = jobs(1, () => ({ state: 'blocked', children: 1, name: 'follow-up' }));
    await driver.add([...jobs(1, () => ({ parent: parent.id, key: 'child' })), parent], {});
    const [job] = await driver.claim(claimOf(1));
    await driver.settle([settlement(job, 'dead')], []);
    await driver.records.revive([job.id]);
    await driver.records.list({ parent: parent.id, limit: 3 });
    await driver.records.cancel([job.id, parent.id]);
    await driver.records.remove([job.id]);
  },
  async 'claiming from groups'(driver) {
    await driver.add(
      jobs(3, (index) => ({ name: 'limited', group: `mine ${index}`, priority: 1 })),
      {},
    );
    const claimed = await driver.claim(
      claimOf(3, { names: ['job', 'limited'], caps: new Map([['limited', 1]]) }),
    );
    await driver.settle(
      claimed.map((job) => settlement(job, 'completed')),
      [{ queue: 'main', group: 'mine 0', duration: 0 }],
    );
  },
  async 'passing on an order key that has a long backlog'(driver) {
    await driver.add(
      jobs(2, () => ({ queue: 'ordered', ordered: 'long' })),
      {},
    );
    const claimed = await driver.claim(claimOf(1, { queue: 'ordered' }));
    await driver.settle(
      claimed.map((job) => settlement(job, 'completed')),
      [],
    );
  },
  async 'taking turns past parked and excepted tenants'(driver) {
    await driver.add(
      jobs(1, () => ofTenant('flood')),
      {},
    );
    await driver.claim(claimOf(4, { queue: 'tenants', after: new Map([[0, 'a']]), except: ['excepted'] }));
  },
  async 'a debounce, an update and an expiry'(driver) {
    const debounced = { state: 'delayed', delay: 3_600_000, debounce: 3_600_000, rerun: true };
    const [first, second] = jobs(2, (index) => ({ key: 'burst', expiresAt: 1, ...(index && debounced) }));
    await driver.add([first, second], {});
    await driver.flow.update([{ id: first.id, delay: 0, priority: 1 }]);
    await driver.records.cancel([first.id], { brief: true, expired: true });
  },
  async 'writing, suspending, waking and deleting a journal'(driver) {
    const claim = claimOf(1, { queue: 'steps' });
    await driver.add(
      jobs(1, () => ({ queue: 'steps' })),
      {},
    );
    const [job] = await driver.claim(claim);
    await driver.journals.write([journalWrite(job, [1, 2], { drop: [1] })]);
    await driver.journals.write([journalWrite(job, [3], { drop: [2] })]);
    await driver.settle([settlement(job, 'delayed', { wake: { events: 1, children: 1 } })], []);
    await driver.journals.post([{ id: job.id, key: 'k', text: '' }], 9);
    const [woken] = await driver.claim(claim);
    await driver.settle([settlement(woken, 'completed', { discard: true })], []);
  },
  async 'posting to a long journal, and reading pages of it'(driver) {
    await driver.journals.post([{ id: 'long', key: `k${++serial}`, text: 'event' }], Infinity);
    const places = [
      [0, 0],
      [30_000, 0],
      [40_000, 9000],
    ];
    await driver.journals.read(
      places.map(([afterEntry, afterEvent]) => ({ id: 'long', afterEntry, afterEvent })),
      50,
    );
  },
  'listing a rare state of a tenant': (driver) =>
    driver.records.list({ tenant: 'flood', states: ['delayed', 'dead'], limit: 3 }),
  'listing a small tenant': (driver) => driver.records.list({ tenant: 'small 8', limit: 3 }),
  'finding the holder of an order key': (driver) =>
    driver.records.list({ queue: 'ordered', ordered: 'long', limit: 1 }),
  'counting by tenant': (driver) => driver.flow.tenants({ limit: 4, most: 20 }),
  'counting by order key': (driver) => driver.flow.keys({ limit: 4, most: 20 }),
  polling: (driver) => driver.poll(),
  counting: (driver) => driver.records.count(),
  'listing everything': (driver) => driver.records.list({ limit: 3 }),
  'listing a rare state': (driver) => driver.records.list({ states: ['dead', 'running'], limit: 3 }),
  'listing a rare name': (driver) => driver.records.list({ name: 'follow-up', queue: 'main', limit: 3 }),
  'finding a key': (driver) => driver.records.list({ name: 'job', key: 'k1', limit: 1 }),
  'trimming nothing': (driver) => driver.records.trim({ of: 'history', ...endless, count: 1e9 }),
};

describe.skipIf(!server).each(['no statistics', 'statistics of empty tables'])('with %s', (statistics) => {
  // One connection, which keeps the plans that it made while the tables were empty.
  const pool = new pg.Pool({ max: 1, idleTimeoutMillis: 0 });
  const driver = postgres({ pool });
  const pages = async () => (await pool.query(PAGES)).rows[0].pages;

  beforeAll(async () => {
    pool.options.connectionString = await server.createDatabase();
    await driver.open();
    if (statistics !== 'no statistics') await pool.query('VACUUM ANALYZE');
    await driver.add([newJob('long', { queue: 'long' })], {});
    for (const call of Object.values(calls)) await call(driver);

    const size = 10_000;
    await driver.add(jobs(size), {});
    await driver.settle(
      (await driver.claim(claimOf(size))).map((job) => settlement(job, 'completed')),
      [],
    );
    await driver.add(
      jobs(size, (index) => ({ state: 'delayed', delay: 3_600_000, key: index < 3000 ? `k${index}` : '' })),
      {},
    );
    await driver.add(
      jobs(size, () => ({ name: 'unknown' })),
      {},
    );
    await driver.add(
      jobs(size, () => ({ name: 'limited', group: 'parked', priority: 2 })),
      {},
    );
    await driver.add(
      jobs(size, (index) => ({ name: 'limited', group: `group ${index % 2 ? index : index % 1000}` })),
      {},
    );
    await driver.add(
      jobs(size, (index) => ({ queue: 'ordered', ordered: index < 7000 ? 'long' : `short ${index % 1500}` })),
      {},
    );
    await driver.add(
      jobs(2 * size, (index) => ({
        ...ofTenant(['excepted', 'flood', 'parked', `small ${index}`, `closed ${index % 2500}`][index % 5]),
        expiresAt: Date.now() + 3_600_000,
      })),
      {},
    );
    const [long] = await driver.claim(claimOf(1, { queue: 'long' }));
    const numbers = Array.from({ length: 4 * size }, (_, index) => index + 1);
    await driver.journals.write([journalWrite(long, numbers)]);
    await driver.journals.post(
      numbers.slice(0, size).map((n) => ({ id: 'long', key: `${n}`, text: 'event' })),
      Infinity,
    );
    await driver.settle([settlement(long, 'delayed', { delay: 36_500 * 86_400_000 })], []);
    const closed = ['parked', ...Array.from({ length: 2500 }, (_, index) => `closed ${index}`)];
    await driver.settle(
      [],
      closed.map((group) => ({ queue: 'tenants', group, duration: 3_600_000 })),
    );
    const parks = ['parked', ...Array.from({ length: 3000 }, (_, index) => `idle ${index}`)];
    await driver.settle(
      [],
      parks.map((group) => ({ queue: 'main', group, duration: 3_600_000 })),
    );
    // The first to pass a dead row marks it in the index, once for all who follow.
    for (const call of [...Object.values(calls), ...Object.values(calls)]) await call(driver);
  });
  afterAll(async () => {
    await driver.close();
    await pool.end();
  });

  test.each(Object.keys(calls))('%s reads little of 80,000 other jobs', async (name) => {
    await pool.query('BEGIN');
    const before = await pages();
    await calls[name](driver);
    const read = (await pages()) - before;
    await pool.query('COMMIT');
    expect(read).toBeLessThan(500);
  });
});

test.skipIf(!server)(
  'a claim clears thousands of newly parked tenants out of its way in a few steps',
  async () => {
    const pool = new pg.Pool({ connectionString: await server.createDatabase(), max: 1 });
    onTestFinished(() => pool.end());
    const driver = await opened(postgres({ pool }));
    const parked = jobs(3000, (index) => ofTenant(`parked ${index}`));
    await driver.add([...parked, ...jobs(1, () => ofTenant('ready'))], {});
    await driver.settle(
      [],
      parked.map(({ queue, group }) => ({ queue, group, duration: 3_600_000 })),
    );
    await pool.query('BEGIN');
    expect(await driver.claim(claimOf(1, { queue: 'tenants' }))).toMatchObject([{ tenant: 'ready' }]);
    const steps = `SELECT pg_stat_get_xact_function_calls('threadmill.mend_heads'::regproc)::int AS steps`;
    expect((await pool.query(steps)).rows[0].steps).toBeLessThan(20);
    await pool.query('COMMIT');
  },
);

test.skipIf(!server)(
  'dead tickets, spent leases and changes to counts are cleared without autovacuum',
  async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    await driver.add(jobs(30_000), {});
    for (let round = 0; round < 10; round++) {
      const claimed = await driver.claim(claimOf(3000));
      await driver.settle(
        claimed.map((job) => settlement(job, 'completed', { discard: true })),
        [],
      );
    }
    const left = `SELECT pg_stat_get_vacuum_count('threadmill.tickets'::regclass) > 0 AS vacuumed,
    (SELECT count(*)::int FROM threadmill.leases) AS leases, (SELECT count(*)::int FROM threadmill.counts) AS counts`;
    await vi.waitFor(
      async () => {
        await driver.cells.swap([{ key: 'busy', value: '' }]);
        expect(await query(url, left)).toEqual([{ vacuumed: true, leases: 0, counts: 2 }]);
      },
      { timeout: 40_000, interval: 200 },
    );
  },
);

test.skipIf(!server).each([
  [undefined, 'keep_completed'],
  [{ count: 0 }, 'discard_completed'],
])(
  'with the keep %j, ordinary jobs take the short cuts add_one, add_fresh and %s',
  async (keep, settling) => {
    const pool = new pg.Pool({ connectionString: await server.createDatabase() });
    onTestFinished(() => pool.end());
    const called = new Set();
    pool.on('connect', (client) => {
      const send = client.query.bind(client);
      client.query = (request) => {
        const name = /SELECT \* FROM "threadmill"\.(add_one|add_jobs|settle|\w*_completed)\(/.exec(
          request.text,
        )?.[1];
        called.add(name === 'add_jobs' && request.values[1] ? 'add_fresh' : name);
        return send(request);
      };
    });
    // Few enough to start at once, for a job that is handed back leaves the short cuts.
    const mill = await openMill({ connection: postgres({ pool }), keep, jobs: mainJob('job', () => 1) });
    await mill.add('job');
    await mill.idle();
    await mill.addMany('job', [1, 2]);
    await mill.idle();
    expect([...called].filter(Boolean)).toEqual(['add_one', settling, 'add_fresh']);
  },
);
