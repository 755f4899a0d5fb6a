import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill } from 'threadmill';
import { sqlite } from 'threadmill/sqlite';

const jobs = new URL('./jobs.mjs', import.meta.url);

const countsOf = async (connection) => (await connection.records.count()).get('default');

export async function producer(path, { runIn = 'main' }) {
  const connection = sqlite(path);
  const mill = await createMill({ connection, work: false });
  return {
    add: (data) => mill.add(runIn, data),
    addMany: (list) => mill.addMany(runIn, list),
    waiting: async () => (await countsOf(connection)).waiting,
    close: () => mill.close(),
    mill,
  };
}

/** Resolves to the milliseconds from creating a worker until the store shows this many jobs completed. */
export async function drain(path, count, { keep }) {
  const start = performance.now();
  const connection = sqlite(path);
  const mill = await createMill({ jobs, threads: 2, connection, keep });
  let counts;
  do {
    await sleep(20);
    counts = await countsOf(connection);
    assert.equal(counts.died, 0);
  } while (counts.completed < count);
  const elapsed = performance.now() - start;
  await mill.close();
  return elapsed;
}
