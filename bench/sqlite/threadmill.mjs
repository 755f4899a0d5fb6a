import assert from 'node:assert/strict';
import { createMill } from 'threadmill';

const jobs = new URL('./jobs.mjs', import.meta.url);

export async function producer(path, { runIn = 'main' }) {
  const mill = await createMill({ connection: `sqlite:${path}`, work: false });
  return {
    add: (data) => mill.add(runIn, data),
    addMany: (list) => mill.addMany(runIn, list),
    waiting: async () => (await mill.stats()).waiting,
    close: () => mill.close(),
    mill,
  };
}

/** Resolves to the milliseconds from starting a worker until the store shows this many jobs completed. */
export async function drain(path, count, { keep }) {
  const start = performance.now();
  const mill = await createMill({ jobs, threads: 2, connection: `sqlite:${path}`, keep });
  let stats = await mill.stats();
  while (stats.completed < count) {
    await new Promise((resolve) => setTimeout(resolve, 20));
    stats = await mill.stats();
  }
  const elapsed = performance.now() - start;
  assert.equal(stats.dead, 0);
  await mill.close();
  return elapsed;
}
