import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { newJob, settlement } from 'threadmill/testing';
import { expect, onTestFinished, test } from 'vitest';
import { everything, idsOf, open, suspension, writeOf } from './driver.js';
import { temporaryFiles } from './folder.js';

const file = temporaryFiles();

/** A connection to a copy of the file that release 0.1.0 wrote. */
function versionOne(name: string) {
  copyFileSync(join(import.meta.dirname, 'fixtures/version-1.sqlite'), file(name));
  const db = new Database(file(name));
  onTestFinished(() => void db.close());
  return db;
}

const rowsOf = (db: Database.Database) =>
  ['jobs', 'groups', 'counts', 'cells'].map((table) => db.prepare(`SELECT * FROM threadmill_${table}`).all());

test('a file of version 1 opens, and its jobs carry on', async () => {
  const driver = await open(versionOne('carry-on.db').name);
  expect(await driver.records.get(['completed'])).toMatchObject([{ data: '{"n":1}', result: '"done"' }]);
  expect(await driver.add([newJob('new', { key: 'k' })], {})).toEqual([{ index: 0, id: 'keyed' }]);
  expect(await driver.records.revive(['dead'])).toEqual(['dead']);
  await driver.poll();
  const jobs = await driver.claim(everything);
  expect(idsOf(jobs)).toEqual(['keyed', 'dead', 'leased', 'delayed', 'grouped', 'child']);
  await driver.settle(
    jobs.map((job) => settlement(job, 'completed')),
    [],
  );
  expect(idsOf(await driver.claim(everything))).toEqual(['parent']);
  expect((await driver.records.count()).get('main')).toMatchObject({ added: 8, completed: 7, died: 1 });
  expect((await driver.cells.read(['cell'])).values.get('cell')).toBe('value');
});

test('the migration keeps every value of version 1, also when several drivers open the file at once', async () => {
  const db = versionOne('whole.db');
  const before = rowsOf(db);
  await Promise.all([open(db.name), open(db.name), open(db.name)]);
  expect(rowsOf(db)).toMatchObject(before);
  expect(db.prepare('SELECT version FROM threadmill_schema').pluck().all()).toEqual([1, 2]);
});

test('jobs of version 1 keep their priority, and share one turn beside new tenants', async () => {
  const driver = await open(versionOne('turns.db').name);
  const ofTenant = { tenant: 'a', group: 'of a' };
  await driver.add([newJob('a0', ofTenant), newJob('a1', ofTenant)], {});
  expect(idsOf(await driver.claim(everything))).toEqual(['keyed', 'grouped', 'a0', 'child', 'a1']);
});

test('a job of version 1 takes events, keeps entries and is woken', async () => {
  const driver = await open(versionOne('journal.db').name);
  const post = (key) => driver.journals.post([{ id: 'keyed', key, text: key }], 10);
  expect(await post('early')).toEqual(['posted']);
  const [job] = await driver.claim({ ...everything, count: 1 });
  expect(await driver.journals.write([writeOf(job, 1)])).toEqual([]);
  await driver.settle([suspension(job, { events: 2 })], []);
  expect(await driver.records.get(['keyed'])).toMatchObject([{ state: 'delayed' }]);
  await post('late');
  expect(await driver.records.get(['keyed'])).toMatchObject([{ state: 'waiting' }]);
  expect(await driver.journals.read([{ id: 'keyed', afterEntry: 0, afterEvent: 0 }], 1000)).toMatchObject([
    { entries: [{ number: 1 }], events: [{ text: 'early' }, { text: 'late' }] },
  ]);
});

test('a migration that stops midway leaves version 1 as it was', async () => {
  const db = versionOne('stopped.db');
  const before = rowsOf(db);
  db.exec('CREATE TABLE threadmill_turns (in_the_way)');
  await expect(open(db.name)).rejects.toThrow(/already a table named threadmill_turns/);
  expect(rowsOf(db)).toEqual(before);
  db.exec('DROP TABLE threadmill_turns');
  expect(idsOf(await (await open(db.name)).claim(everything))).toEqual(['keyed', 'grouped', 'child']);
});

test('a process that opened the file at version 1 can neither move a job nor write a cell afterwards', async () => {
  const db = versionOne('running.db');
  // The statements with which version 1 ends a call that moves jobs, and writes a cell.
  const count = db.prepare(`
    INSERT INTO threadmill_counts (queue, name, state, jobs, bytes, entered, added)
    VALUES ('main', 'job', 'waiting', 0, 0, 0, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs`);
  const write = db.prepare(`
    INSERT INTO threadmill_cells (key, expires_at, value) VALUES ('cell', NULL, 'value')
    ON CONFLICT DO UPDATE SET expires_at = excluded.expires_at, value = excluded.value`);
  expect([count.run().changes, write.run().changes]).toEqual([1, 1]);
  await open(db.name);
  for (const statement of [count, write]) expect(() => statement.run()).toThrow(/Upgrade threadmill/);
});
