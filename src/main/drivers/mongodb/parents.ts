import { changeJob } from './change.js';
import { type JobDocument, readyAt, UNFINISHED } from './document.js';
import { clearMark } from './marks.js';
import { groupBy, type Store } from './store.js';
import { Tally } from './tallies.js';
import { countEnded } from './wake.js';

type Child = Pick<JobDocument, '_id' | 'parent'>;

/**
 * For a call that has marked jobs with `marks`, and has ended `children`. It counts those even if their mark is gone,
 * since a process of format 1 takes marks off without counting.
 */
export async function releaseAll(store: Store, marks: readonly string[], children: readonly Child[] = []) {
  for (let own = children; marks.length > 0 && (await releaseParents(store, marks, own)); ) own = [];
}

/**
 * Makes blocked jobs `waiting` if none of their children is unfinished. There is no count to lose: the write
 * that ends a child marks it with `mayRelease`, and the mark stays until some process has come through here.
 * A parent's journal counts the child before the mark is taken off, so it may count it twice but never misses it.
 * Resolves to whether there may be more to do.
 */
export async function releaseParents(
  store: Store,
  among?: readonly string[],
  own: readonly Child[] = [],
): Promise<boolean> {
  const limit = 5000;
  const marked = await store.jobs
    .find(
      { mayRelease: { $exists: true, ...(among && { $in: among }) } },
      { projection: { mayRelease: 1, parent: 1, endedBy: 1 }, hint: 'mayRelease', limit },
    )
    .toArray();
  const ended = [...own, ...marked.filter((job) => job.parent === job.mayRelease)];
  const ends = groupBy(
    [...new Map(ended.map((job) => [job._id, job.parent])).values()],
    (parent) => parent ?? '',
  );
  if (marked.length === 0) return countEnded(store, ends).then(() => false);

  const tally = new Tally();
  const parents = new Set(marked.map((job) => job.mayRelease));
  await Promise.all([
    countEnded(store, ends),
    ...[...parents].map(async (parent) => {
      const unfinished = { parent: { $eq: parent, $exists: true }, state: { $in: UNFINISHED } };
      if (await store.jobs.findOne(unfinished, { projection: { _id: 1 }, hint: 'children' })) return;
      const blocked = { _id: parent, state: 'blocked', ordered: { $exists: false } } as const;
      await changeJob(store, tally, blocked, [{ $set: readyAt('$$NOW') }]);
    }),
  ]);
  await tally.save(store);

  // A job that has ended again since it was read, after being revived, keeps its new mark.
  const seen = Array.from(
    groupBy(marked, (job) => job.endedBy),
    ([endedBy, some]) => ({
      _id: { $in: some.map((job) => job._id) },
      endedBy: endedBy ?? { $exists: false },
    }),
  );
  await clearMark(store, 'mayRelease', seen);
  return marked.length === limit;
}
