import Database from 'better-sqlite3';
import { newJob, settlement } from 'threadmill/testing';
import { expect, onTestFinished, test } from 'vitest';
import { everything, idsOf, open, suspension, writeOf } from './driver.js';
import { temporaryFiles } from './folder.js';

const file = temporaryFiles();

const nothing = (of) => ({ of, count: 0, bytes: Infinity, age: Infinity, minAge: 0 });

/** A driver with leased jobs, each with this many entries and one event. `rows` counts those of the three tables. */
async function withJournals(name, ids, entries) {
  const driver = await open(file(name));
  const db = new Database(file(name));
  onTestFinished(() => void db.close());
  await driver.add(
    ids.map((id) => newJob(id)),
    {},
  );
  const jobs = await driver.claim(everything);
  await driver.journals.write(jobs.map((job) => writeOf(job, entries)));
  await driver.journals.post(
    ids.map((id) => ({ id, key: 'key', text: 'event' })),
    1,
  );
  const rows = () =>
    ['journals', 'entries', 'events'].map((table) =>
      db.prepare(`SELECT count(*) FROM threadmill_${table}`).pluck().get(),
    );
  return { driver, jobs, rows };
}

test('each way of deleting a job takes the rows of its journal, and no others', async () => {
  const ids = ['discarded', 'removed', 'history', 'dead'];
  const { driver, jobs, rows } = await withJournals('deleted.db', ids, 2);
  const [discarded, removed, history, dead] = jobs;
  expect(rows()).toEqual([4, 8, 4]);
  await driver.settle(
    [
      { ...settlement(discarded, 'completed'), discard: true },
      settlement(removed, 'failed'),
      settlement(history, 'completed'),
      settlement(dead, 'dead'),
    ],
    [],
  );
  expect(rows()).toEqual([3, 6, 3]);
  await driver.records.remove(['removed']);
  expect(rows()).toEqual([2, 4, 2]);
  await driver.records.trim(nothing('history'));
  expect(rows()).toEqual([1, 2, 1]);
  await driver.records.trim(nothing('dead'));
  expect(rows()).toEqual([0, 0, 0]);

  // The table of jobs is empty now, so SQLite itself would number them from 1 again.
  await driver.add(
    ids.map((id) => newJob(id)),
    {},
  );
  expect(await driver.journals.write(jobs.map((job) => writeOf(job, 1)))).toEqual(ids);
  expect(rows()).toEqual([0, 0, 0]);
});

test('a trim of long journals lets other calls in between its commits, and deletes them all', async () => {
  const ids = ['a', 'b', 'c'];
  const { driver, jobs, rows } = await withJournals('long.db', ids, 25_000);
  await driver.settle(
    jobs.map((job) => settlement(job, 'dead')),
    [],
  );
  const [trimmed, meanwhile] = await Promise.all([
    driver.records.trim(nothing('dead')),
    driver.records.get(ids),
  ]);
  expect(idsOf(meanwhile)).toEqual(['c']);
  expect(trimmed).toEqual({ count: 3, deadIds: ids });
  expect(rows()).toEqual([0, 0, 0]);
  expect((await driver.records.count()).get('main')).toMatchObject({ dead: 0 });
});

test('a child that was spared for a suspended parent is trimmed once that has ended', async () => {
  const { driver, jobs } = await withJournals('spared.db', ['parent'], 1);
  await driver.add([newJob('child', { parent: 'parent' })], {});
  await driver.settle([suspension(jobs[0], {})], []);
  await driver.records.cancel(['child']);
  expect(await driver.records.trim(nothing('history'))).toMatchObject({ count: 0 });
  await driver.records.cancel(['parent']);
  expect(await driver.records.trim(nothing('history'))).toMatchObject({ count: 2 });
});

test('the end of a child does not release a revived parent that is behind its order key', async () => {
  const driver = await open(file('revived.db'));
  await driver.add([newJob('parent', { ordered: 'k' }), newJob('holder', { ordered: 'k' })], {});
  const [parent] = await driver.claim(everything);
  await driver.journals.write([writeOf(parent, 1)]);
  await driver.add([newJob('child', { parent: 'parent' })], {});
  await driver.settle([settlement(parent, 'dead')], []);
  await driver.records.revive(['parent']);
  await driver.records.cancel(['child']);
  expect(await driver.records.get(['parent'])).toMatchObject([{ state: 'blocked' }]);
  expect(await driver.journals.read([{ id: 'parent', afterEntry: 1, afterEvent: 0 }], 1)).toMatchObject([
    { ended: 1 },
  ]);
});
