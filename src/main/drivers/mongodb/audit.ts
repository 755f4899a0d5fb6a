import { ACTIVE, census, STANDING } from './count.js';
import type { Amounts, TallyDocument } from './side-documents.js';
import { type Store, UNJOURNALED } from './store.js';
import { incrementsOf, Tally } from './tallies.js';

const RECOUNT_EVERY = 5 * 60_000;

/** Delayed jobs may sleep in their millions, and a recount reads each. So it comes an hour apart for each million. */
const PAUSE_PER_DELAYED = 3.6;

/** Longer than a call waits for its answer, and shorter than a finished job is kept. */
const ABANDONED_AFTER = 30_000;

const LOOSE = { revision: { $exists: false } };

/** Keeps the tallies true and few. */
export async function audit(store: Store, now: number): Promise<void> {
  for (const queue of await store.distinct(store.tallies, 'queue', LOOSE)) await fold(store, queue);
  for (const tally of await store.tallies.find({ pending: { $exists: true, $ne: {} } }).toArray()) {
    await makeUp(store, tally, now);
  }
  await recount(store, now);
}

/** One write adds loose tallies and names them, and the next fold deletes them. So a crash loses none. */
async function fold(store: Store, queue: string): Promise<void> {
  const own = await store.tallies.findOneAndUpdate(
    { _id: queue },
    { $setOnInsert: { queue, amounts: {}, revision: 0 } },
    { upsert: true, ...UNJOURNALED },
  );
  const folded = own?.folded;
  if (folded) await store.tallies.deleteMany({ _id: { $in: folded } }, UNJOURNALED);
  const loose = await store.tallies.find({ queue, ...LOOSE }, { limit: 1000 }).toArray();
  if (loose.length === 0) return;
  await store.tallies.updateOne(
    { _id: queue, folded: folded ?? { $exists: false } },
    {
      $inc: incrementsOf(loose.map(({ amounts }) => amounts)),
      $set: { folded: loose.map(({ _id }) => _id) },
    },
    UNJOURNALED,
  );
}

/** Adds to the running totals what calls that were cut off have done, going by the jobs with their stamp. */
async function makeUp(store: Store, { queue, pending = {} }: TallyDocument, now: number): Promise<void> {
  const stamped = (filter: object) => store.jobs.countDocuments({ queue, ...filter }, { hint: 'states' });
  for (const [stamp, { since, adds }] of Object.entries(pending)) {
    if (now - Number(since) < ABANDONED_AFTER) continue;
    const tally = new Tally(stamp, [queue]);
    if (adds) {
      tally.add(
        queue,
        'added',
        await stamped({ position: { $gte: adds[0], $lte: adds[1] }, addedBy: stamp }),
      );
    } else {
      for (const state of ['completed', 'failed', 'cancelled', 'dead'] as const) {
        tally.add(queue, state === 'dead' ? 'died' : state, await stamped({ state, endedBy: stamp }));
      }
      const overdue = { expiresAt: { $exists: true }, $expr: { $lte: ['$expiresAt', '$finishedAt'] } };
      // Only `cancel` counts them, and a job that was settled has no `was`.
      const cancelled = { state: 'cancelled', endedBy: stamp, was: { $exists: true } };
      tally.add(queue, 'expired', await stamped({ ...cancelled, ...overdue }));
    }
    await tally.save(store);
  }
}

/** Now and then counts a queue's unfinished and dead jobs afresh. It holds if the queue was still meanwhile. */
async function recount(store: Store, now: number): Promise<void> {
  const pause = { $max: [RECOUNT_EVERY, { $multiply: ['$amounts.delayed', PAUSE_PER_DELAYED] }] };
  const overdue = {
    revision: { $exists: true },
    $expr: { $lte: ['$auditedAt', { $subtract: [new Date(now), pause] }] },
  };
  const tally = await store.tallies.findOneAndUpdate(
    overdue,
    { $set: { auditedAt: new Date(now) } },
    UNJOURNALED,
  );
  // The first audit of a queue only notes the time.
  if (!tally?.auditedAt) return;
  const found = await census(store, tally.queue, [...ACTIVE, ...STANDING]);
  if ((await store.tallies.countDocuments({ queue: tally.queue })) > 1) return;
  const amounts: Amounts = { ...tally.amounts };
  for (const state of ['retrying', ...STANDING] as const) amounts[state] = found[state] ?? 0;
  amounts.waiting = (found.waiting ?? 0) + (found.claimed ?? 0) + (found.running ?? 0);
  await store.tallies.updateOne(
    { _id: tally._id, revision: tally.revision },
    { $set: { amounts } },
    UNJOURNALED,
  );
}
