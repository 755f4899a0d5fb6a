import { createHash } from 'node:crypto';
import pg from 'pg';
import { createMill, defineJob } from 'threadmill';
import { postgres } from 'threadmill/postgres';
import { newJob, settlement } from 'threadmill/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { query } from '../../support/postgres.js';
import { claimOf, opened, restored, serverFor } from './server.js';

const server = await serverFor('The PostgreSQL schema', { autovacuum_naptime: 1 });

const FUNCTIONS = `
  SELECT proname, prosrc, proconfig FROM pg_proc WHERE pronamespace = 'threadmill'::regnamespace ORDER BY proname, pronargs`;

const STRUCTURE = [
  FUNCTIONS,
  `SELECT relname, relreplident, attname, atttypid::regtype::text, attnotnull, attcollation, attstorage
   FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
   WHERE relnamespace = 'threadmill'::regnamespace ORDER BY relname, attnum`,
  `SELECT indexdef FROM pg_indexes WHERE schemaname = 'threadmill' ORDER BY 1`,
  'SELECT pg_get_triggerdef(oid) FROM pg_trigger ORDER BY 1',
];

describe.skipIf(!server)('the PostgreSQL schema', () => {
  test('a dump of version 1 opens, and its jobs can be read and run', async () => {
    const echo = defineJob({ name: 'echo', runIn: 'main', run: (data) => data });
    // The dump grows older every day, and the default would trim its finished job.
    const mill = await createMill({
      connection: await restored(server, 1),
      jobs: echo,
      keep: { age: '36500d' },
    });
    onTestFinished(() => mill.close());

    expect(await mill.result('waiting')).toEqual({ born: new Date(0), big: 1n, text: 'a\0b' });
    expect(await mill.get('completed')).toMatchObject({ state: 'completed', result: 'done' });
    expect(await mill.get('dead')).toMatchObject({ state: 'dead', error: { message: 'no flour' } });
    expect(await mill.get('delayed')).toMatchObject({ state: 'delayed', queue: 'later' });
    expect(await mill.store.get('answer')).toBe(42);
  });

  test('an upgraded schema is like a new one, and changing a function takes a new version', async () => {
    const [upgraded, fresh] = [await restored(server, 1), await server.createDatabase()];
    for (const url of [upgraded, fresh]) await opened(postgres({ url }));
    for (const part of STRUCTURE) expect(await query(upgraded, part)).toEqual(await query(fresh, part));
    const [{ version }] = await query(fresh, 'SELECT max(version) AS version FROM threadmill.migrations');
    const digest = createHash('sha256')
      .update(JSON.stringify(await query(fresh, FUNCTIONS)))
      .digest('hex');
    // Once a version is released, its digest never changes.
    expect([version, digest.slice(0, 16)]).toEqual([2, '656718ecff3b1b9c']);
  });

  test('an upgrade learns the size of the large jobs that are waiting', async () => {
    const url = await restored(server, 1);
    const batch = ['a', 'b'].map((id) => ({
      id,
      name: 'job',
      queue: 'large',
      at: 1,
      data: '1'.repeat(5000),
    }));
    await query(url, `SELECT threadmill.add_fresh('${JSON.stringify(batch)}', NULL)`);
    const driver = await opened(postgres({ url }));
    expect(await driver.claim(claimOf(2, { queue: 'large', bytes: 5000 }))).toMatchObject([{ id: 'a' }]);
  });

  test('an upgrade counts the errors that are stored, and so leaves no bytes behind', async () => {
    const url = await restored(server, 1);
    const driver = await opened(postgres({ url }));
    await driver.records.remove(['completed', 'dead']);
    expect(await query(url, 'SELECT sum(bytes)::int FROM threadmill.counts')).toEqual([{ sum: 0 }]);
  });

  test('an upgrade waits for an open transaction, and meanwhile the calls of version 1 go on', async () => {
    const url = await restored(server, 1);
    const add = (id) =>
      `SELECT threadmill.add_fresh('[{"id":"${id}","name":"job","queue":"main","at":1}]', NULL)`;
    const client = new pg.Client(url);
    await client.connect();
    onTestFinished(() => client.end());
    await client.query(`BEGIN; ${add('before')}`);
    await expect(postgres({ url, timeout: 500 }).open()).rejects.toMatchObject({ transient: true });

    const upgrading = opened(postgres({ url }));
    await expect
      .poll(() => query(url, 'SELECT FROM pg_locks WHERE NOT granted'), { timeout: 20_000 })
      .not.toEqual([]);
    await query(url, add('during'));
    await client.query('COMMIT');
    const driver = await upgrading;
    await client.query(add('after'));
    expect((await driver.claim(claimOf(10))).map(({ id }) => id)).toEqual(['before', 'during', 'after']);
  });

  test('an upgrade does not wait for autovacuum to end', async () => {
    const url = await restored(server, 1);
    // It rests after each page, and so takes minutes, as it does on a large table.
    await query(
      url,
      `ALTER TABLE threadmill.jobs SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
      SELECT threadmill.add_fresh(json_agg(j), NULL)
      FROM (SELECT n AS id, 'job' AS name, 'main' AS queue, 1 AS at, repeat('1', 1000) AS data FROM generate_series(1, 5000) n) j`,
    );
    const vacuums = `SELECT FROM pg_locks
      WHERE relation = 'threadmill.jobs'::regclass AND mode = 'ShareUpdateExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    await expect.poll(() => query(url, vacuums)).not.toEqual([]);
    const driver = await opened(postgres({ url, timeout: 20_000 }));
    expect(await driver.claim(claimOf(1))).toMatchObject([{ id: '1' }]);
  });

  test('a worker of version 1 goes on with plain jobs, claims no other, and passes on the keys of those it cancels', async () => {
    const url = await restored(server, 1);
    const driver = await opened(postgres({ url }));
    const claim = (queue) =>
      query(url, `SELECT id FROM threadmill.claim($1, '{job}', '{9}', 9, 60000) WHERE id IS NOT NULL`, [
        queue,
      ]);
    const uses = { ordered: { ordered: 'k' }, tenant: { tenant: 't', group: 'g' }, expiry: { expiresAt: 1 } };
    await driver.add([newJob('plain')], {});
    expect(await claim('main')).toEqual([{ id: 'plain' }]);
    for (const [queue, fields] of Object.entries(uses)) {
      await driver.add([newJob(queue, { queue, ...fields })], {});
      await expect(claim(queue)).rejects.toThrow(/Upgrade threadmill/);
      expect(await driver.claim(claimOf(1, { queue }))).toMatchObject([{ id: queue, lost: 0 }]);
    }

    await driver.add([newJob('next', { queue: 'ordered', ordered: 'k' })], {});
    await query(url, `SELECT threadmill.cancel_jobs('{ordered}')`);
    const waiting = `SELECT id FROM threadmill.list_jobs('{waiting}', 'ordered', NULL, NULL, NULL, 9999, 9)`;
    expect(await query(url, waiting)).toEqual([{ id: 'next' }]);
    expect(await query(url, 'SELECT * FROM threadmill.poll()')).toContainEqual({
      of_queue: 'ordered',
      amount: 0,
    });
  });

  test('an upgrade that is cut off leaves version 1 whole, and the next one succeeds', async () => {
    const url = await restored(server, 1);
    const structure = () => Promise.all(STRUCTURE.map((part) => query(url, part)));
    const before = await structure();
    // Recording the version is the step after all changes to the tables.
    await query(
      url,
      `CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
      CREATE TRIGGER die BEFORE INSERT ON threadmill.migrations EXECUTE FUNCTION die()`,
    );
    await expect(postgres({ url }).open()).rejects.toThrow(/terminat/);
    await query(url, 'DROP FUNCTION die CASCADE');
    expect(await structure()).toEqual(before);
    const driver = await opened(postgres({ url }));
    expect(await driver.records.get(['waiting'])).toMatchObject([
      { state: 'waiting', tenant: '', ordered: '' },
    ]);
  });

  test('eight drivers open an empty database at once', async () => {
    const url = await server.createDatabase();
    await Promise.all(Array.from({ length: 8 }, () => opened(postgres({ url: `${url}?schema=eight` }))));
    expect(await query(url, 'SELECT version FROM eight.migrations')).toEqual([
      { version: 1 },
      { version: 2 },
    ]);
  });

  test('a newer schema is refused', async () => {
    const url = await restored(server, 1);
    await query(url, 'INSERT INTO threadmill.migrations VALUES (99)');
    await expect(createMill({ connection: url })).rejects.toThrow(/version 99.*Upgrade threadmill/);
  });

  test("a schema that holds someone else's tables is refused", async () => {
    const url = await server.createDatabase();
    await query(url, 'CREATE TABLE migrations (version integer)');
    await expect(postgres({ url, schema: 'public' }).open()).rejects.toThrow(/holds other tables/);
  });

  test('a database that cannot hold all text is refused', async () => {
    await query(server.url, `CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'`);
    await expect(postgres({ url: new URL('/latin', server.url).href }).open()).rejects.toThrow(
      /LATIN1.*UTF8/,
    );
  });

  test('a role that may create nothing can add jobs to a current schema, and is told of an old one', async () => {
    const url = await restored(server, 1);
    await query(
      url,
      `CREATE ROLE producer LOGIN PASSWORD '${server.password}';
      GRANT USAGE ON SCHEMA threadmill TO producer;
      GRANT USAGE ON threadmill.numbers TO producer;
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA threadmill TO producer`,
    );
    const options = { connection: url.replace('//threadmill:', '//producer:'), work: false };
    await expect(createMill(options)).rejects.toThrow(/upgraded to version 2.*the role that owns it/);
    await opened(postgres({ url }));
    const mill = await createMill(options);
    onTestFinished(() => mill.close());
    const { id } = await mill.add('echo', { userId: 7 });
    const read = `SELECT threadmill.current_state(jobs) AS state, data::jsonb FROM threadmill.jobs WHERE id = $1`;
    expect(await query(url, read, [id])).toEqual([{ state: 'waiting', data: { userId: 7 } }]);
    const producer = await opened(postgres({ url: options.connection }));
    expect(await producer.add([newJob('in order', { ordered: 'k' })], {})).toEqual([]);
    expect(await producer.journals.post([{ id, key: 'k', text: '' }], 1)).toEqual(['posted']);
    await producer.records.cancel([id]);
    expect(await producer.records.remove([id])).toEqual([id]);
  });

  test('a batch too large for one statement is stored whole, or not at all', async () => {
    const url = await server.createDatabase();
    const driver = await opened(postgres({ url }));
    const data = JSON.stringify('x'.repeat(5 * 2 ** 20));
    const large = [newJob('first', { data }), newJob('second', { data })];

    await expect(driver.add([...large, newJob('refused', { name: '\0' })], {})).rejects.toThrow();
    expect(await driver.add([...large, newJob('first')], {})).toEqual([{ index: 2, id: 'first' }]);
    const jobs = await driver.claim(claimOf(3));
    await driver.records.cancel(['second']);
    const outcomes = jobs.map((job) => settlement(job, 'completed', { result: job.data }));
    expect(await driver.settle(outcomes, [])).toEqual([{ id: 'second', reason: 'lost' }]);
    expect((await driver.records.get(['first']))[0].result === data).toBe(true);
  });
});
