import { randomUUID } from 'node:crypto';
import type { ClientSession, MongoBulkWriteError } from 'mongodb';
import type { Duplicate } from '../driver.js';
import type { NewJob } from '../stored-job.js';
import { type JobDocument, toDocument } from './document.js';
import { releaseParents } from './parents.js';
import { isDuplicateKey, type Store, UNJOURNALED, UnfinishedError } from './store.js';
import { Tally } from './tallies.js';

interface Entry {
  readonly index: number;
  readonly job: JobDocument;
  readonly rerun?: true;
}

/**
 * Without a transaction, only one document is written atomically. So a call with several jobs first stores
 * them here, in parts. Storing the last part commits the call: if its process then dies, another finishes it.
 */
export interface IntakeDocument {
  _id: string;
  call: string;
  last: boolean;
  touchedAt: Date;
  entries: Entry[];
}

const PART_JOBS = 2000;
const PART_CHARACTERS = 2 ** 20;
const ABANDONED_AFTER = 15_000;
const UNCOMMITTED_FOR = 60 * 60_000;

/** A call that is made again takes over its earlier parts, which would otherwise add its jobs a second time. */
const calls = new WeakMap<readonly NewJob[], string>();

export async function add(
  store: Store,
  jobs: readonly NewJob[],
  session?: ClientSession,
): Promise<Duplicate[]> {
  if (jobs.length === 0) return [];
  const { first, now } = await store.reserve(jobs.length);
  const entries = jobs.map(
    (job, index): Entry => ({
      index,
      job: toDocument(job, first + index, now),
      rerun: job.rerun || undefined,
    }),
  );
  // A parent that was stored before its children would look as if they had all finished.
  entries.sort((a, b) => Number(a.job.state === 'blocked') - Number(b.job.state === 'blocked'));
  const call = calls.get(jobs) ?? randomUUID();
  calls.set(jobs, call);
  const parts = split(entries, call, now);
  const duplicates: Duplicate[] = [];
  if (session?.inTransaction() || jobs.length === 1) {
    for (const part of parts) duplicates.push(...(await insert(store, part.entries, session)));
  } else {
    await store.intake.bulkWrite(
      parts.map((part) => ({ replaceOne: { filter: { _id: part._id }, replacement: part, upsert: true } })),
      UNJOURNALED,
    );
    try {
      for (const part of parts) duplicates.push(...(await takeIn(store, part)));
    } catch (error) {
      throw new UnfinishedError((error as Error).message);
    }
  }
  const parents = jobs.filter((job) => job.state === 'blocked').map((job) => job.id);
  if (parents.length > 0 && !session) await releaseParents(store, parents);
  return duplicates.sort((a, b) => a.index - b.index);
}

/** Finishes a call whose process died, and drops the parts of those that never committed. */
export async function recoverIntake(store: Store, now: number): Promise<void> {
  const idleFor = (time: number) => ({ touchedAt: { $lt: new Date(now - time) } });
  if (!(await store.intake.findOne(idleFor(ABANDONED_AFTER), { projection: { _id: 1 } }))) return;
  const committed = await store.intake.findOneAndUpdate(
    { last: true, ...idleFor(ABANDONED_AFTER) },
    { $currentDate: { touchedAt: true } },
    { projection: { call: 1 } },
  );
  if (committed) {
    const parts = store.intake.find({ call: committed.call }, { sort: { _id: 1 } });
    for await (const part of parts) await takeIn(store, part);
  } else {
    const alive = await store.intake.distinct('call', { last: true });
    await store.intake.deleteMany({ call: { $nin: alive }, ...idleFor(UNCOMMITTED_FOR) });
  }
}

function split(entries: Entry[], call: string, now: number): IntakeDocument[] {
  const lists: Entry[][] = [];
  let characters = 0;
  for (const entry of entries) {
    const size = (entry.job.data?.length ?? 0) + (entry.job.options?.length ?? 0);
    const list = lists.at(-1);
    characters += size;
    if (list && list.length < PART_JOBS && characters <= PART_CHARACTERS) {
      list.push(entry);
    } else {
      lists.push([entry]);
      characters = size;
    }
  }
  return lists.map((list, at) => {
    const last = at === lists.length - 1;
    const _id = last ? `${call}:last` : `${call}:${String(at).padStart(8, '0')}`;
    return { _id, call, last, touchedAt: new Date(now), entries: list };
  });
}

async function takeIn(store: Store, { _id, call, last, entries }: IntakeDocument): Promise<Duplicate[]> {
  const duplicates = await insert(store, entries);
  await store.intake.deleteOne({ _id });
  if (!last) {
    await store.intake.updateOne({ _id: `${call}:last` }, { $currentDate: { touchedAt: true } }, UNJOURNALED);
  }
  return duplicates;
}

const keyOf = ({ name, heldKey }: JobDocument): string => `${name}\0${heldKey}`;

/** Duplicates are looked for first, since a duplicate key error would abort the caller's transaction. */
async function insert(store: Store, entries: Entry[], session?: ClientSession): Promise<Duplicate[]> {
  const keys = entries.flatMap(({ job }) => job.heldKey ?? []);
  const stored = await store.jobs
    .find(
      {
        $or: [{ _id: { $in: entries.map(({ job }) => job._id) } }, { heldKey: { $in: keys, $exists: true } }],
      },
      { projection: { name: 1, heldKey: 1 }, session },
    )
    .toArray();
  const ids = new Set(stored.map((job) => job._id));
  const holders = new Map(stored.filter((job) => job.heldKey).map((job) => [keyOf(job), job._id]));

  const fresh: Entry[] = [];
  const taken: [Entry, holder: string][] = [];
  for (const entry of entries) {
    const { job } = entry;
    const holder = ids.has(job._id) ? job._id : job.heldKey && holders.get(keyOf(job));
    if (holder) {
      taken.push([entry, holder]);
      continue;
    }
    fresh.push(entry);
    ids.add(job._id);
    if (job.heldKey) holders.set(keyOf(job), job._id);
  }

  // What another process got to first is decided afresh, and with it all that was taken for its duplicate.
  const again = await insertFresh(store, fresh, session);
  const unstored = new Set(again.map(({ job }) => job._id));
  const duplicates: Duplicate[] = [];
  for (const [entry, id] of taken) {
    const reruns = entry.rerun && id !== entry.job._id;
    if (unstored.has(id) || (reruns && !(await giveData(store, id, entry.job, session)))) again.push(entry);
    else duplicates.push({ index: entry.index, id });
  }
  if (duplicates.length > 0 && !session) await store.sync();
  return again.length > 0 ? duplicates.concat(await insert(store, again, session)) : duplicates;
}

/** Resolves to the entries whose id or key was taken meanwhile. */
async function insertFresh(store: Store, entries: Entry[], session?: ClientSession): Promise<Entry[]> {
  if (entries.length === 0) return [];
  const refused = new Set<number>();
  const tally = new Tally();
  const documents = entries.map(({ job }) => ({ ...job, addedBy: tally.stamp }));
  if (!session) {
    const positions = documents.map((job) => job.position);
    const queues = documents.map((job) => job.queue);
    await tally.announce(store, queues, [Math.min(...positions), Math.max(...positions)]);
  }
  await store.jobs.insertMany(documents, { ordered: false, session }).catch((error: MongoBulkWriteError) => {
    const errors = [error.writeErrors ?? []].flat();
    const onlyDuplicates =
      errors.length > 0 && errors.every(isDuplicateKey) && !error.result.getWriteConcernError();
    if (session || !onlyDuplicates) throw error;
    for (const { index } of errors) refused.add(index);
  });
  for (const [at, { queue, state }] of documents.entries()) {
    if (refused.has(at)) continue;
    tally.add(queue, state, 1);
    tally.add(queue, 'added', 1);
  }
  await tally.save(store, session);
  return entries.filter((_, at) => refused.has(at));
}

/** Resolves to `false` if the holder has finished meanwhile. */
async function giveData(store: Store, holder: string, { data = '' }: JobDocument, session?: ClientSession) {
  const ifLeased = (leased: unknown, otherwise: unknown) => ({ $cond: ['$token', leased, otherwise] });
  const newer = { $literal: data };
  const { matchedCount } = await store.jobs.updateOne(
    { _id: holder, heldKey: { $exists: true } },
    [{ $set: { data: ifLeased('$data', newer), nextData: ifLeased(newer, '$$REMOVE') } }],
    { session },
  );
  return matchedCount > 0;
}
