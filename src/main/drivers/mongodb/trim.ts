import type { Bound } from '../driver.js';
import { type JobDocument, SHELVES, UNFINISHED } from './document.js';
import { deleteLeftovers } from './leftovers.js';
import { ERASED, erase } from './records.js';
import type { Store } from './store.js';

const STEP = 2000;

/** About the most children of unfinished parents that one call passes over. */
const MOST_SPARED = 50_000;

export async function trim(store: Store, bound: Bound): Promise<{ count: number; deadIds: string[] }> {
  const [now, held] = await Promise.all([store.now(), measure(store, bound)]);
  let count = held.count - bound.count;
  let bytes = held.bytes - bound.bytes;
  const unfinished = new Map<string, boolean>();
  const doomed: JobDocument[] = [];
  const start = store.spared[bound.of].start();
  let [until, spared] = [start, 0];

  const oldestFirst = store.jobs.find(
    { shelf: { $in: SHELVES[bound.of] }, ...(start > 0 && { finishedAt: { $gte: new Date(start) } }) },
    {
      sort: { finishedAt: 1, position: 1 },
      projection: { finishedAt: 1, size: 1, parent: 1, ...ERASED },
      hint: 'shelves',
      batchSize: count > 100 ? STEP : 100,
    },
  );
  pages: for await (const first of oldestFirst) {
    const page = [first, ...oldestFirst.readBufferedDocuments()];
    for (const job of page) {
      until = Number(job.finishedAt ?? 0);
      const age = Math.max(now - until, 0);
      if (age < bound.minAge || (count <= 0 && bytes <= 0 && age < bound.age)) break pages;
      if (job.parent && !unfinished.has(job.parent)) await lookUpParents(store, page, unfinished);
      if (job.parent && unfinished.get(job.parent)) {
        if (until > start && ++spared === MOST_SPARED) break pages;
        continue;
      }
      count--;
      bytes -= job.size ?? 0;
      if (doomed.push(job) === STEP) break pages;
    }
  }
  const deleted = await erase(store, doomed);
  store.spared[bound.of].passed(start, until, spared);
  await deleteLeftovers(store, now);
  return { count: deleted.length, deadIds: bound.of === 'dead' ? deleted : [] };
}

/** Notes of each parent of these jobs whether it is unfinished. */
async function lookUpParents(store: Store, jobs: readonly JobDocument[], unfinished: Map<string, boolean>) {
  const parents = [...new Set(jobs.flatMap((job) => job.parent ?? []))];
  const found = await store.jobs
    .find(
      { _id: { $in: parents }, state: { $in: UNFINISHED } },
      { projection: { _id: 1 }, hint: '_id_', batchSize: parents.length + 1 },
    )
    .toArray();
  for (const parent of parents) unfinished.set(parent, false);
  for (const { _id } of found) unfinished.set(_id, true);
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
