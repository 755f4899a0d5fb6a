// An event is stored under its key, without a number. It is committed by being listed in the head as one of the
// `newest`, if the head is still the one that was read. The next post copies their numbers over before it replaces them.

import type { Post, Posted } from '../journal.js';
import { isFinal } from '../stored-job.js';
import { oneByOne } from './change.js';
import { UNFINISHED } from './document.js';
import { eventId, journalOf, newestEvents, type Owner, ownersOf } from './journal.js';
import { noteLeftovers } from './leftovers.js';
import { groupBy, refusedIn, type Store } from './store.js';
import { dueIfMet, wake } from './wake.js';

/** The new events of one job. */
interface Batch {
  readonly owner: Owner;
  readonly fresh: Post[];
}

export async function post(store: Store, posts: readonly Post[], most: number): Promise<Posted[]> {
  const byJob = groupBy(posts, ({ id }) => id);
  const answers = new Map<string, Posted[]>();
  for (let left = [...byJob.keys()]; left.length > 0; ) {
    const [now, owners] = await Promise.all([store.now(), ownersOf(store, left)]);
    const stored = await committedAmong(store, [...owners.values()], byJob);
    const batches: Batch[] = [];
    for (const owner of owners.values()) {
      const { fresh, decided } = decide(owner, byJob.get(owner._id) ?? [], stored, most);
      answers.set(owner._id, decided);
      if (fresh.length > 0) batches.push({ owner, fresh });
    }
    // Whoever committed an event that is repeated here may still be waiting for it to be durable.
    const hasRepeats = [...answers.values()].some((decided) => decided.includes('posted'));
    if (batches.length === 0 && hasRepeats) await store.sync();
    if (batches.length === 0) break;

    await Promise.all([insertEvents(store, batches), numberNewest(store, batches)]);
    const refused = await oneByOne(batches, async (batch) =>
      (await commit(store, batch, now)) ? null : batch.owner,
    );
    await noteLeftovers(store, refused.map(journalOf));
    await wake(
      store,
      now,
      batches.map(({ owner }) => owner._id),
    );
    left = refused.map((owner) => owner._id);
    for (const id of left) answers.delete(id);
  }
  return posts.map(({ id }) => answers.get(id)?.shift() ?? 'unknown');
}

/** The ids of those of the posts that are events already. The heads have to be read first. */
async function committedAmong(store: Store, owners: readonly Owner[], byJob: Map<string, Post[]>) {
  const idsOf = (owner: Owner, events: readonly { key: string }[] = []) =>
    events.map(({ key }) => eventId(journalOf(owner), key));
  const ids = owners.flatMap((owner) => (owner.journal?.events ? idsOf(owner, byJob.get(owner._id)) : []));
  const numbered =
    ids.length > 0 ? await store.distinct(store.texts, '_id', { _id: { $in: ids }, number: { $gt: 0 } }) : [];
  return new Set([...numbered, ...owners.flatMap((owner) => idsOf(owner, owner.journal?.newest))]);
}

function decide(owner: Owner, posts: readonly Post[], stored: ReadonlySet<string>, most: number) {
  const { events = 0, taken = 0 } = owner.journal ?? {};
  const fresh = new Map<string, Post>();
  const decided = posts.map((each): Posted => {
    if (fresh.has(each.key) || stored.has(eventId(journalOf(owner), each.key))) return 'posted';
    if (isFinal(owner.state)) return 'finished';
    if (events + fresh.size - taken >= most) return 'full';
    fresh.set(each.key, each);
    return 'posted';
  });
  return { fresh: [...fresh.values()], decided };
}

/** One that an earlier try has stored stays as it is. */
async function insertEvents(store: Store, batches: readonly Batch[]): Promise<void> {
  const documents = batches.flatMap(({ owner, fresh }) => {
    const journal = journalOf(owner);
    const fields = { journal, kind: 'event', number: 0, revision: 0, writer: '' } as const;
    return fresh.map(({ key, text }) => ({
      _id: eventId(journal, key),
      ...fields,
      size: Buffer.byteLength(text),
      text,
    }));
  });
  await store.texts.insertMany(documents, { ordered: false }).catch(refusedIn);
}

async function numberNewest(store: Store, batches: readonly Batch[]): Promise<void> {
  const writes = batches.flatMap(({ owner }) =>
    newestEvents(owner.journal ?? {}).map(({ key, number }) => ({
      updateOne: { filter: { _id: eventId(journalOf(owner), key) }, update: { $set: { number } } },
    })),
  );
  if (writes.length > 0) await store.texts.bulkWrite(writes, { ordered: false });
}

async function commit(store: Store, { owner, fresh }: Batch, now: number): Promise<boolean> {
  const { _id, origin, position, journal: { events = 0 } = {} } = owner;
  const newest = fresh.map(({ key, text }) => ({ key, size: Buffer.byteLength(text) }));
  const { matchedCount } = await store.jobs.updateOne(
    { _id, origin, position, state: { $in: UNFINISHED }, 'journal.events': events || { $exists: false } },
    [
      { $set: { 'journal.events': events + fresh.length, 'journal.newest': { $literal: newest } } },
      dueIfMet(now),
    ],
    { hint: '_id_' },
  );
  return matchedCount > 0;
}
