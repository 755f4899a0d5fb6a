import type { ClientSession } from 'mongodb';
import { hasExpired, isFinal, type StoredJob } from '../stored-job.js';
import { oneByOne } from './change.js';
import { fromDocument, IN_LINE, type JobDocument, REQUEUE, SHELVES, SIZE, UNFINISHED } from './document.js';
import { JOURNALED } from './journal.js';
import { journalsAmong, noteLeftovers } from './leftovers.js';
import { MARKED, passKeys } from './order.js';
import { releaseAll } from './parents.js';
import type { Store } from './store.js';
import { Tally } from './tallies.js';
import { leaveTrace, ORIGINS } from './traces.js';

export async function get(
  store: Store,
  ids: readonly string[],
  brief = false,
  session?: ClientSession,
): Promise<StoredJob[]> {
  const projection = { nextData: 0, ...(brief && { data: 0, trail: 0 }) };
  return (await store.jobs.find({ _id: { $in: ids } }, { projection, session }).toArray()).map(fromDocument);
}

export async function cancel(
  store: Store,
  ids: readonly string[],
  { brief = false, expired = false } = {},
): Promise<StoredJob[]> {
  const tally = new Tally();
  const unfinished = { _id: { $in: ids }, state: { $in: UNFINISHED } };
  const [queues, now] = await Promise.all([store.distinct(store.jobs, 'queue', unfinished), store.now()]);
  if (queues.length === 0) return [];
  await tally.announce(store, queues);
  const [finishedAt, endedBy] = [new Date(now), tally.stamp];
  const marks = { mayRelease: '$parent', mayPass: { $cond: [{ $eq: ['$place', 0] }, endedBy, '$mayPass'] } };
  await store.jobs.updateMany(
    { ...unfinished, ...(expired && { expiresAt: { $lte: finishedAt } }) },
    [
      { $set: REQUEUE },
      {
        $set: {
          state: 'cancelled',
          was: '$state',
          finishedAt,
          endedBy,
          shelf: 'history',
          size: SIZE,
          ...marks,
        },
      },
      { $unset: ['heldKey', 'wakeAt', ...IN_LINE] },
    ],
    { hint: '_id_' },
  );
  const projection = brief ? { data: 0, trail: 0 } : {};
  const changed = await store.jobs
    .find({ _id: { $in: ids }, endedBy }, { projection, hint: '_id_', batchSize: ids.length + 1 })
    .toArray();

  const jobs = changed.map(fromDocument);
  for (const { queue, was = 'waiting' } of changed) tally.move(queue, was, 'cancelled');
  for (const { queue } of jobs.filter(hasExpired)) tally.add(queue, 'expired', 1);
  await tally.save(store);
  await passKeys(store, changed);
  const parents = [...new Set(changed.flatMap((job) => job.parent ?? []))];
  await releaseAll(
    store,
    parents,
    changed.filter((job) => job.parent),
  );
  return jobs;
}

/** The fields that `erase` needs. */
export const ERASED = { state: 1, mayRelease: 1, endedBy: 1, ...MARKED, ...ORIGINS, ...JOURNALED };

export async function remove(store: Store, ids: readonly string[]): Promise<string[]> {
  const found = await store.jobs.find({ _id: { $in: ids } }, { projection: ERASED }).toArray();
  return erase(
    store,
    found.filter((job) => isFinal(job.state)),
  );
}

/** Deletes jobs that were read as final, and resolves to their ids. */
export async function erase(store: Store, jobs: JobDocument[]): Promise<string[]> {
  await leaveTrace(store, jobs);
  await noteLeftovers(store, journalsAmong(jobs));
  const marks = jobs.flatMap((job) => job.mayRelease ?? []);
  await releaseAll(store, marks);
  await passKeys(store, jobs);

  // History never changes again, whereas a dead letter may be revived at any moment.
  const history = jobs.filter((job) => job.state !== 'dead').map((job) => job._id);
  if (history.length > 0)
    await store.jobs.deleteMany({ _id: { $in: history }, shelf: 'history' }, { hint: '_id_' });
  const tally = new Tally();
  const dead = await oneByOne(
    jobs.filter((job) => job.state === 'dead'),
    (job) => eraseDead(store, job, tally.stamp),
  );
  for (const { queue } of dead) tally.add(queue, 'dead', -1);
  await tally.save(store);
  await passKeys(store, dead);
  return history.concat(dead.map((job) => job._id));
}

/** One with an order key may hold it. So it is only discarded, and goes when the key has been looked at. */
function eraseDead(
  store: Store,
  { _id, ordered, endedBy }: JobDocument,
  stamp: string,
): Promise<JobDocument | null> {
  const filter = { _id, endedBy, shelf: { $in: SHELVES.dead } };
  if (!ordered) return store.jobs.findOneAndDelete(filter, { projection: MARKED });
  const discard = [{ $set: { discard: true, mayPass: stamp } }, { $unset: ['shelf', ...IN_LINE] }];
  return store.jobs.findOneAndUpdate(filter, discard, { projection: MARKED, returnDocument: 'after' });
}
