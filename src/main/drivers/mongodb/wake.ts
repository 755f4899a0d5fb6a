// What a job waits for and the counts that meet it are all in the job's document. Each write to one of them also makes
// the job due if they are met, so no race or crash can lose a wake-up: a job that is due is found by any poll.

import type { Document } from 'mongodb';
import type { Store } from './store.js';
import { Tally } from './tallies.js';

const STEP = 2000;

const reaches = (count: string, wanted: string) => ({
  $gte: [{ $ifNull: [`$journal.${count}`, 0] }, { $ifNull: [`$journal.wake.${wanted}`, Infinity] }],
});

const IS_MET = { $or: [reaches('events', 'events'), reaches('ended', 'children')] };

/** The step that follows a change to a journal's counts or its `wake`. */
export function dueIfMet(now: number): Document {
  const wakes = { $and: [IS_MET, { $eq: ['$state', 'delayed'] }] };
  return {
    $set: {
      dueAt: { $cond: [wakes, new Date(now), '$dueAt'] },
      wakeAt: { $cond: [wakes, new Date(now), '$wakeAt'] },
      'journal.wake': { $cond: [IS_MET, '$$REMOVE', '$journal.wake'] },
    },
  };
}

const ifSuspended = (suspended: string, otherwise: string) => ({
  $cond: [{ $and: ['$journal.wake', { $eq: ['$state', 'delayed'] }] }, suspended, otherwise],
});

/** The steps that end the wake of a job that gets new data. If that wakes the job, a new burst begins. */
export const DROP_WAKE: Document[] = [
  {
    $set: {
      state: ifSuspended('waiting', '$state'),
      dueAt: ifSuspended('$$NOW', '$dueAt'),
      wakeAt: ifSuspended('$$REMOVE', '$wakeAt'),
      dueBy: ifSuspended('$$REMOVE', '$dueBy'),
    },
  },
  { $unset: 'journal.wake' },
];

/** Makes jobs that are due `waiting`: those among these, or else the first few of all. */
export async function wake(store: Store, now: number, among?: readonly string[]): Promise<void> {
  if (among?.length === 0) return;
  const due = { wakeAt: { $lte: new Date(now) } };
  const jobs = await store.jobs
    .find(
      { ...due, ...(among && { _id: { $in: among } }) },
      { projection: { queue: 1, state: 1 }, hint: among ? '_id_' : 'due', limit: among?.length ?? STEP },
    )
    .toArray();
  const tally = new Tally();
  for (const queue of new Set(jobs.map((job) => job.queue))) {
    for (const state of ['delayed', 'retrying'] as const) {
      const ids = jobs.filter((job) => job.queue === queue && job.state === state).map((job) => job._id);
      if (ids.length === 0) continue;
      const { modifiedCount } = await store.jobs.updateMany(
        { _id: { $in: ids }, state, ...due },
        { $set: { state: 'waiting' }, $unset: { wakeAt: true } },
        { hint: '_id_' },
      );
      tally.move(queue, state, 'waiting', modifiedCount);
    }
  }
  await tally.save(store);
}

/** Adds to `ended` of those of these parents that have a journal. */
export async function countEnded(store: Store, ends: ReadonlyMap<string, readonly unknown[]>): Promise<void> {
  if (ends.size === 0) return;
  const ids = await store.distinct(store.jobs, '_id', {
    _id: { $in: [...ends.keys()] },
    journal: { $exists: true },
  });
  if (ids.length === 0) return;
  const now = await store.now();
  await store.jobs.bulkWrite(
    ids.map((_id) => {
      const ended = { $add: [{ $ifNull: ['$journal.ended', 0] }, ends.get(_id)?.length] };
      const update = [{ $set: { 'journal.ended': ended } }, dueIfMet(now)];
      return { updateOne: { filter: { _id, journal: { $exists: true } }, update, hint: '_id_' } };
    }),
    { ordered: false },
  );
  await wake(store, now, ids);
}
