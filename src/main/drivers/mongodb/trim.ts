import type { Bound } from '../driver.js';
import { type JobDocument, SHELVES, UNFINISHED } from './document.js';
import { deleteLeftovers } from './leftovers.js';
import { ERASED, erase } from './records.js';
import type { Store } from './store.js';

const STEP = 2000;

export async function trim(store: Store, bound: Bound): Promise<{ count: number; deadIds: string[] }> {
  const [now, held] = await Promise.all([store.now(), measure(store, bound)]);
  let count = held.count - bound.count;
  let bytes = held.bytes - bound.bytes;
  const unfinished = new Map<string, boolean>();
  const doomed: JobDocument[] = [];

  const oldestFirst = store.jobs.find(
    { shelf: { $in: SHELVES[bound.of] } },
    {
      sort: { finishedAt: 1, position: 1 },
      projection: { finishedAt: 1, size: 1, parent: 1, ...ERASED },
      hint: 'shelves',
      batchSize: count > 100 ? STEP : 100,
    },
  );
  for await (const job of oldestFirst) {
    const age = Math.max(now - Number(job.finishedAt ?? 0), 0);
    if (age < bound.minAge || (count <= 0 && bytes <= 0 && age < bound.age)) break;
    if (job.parent && !unfinished.has(job.parent)) {
      const parent = { _id: job.parent, state: { $in: UNFINISHED } };
      unfinished.set(job.parent, (await store.jobs.countDocuments(parent)) > 0);
    }
    if (job.parent && unfinished.get(job.parent)) continue;
    count--;
    bytes -= job.size ?? 0;
    if (doomed.push(job) === STEP) break;
  }
  const deleted = await erase(store, doomed);
  await deleteLeftovers(store, now);
  return { count: deleted.length, deadIds: bound.of === 'dead' ? deleted : [] };
}

/** Reads the index only, and only if the bound depends on it. */
async function measure(store: Store, bound: Bound): Promise<{ count: number; bytes: number }> {
  const nothing = { count: 0, bytes: 0 };
  if (bound.count === Infinity && bound.bytes === Infinity) return nothing;
  const totals = store.jobs.aggregate<typeof nothing>(
    [
      { $match: { shelf: { $in: SHELVES[bound.of] } } },
      { $group: { _id: null, count: { $sum: 1 }, bytes: { $sum: '$size' } } },
    ],
    { hint: 'shelves' },
  );
  return (await totals.toArray())[0] ?? nothing;
}
