// A journal's texts are documents of their own, and its *head* is a field of the job's document. Texts are stored
// first and mean nothing until one write to the head commits them. So that write can be fenced, and can wake the job.

import type { JobDocument, JournalHead } from './document.js';
import type { Store } from './store.js';

/** The fields that tell whether a job has a journal, and its name. */
export const JOURNALED = { origin: 1, position: 1, 'journal.ended': 1 };

export type Journaled = Pick<JobDocument, '_id' | 'origin' | 'position' | 'journal'>;

/** The name that its texts are stored under. A later job with the same id has another. */
export const journalOf = ({ _id, origin, position }: Journaled): string => `${origin ?? position}:${_id}`;

export const jobIdOf = (journal: string): string => journal.slice(journal.indexOf(':') + 1);

export const eventId = (journal: string, key: string): string => JSON.stringify([journal, key]);

/** The events of the last commit, whose own documents may have no number yet. */
export const newestEvents = ({ events = 0, newest = [] }: JournalHead) =>
  newest.map((event, at) => ({ ...event, number: events - newest.length + at + 1 }));

export type Owner = Journaled & Pick<JobDocument, 'state' | 'token'>;

/** By id: these jobs with their heads. One that is discarded counts as gone. */
export async function ownersOf(store: Store, ids: readonly string[]): Promise<Map<string, Owner>> {
  if (ids.length === 0) return new Map();
  const found = await store.jobs
    .find({ _id: { $in: ids }, discard: { $exists: false } }, { batchSize: ids.length + 1, hint: '_id_' })
    .project<Owner>({ origin: 1, position: 1, journal: 1, state: 1, token: 1 })
    .toArray();
  return new Map(found.map((job) => [job._id, job]));
}
