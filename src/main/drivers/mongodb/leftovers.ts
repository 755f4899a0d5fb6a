// The texts of a journal cannot be deleted in one step with their job. Whoever may be about to leave some behind notes
// the journal, and a trim deletes them once the job is gone.

import { now as elapsed } from '../../../shared/clock.js';
import { JOURNALED, type Journaled, jobIdOf, journalOf } from './journal.js';
import { type Store, UNJOURNALED } from './store.js';

const STEP = 200;
/** Half of what a call may take. */
const MOST_TIME = 10_000;
/** A job that is still there this long after its note was not deleted after all. */
const NOTE_LIFE = 60 * 60_000;

/** The journaled deletion that follows also makes this write durable. */
export async function noteLeftovers(store: Store, journals: readonly string[]): Promise<void> {
  if (journals.length === 0) return;
  await store.leftovers.bulkWrite(
    journals.map((_id) => ({
      updateOne: { filter: { _id }, update: { $currentDate: { at: true } }, upsert: true },
    })),
    { ordered: false, ...UNJOURNALED },
  );
}

export const journalsAmong = (jobs: readonly Journaled[]): string[] =>
  jobs.flatMap((job) => (job.journal ? journalOf(job) : []));

export async function deleteLeftovers(store: Store, now: number): Promise<void> {
  const deadline = elapsed() + MOST_TIME;
  for (let after = ''; elapsed() < deadline; ) {
    const notes = await store.leftovers
      .find({ _id: { $gt: after } }, { sort: { _id: 1 }, limit: STEP, batchSize: STEP })
      .toArray();
    const gone = await deleteOrphans(
      store,
      notes.map((note) => note._id),
    );
    const done = [...gone, ...notes.flatMap(({ _id, at }) => (now - Number(at) > NOTE_LIFE ? _id : []))];
    if (done.length > 0) await store.leftovers.deleteMany({ _id: { $in: done } }, UNJOURNALED);
    after = notes[STEP - 1]?._id ?? '';
    if (!after) return sweep(store);
  }
}

/**
 * Looks at the next few journals, round and round. No note is left by a caller that dies with texts that it has not
 * committed, by a process of format 1 that deletes a job, or by a person who does.
 */
async function sweep(store: Store): Promise<void> {
  const pipeline = [
    { $match: { journal: { $gt: store.sweptJournal } } },
    { $sort: { journal: 1 } },
    { $group: { _id: '$journal' } },
    { $limit: STEP },
    { $sort: { _id: 1 } },
  ];
  const rows = await store.texts
    .aggregate<{ _id: string }>(pipeline, { hint: 'texts', batchSize: STEP + 1 })
    .toArray();
  store.sweptJournal = rows[STEP - 1]?._id ?? '';
  await deleteOrphans(
    store,
    rows.map((row) => row._id),
  );
}

/** Deletes those of the journals whose job is gone, and resolves to them. */
async function deleteOrphans(store: Store, journals: readonly string[]): Promise<string[]> {
  if (journals.length === 0) return [];
  const jobs = await store.jobs
    .find(
      { _id: { $in: journals.map(jobIdOf) }, discard: { $exists: false } },
      { projection: JOURNALED, hint: '_id_', batchSize: STEP + 1 },
    )
    .toArray();
  const owned = new Set(jobs.map(journalOf));
  const gone = journals.filter((journal) => !owned.has(journal));
  if (gone.length > 0) await store.texts.deleteMany({ journal: { $in: gone } }, { hint: 'texts' });
  return gone;
}
