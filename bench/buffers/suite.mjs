// A file buffer beside a SQLite table. Both flush to disk once for each push and once for each take.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const contenders = [
  { name: 'threadmill', role: 'ours', open: fileBuffer },
  { name: 'SQLite table', role: 'peer', open: sqliteTable },
];

const ITEM_BYTES = 200;
const TEXT = 'x'.repeat(ITEM_BYTES - JSON.stringify({ n: 100_000, text: '' }).length);
const rate = { unit: 'items/s', target: { ratio: 2 } };

export const scenarios = [
  { name: 'fill then drain, 1,000 at a time', ...rate, measure: moving(500_000, 1000, 500_000) },
  { name: 'fill then drain, 100 at a time', ...rate, measure: moving(200_000, 100, 200_000) },
  { name: 'keeping up, 1,000 at a time', ...rate, measure: moving(500_000, 1000, 1000) },
  { name: 'keeping up, 100 at a time', ...rate, measure: moving(200_000, 100, 100) },
  { name: 'keeping up, one at a time', unit: 'items/s', measure: moving(3000, 1, 1) },
  memoryFor('100 MB', 1e8),
  memoryFor('1 GB', 1e9),
];

function moving(total, batch, backlog) {
  return inFolder(async (buffer) => {
    const start = performance.now();
    await move(buffer, total, batch, backlog);
    return total / ((performance.now() - start) / 1000);
  });
}

function memoryFor(size, bytes) {
  return {
    name: `peak memory, ${size} in and then out`,
    unit: 'MB',
    better: 'lower',
    contenders: ['threadmill'],
    measure: inFolder(async (buffer) => {
      await move(buffer, bytes / ITEM_BYTES, 1000, bytes / ITEM_BYTES);
      return process.resourceUsage().maxRSS / 1024;
    }),
  };
}

/** Pushes `backlog` items and takes them again, until `total` have passed. */
async function move(buffer, total, batch, backlog) {
  let pushed = 0;
  let taken = 0;
  while (taken < total) {
    while (pushed < taken + backlog) {
      const items = [];
      while (items.length < batch) items.push({ n: pushed++, text: TEXT });
      await buffer.push(...items);
    }
    while (taken < pushed) {
      const items = await buffer.take(batch);
      assert.equal(items.length, batch);
      for (const { n } of items) if (n !== taken++) assert.fail(`Item ${n} is out of order.`);
    }
  }
}

function inFolder(measure) {
  return async (contender) => {
    const dir = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
    try {
      return await measure(await contender.open(dir));
    } finally {
      rmSync(dir, { recursive: true });
    }
  };
}

async function fileBuffer(dir) {
  const { createMill } = await import('threadmill');
  return (await createMill({ work: false })).buffer('items', { dir });
}

/** On the calling thread, which is its fastest, though it blocks the event loop on every flush. */
async function sqliteTable(dir) {
  const { default: Database } = await import('better-sqlite3');
  const db = new Database(join(dir, 'items.db'));
  db.pragma('locking_mode = EXCLUSIVE');
  db.pragma('journal_mode = WAL');
  db.pragma('synchronous = FULL');
  db.exec('CREATE TABLE items (id INTEGER PRIMARY KEY, item TEXT)');
  const insert = db.prepare('INSERT INTO items (item) VALUES (?)');
  const oldest = db.prepare('SELECT item FROM items ORDER BY id LIMIT ?').pluck();
  const remove = db.prepare('DELETE FROM items WHERE id < (SELECT min(id) FROM items) + ?');
  return {
    push: db.transaction((...items) => {
      for (const item of items) insert.run(JSON.stringify(item));
    }),
    take: db.transaction((count) => {
      const items = oldest.all(count);
      remove.run(items.length);
      return items.map((item) => JSON.parse(item));
    }),
  };
}
