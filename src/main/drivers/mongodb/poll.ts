import type { Outlook } from '../driver.js';
import { asTime } from '../reap-by.js';
import { audit } from './audit.js';
import { candidates } from './backlog.js';
import { changeJob, oneByOne } from './change.js';
import { PENDING, REQUEUE, readyAt } from './document.js';
import { recoverIntake } from './intake.js';
import { passMarkedKeys, sweepKeys } from './order.js';
import { releaseParents } from './parents.js';
import type { Store } from './store.js';
import { Tally } from './tallies.js';
import { wake } from './wake.js';

const STEP = 2000;
const MOST_EXPIRED = 1000;

export async function poll(store: Store, reapBy?: number): Promise<Outlook> {
  const [now] = await Promise.all([store.now(), store.verify()]);
  const behind = await Promise.all([
    wake(store, now),
    takeBackLeases(store, Math.min(asTime(reapBy), now), now),
    recoverIntake(store, now).then(() => releaseParents(store)),
    passMarkedKeys(store),
    sweepKeys(store),
    audit(store, now),
  ]);
  const [ready, job, park, { expired, nextExpiry }] = await Promise.all([
    readyQueues(store, now),
    store.jobs.findOne(
      { wakeAt: { $exists: true } },
      { sort: { wakeAt: 1 }, projection: { wakeAt: 1 }, hint: 'due' },
    ),
    store.parks.findOne({ until: { $gt: new Date(now) } }, { sort: { until: 1 } }),
    findExpired(store, now),
  ]);
  const next = Math.min(Number(job?.wakeAt ?? Infinity), Number(park?.until ?? Infinity), nextExpiry);
  return { ready, expired, dueIn: behind.includes(true) ? 0 : Math.max(next - now, 0) };
}

async function findExpired(store: Store, now: number): Promise<{ expired: string[]; nextExpiry: number }> {
  const first = (expiresAt: object, limit: number) =>
    store.jobs
      .find(
        { state: { $in: PENDING }, expiresAt },
        { sort: { expiresAt: 1 }, projection: { expiresAt: 1 }, hint: 'expiry', limit, batchSize: limit },
      )
      .toArray();
  const [past, [next]] = await Promise.all([
    first({ $lte: new Date(now) }, MOST_EXPIRED),
    first({ $gt: new Date(now) }, 1),
  ]);
  return { expired: past.map((job) => job._id), nextExpiry: Number(next?.expiresAt ?? Infinity) };
}

/** Resolves to whether there may be more. */
async function takeBackLeases(store: Store, reapBy: number, now: number): Promise<boolean> {
  const ended = { leaseEnds: { $lte: new Date(reapBy) } };
  const jobs = await store.jobs
    .find(ended, { projection: { dueAt: 1 }, hint: 'leases', limit: STEP })
    .toArray();
  if (jobs.length === 0) return false;
  const lost = { $add: [{ $ifNull: ['$lost', 0] }, 1] };
  const steps = [{ $set: { ...REQUEUE, ...readyAt(new Date(now)), startedAt: '$$REMOVE', lost } }];
  // Those that a debounce has put off change the tallies.
  const tally = new Tally();
  const putOff = jobs.filter((job) => Number(job.dueAt) > now);
  await oneByOne(putOff, ({ _id }) => changeJob(store, tally, { _id, ...ended }, steps));
  await tally.save(store);
  await store.jobs.updateMany({ _id: { $in: jobs.map((job) => job._id) }, ...ended }, steps, {
    hint: '_id_',
  });
  return jobs.length === STEP;
}

async function readyQueues(store: Store, now: number): Promise<Outlook['ready']> {
  const ready = await Promise.all(
    (await store.distinct(store.jobs, 'queue')).map(async (queue) => {
      const names = await store.namesIn(queue, ['waiting']);
      const best = await candidates(store, { queue, names, count: 1, now, caps: new Map(), held: new Map() });
      return best.map(({ priority }) => ({ queue, priority }));
    }),
  );
  return ready.flat();
}
