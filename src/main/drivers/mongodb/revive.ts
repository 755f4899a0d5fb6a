import type { AnyBulkWriteOperation } from 'mongodb';
import type { StoredState } from '../stored-job.js';
import { type JobDocument, orderKeyOf, SHELVES } from './document.js';
import { passKeys } from './order.js';
import { releaseAll } from './parents.js';
import { refusedIn, type Store } from './store.js';
import { newStamp, Tally } from './tallies.js';

type Write = AnyBulkWriteOperation<JobDocument>;

const CLEARED = ['attempts', 'lost', 'startedAt', 'finishedAt', 'expiresAt', 'error', 'shelf', 'size'];
const DEAD = { shelf: { $in: SHELVES.dead } };

export async function revive(store: Store, ids: readonly string[]): Promise<string[]> {
  const projection = { queue: 1, ordered: 1, place: 1, position: 1, dueAt: 1, mayRelease: 1, endedBy: 1 };
  const [now, dead] = await Promise.all([
    store.now(),
    store.jobs.find({ _id: { $in: ids }, ...DEAD }, { projection, hint: '_id_' }).toArray(),
  ]);
  // A job has one mark, so its parent has to count this end before there can be another.
  const marks = dead.flatMap((job) => job.mayRelease ?? []);
  await releaseAll(store, marks);
  const stamp = newStamp();
  const stateOf = ({ ordered, place, dueAt }: JobDocument): StoredState => {
    if (ordered && place === undefined) return 'blocked';
    return Number(dueAt) > now ? 'delayed' : 'waiting';
  };
  dead.sort((a, b) => a.position - b.position);
  // Jobs join the line for an order key from the first on, since a poll may pass the key on at any moment.
  const inOrder = dead.some((job) => stateOf(job) === 'blocked');
  const writes = dead.map((job) => writeFor(job, stateOf(job), stamp));
  const { refused, matched } = await writeAll(store, writes, inOrder);

  let revived = dead.filter((_, at) => !refused.has(at));
  if (matched < revived.length) {
    const own = new Set(await store.distinct(store.jobs, '_id', { _id: { $in: ids }, revivedBy: stamp }));
    revived = revived.filter((job) => own.has(job._id));
  }
  const tally = new Tally();
  for (const job of revived) tally.move(job.queue, 'dead', stateOf(job));
  await tally.save(store);
  await passKeys(
    store,
    revived.flatMap((job) => (stateOf(job) === 'blocked' ? { ...job, mayPass: stamp } : [])),
  );
  return revived.map((job) => job._id);
}

function writeFor(job: JobDocument, state: StoredState, stamp: string): Write {
  const inLine = state === 'blocked' && {
    orderKey: { $literal: orderKeyOf(job) },
    place: { position: '$position', id: '$_id' },
    mayPass: stamp,
  };
  const wakeAt = state === 'delayed' ? '$dueAt' : undefined;
  const update = [
    { $set: { state, wakeAt, heldKey: '$key', revivedBy: stamp, ...inLine } },
    { $unset: CLEARED },
  ];
  return { updateOne: { filter: { _id: job._id, endedBy: job.endedBy, ...DEAD }, update } };
}

/** `refused` are the indexes of the jobs whose key another one holds. */
async function writeAll(store: Store, writes: Write[], ordered: boolean) {
  const refused = new Set<number>();
  let matched = 0;
  for (let from = 0; from < writes.length; ) {
    const result = await store.jobs.bulkWrite(writes.slice(from), { ordered }).catch(refusedIn);
    const indexes = result.getWriteErrors().map(({ index }) => from + index);
    for (const index of indexes) refused.add(index);
    matched += result.matchedCount;
    from = ((ordered ? indexes[0] : undefined) ?? writes.length) + 1;
  }
  return { refused, matched };
}
