// Each write is a *revision* of the head, and commits only if the token holds and the head is still the one before.
// Its entries are stored with that revision and a `writer`. They count if the head names their writer and has reached
// their revision. Before another writer takes over the head, it confirms those by clearing their `writer`.
//
// Every command here is bounded by a revision, so it does no harm however late it arrives.

import type { AnyBulkWriteOperation } from 'mongodb';
import type { JournalWrite } from '../journal.js';
import type { StoredJob } from '../stored-job.js';
import type { JobDocument, Written } from './document.js';
import { journalOf, ownersOf } from './journal.js';
import { noteLeftovers } from './leftovers.js';
import type { TextDocument } from './side-documents.js';
import type { Store } from './store.js';
import { newStamp } from './tallies.js';

interface Base {
  readonly journal: string;
  readonly written: Written | undefined;
}

interface Revision extends Base {
  readonly write: JournalWrite;
  readonly next: Written;
}

/**
 * What a claim's last write left, if it is known to be committed. Only then does the next go on as the same writer, since
 * it would else commit what a failed try had stored. That saves reading the head and confirming entries.
 */
const bases = new WeakMap<StoredJob, Base>();

/** Resolves to the ids whose token no longer holds. */
export async function write(store: Store, writes: readonly JournalWrite[]): Promise<string[]> {
  const lost: string[] = [];
  for (let left = writes; left.length > 0; ) {
    const stamp = newStamp();
    const revisions = await plan(store, left, stamp, lost);
    if (revisions.length === 0) break;
    // These wait to be durable. A new primary might take the commit without having them.
    await Promise.all([
      insertEntries(store, revisions, stamp),
      writeTexts(store, revisions.flatMap(confirmation)),
      writeTexts(store, revisions.flatMap(deletions)),
    ]);
    const { matchedCount } = await store.jobs.bulkWrite(revisions.map(commit), { ordered: false });
    const refused =
      matchedCount < revisions.length ? await refusedAmong(store, revisions) : new Set<Revision>();
    for (const each of revisions)
      if (!refused.has(each)) bases.set(each.write.job, { journal: each.journal, written: each.next });
    left = Array.from(refused, (each) => each.write);
  }
  return lost;
}

/** Adds to `lost`, and returns the revisions for the other writes. */
async function plan(store: Store, writes: readonly JournalWrite[], stamp: string, lost: string[]) {
  const revisions: Revision[] = [];
  const unknown: JournalWrite[] = [];
  for (const write of writes) {
    const base = bases.get(write.job);
    bases.delete(write.job);
    if (base?.written) revisions.push(revise(write, base, base.written.writer));
    else unknown.push(write);
  }
  const owners = await ownersOf(
    store,
    unknown.map(({ job }) => job.id),
  );
  for (const write of unknown) {
    const owner = owners.get(write.job.id);
    if (owner?.token !== write.job.token) lost.push(write.job.id);
    else revisions.push(revise(write, { journal: journalOf(owner), written: owner.journal?.written }, stamp));
  }
  return revisions;
}

function revise(write: JournalWrite, { journal, written }: Base, writer: string): Revision {
  const { entries, drop } = write;
  const revision = (written?.revision ?? 0) + 1;
  const next = {
    revision,
    writer,
    first: Math.min(written?.writer === writer ? written.first : Infinity, entries[0]?.number ?? Infinity),
    last: Math.max(written?.last ?? 0, entries.at(-1)?.number ?? 0),
    drop,
    droppedIn: drop.length > 0 ? revision : (written?.droppedIn ?? 0),
  };
  return { write, journal, written, next };
}

async function insertEntries(store: Store, revisions: readonly Revision[], stamp: string): Promise<void> {
  const documents = revisions.flatMap(({ write, journal, next: { revision, writer } }) =>
    write.entries.map(({ number, text }): TextDocument => {
      const _id = `${write.job.position}:${number}:${stamp}`;
      return { _id, journal, kind: 'entry', number, revision, writer, size: Buffer.byteLength(text), text };
    }),
  );
  if (documents.length > 0) await store.texts.insertMany(documents, { ordered: false });
}

type TextWrite = AnyBulkWriteOperation<TextDocument>;

async function writeTexts(store: Store, writes: TextWrite[]): Promise<void> {
  if (writes.length > 0) await store.texts.bulkWrite(writes, { ordered: false });
}

/** Where the entries of the writer that this revision replaces are, if there is one and it has any. */
function replacedBy({ journal, written, next }: Revision) {
  if (!written || written.writer === next.writer || written.first === Infinity) return undefined;
  const { first, revision, writer } = written;
  return { journal, kind: 'entry', number: { $gte: first }, revision: { $lte: revision }, writer } as const;
}

function confirmation(revision: Revision): TextWrite[] {
  const filter = replacedBy(revision);
  return filter ? [{ updateMany: { filter, update: { $set: { writer: '' } }, hint: 'texts' } }] : [];
}

/** Of what the revision before has dropped, and of what tries that failed have left. */
function deletions(revision: Revision): TextWrite[] {
  const { journal, written } = revision;
  const writes: TextWrite[] = [];
  if (written?.drop.length) {
    const dropped = { number: { $in: written.drop }, revision: { $lt: written.revision } };
    writes.push({ deleteMany: { filter: { journal, kind: 'entry', ...dropped }, hint: 'texts' } });
  }
  const replaced = replacedBy(revision);
  if (replaced) {
    const filter = { ...replaced, writer: { $nin: ['', replaced.writer] } };
    writes.push({ deleteMany: { filter, hint: 'texts' } });
  }
  return writes;
}

function commit({ write, written, next }: Revision): AnyBulkWriteOperation<JobDocument> {
  const { job, taken, resetsAttempts, resetsLost } = write;
  const before = { 'journal.written.revision': written?.revision ?? { $exists: false } };
  const resets = { ...(resetsAttempts && { attempts: 0 }), ...(resetsLost && { lost: 0 }) };
  const update = { $set: { 'journal.written': next, ...resets }, $max: { 'journal.taken': taken } };
  return { updateOne: { filter: { _id: job.id, token: job.token, ...before }, update, hint: '_id_' } };
}

/** A bulk write says how many filters matched but not which. */
async function refusedAmong(store: Store, revisions: readonly Revision[]): Promise<Set<Revision>> {
  const owners = await ownersOf(
    store,
    revisions.map(({ write }) => write.job.id),
  );
  const refused = revisions.filter(({ write, next }) => {
    const written = owners.get(write.job.id)?.journal?.written;
    return written?.writer !== next.writer || written.revision !== next.revision;
  });
  await noteLeftovers(
    store,
    refused.map(({ journal }) => journal),
  );
  return new Set(refused);
}
