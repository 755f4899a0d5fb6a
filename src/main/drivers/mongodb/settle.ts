import type { AnyBulkWriteOperation, Document } from 'mongodb';
import { asText } from '../../../shared/codec/decode.js';
import type { Park, Refusal, Settlement } from '../driver.js';
import { isFinal, yieldsToRerun } from '../stored-job.js';
import { parkId } from './candidates.js';
import { leasesOf } from './claim.js';
import { dateOf, IN_LINE, type JobDocument, REQUEUE, readyAt, shelfOf } from './document.js';
import { journalsAmong, noteLeftovers } from './leftovers.js';
import { passKeys } from './order.js';
import { releaseAll } from './parents.js';
import type { Store } from './store.js';
import { Tally } from './tallies.js';
import { leaveTrace } from './traces.js';
import { dueIfMet, wake } from './wake.js';

type Write = AnyBulkWriteOperation<JobDocument>;

const NO_NEXT_DATA = { nextData: { $exists: false } };

/** A job that has a parent or an order key is deleted later, since it has to carry its marks until then. */
const deletesNow = (each: Settlement): boolean =>
  isFinal(each.state) && yieldsToRerun(each.state) && each.discard && !each.job.parent && !each.job.ordered;

const freesOrderKey = ({ job, state, discard }: Settlement): boolean =>
  job.ordered !== '' && isFinal(state) && (state !== 'dead' || !job.hold || discard);

export async function settle(store: Store, settlements: readonly Settlement[], parks: readonly Park[]) {
  const needsClock = parks.length > 0 || settlements.some(({ state }) => !isFinal(state));
  const now = needsClock ? await store.now() : 0;
  // Parks come first, or a job that was handed back because of one could be claimed again at once.
  if (parks.length > 0) await park(store, parks, now);

  // A bulk write says how many filters matched but not which, so the leases are read before it.
  const refusals: Refusal[] = [];
  const leases = await leasesFor(store, settlements);
  let held = stillHeld(leases, settlements, refusals, false);
  if (held.length === 0) return refusals;
  const discarded = held.flatMap(({ job, discard }) => (discard && leases.get(job.id)) || []);
  await leaveTrace(store, discarded);
  await noteLeftovers(store, journalsAmong(discarded));
  const tally = new Tally();
  await tally.announce(
    store,
    held.flatMap(({ job, state, discard }) => (isFinal(state) && !discard ? job.queue : [])),
  );
  const { matchedCount, deletedCount } = await store.jobs.bulkWrite(writes(held, now, tally.stamp), {
    ordered: false,
  });
  if (matchedCount + deletedCount < held.length) {
    held = stillHeld(await leasesFor(store, held), held, refusals, true);
  }

  for (const { job, state, discard } of held) {
    const isEarly = state === 'waiting' && Number(leases.get(job.id)?.dueAt) > now;
    tally.move(job.queue, 'claimed', isEarly ? 'delayed' : state);
    if (state === 'dead' && discard) tally.add(job.queue, 'dead', -1);
  }
  await tally.save(store);
  await wake(
    store,
    now,
    held.flatMap(({ job, state }) => (state === 'delayed' ? job.id : [])),
  );
  await passKeys(
    store,
    held
      .filter(freesOrderKey)
      .map(({ job: { id, queue, ordered } }) => ({ _id: id, queue, ordered, mayPass: tally.stamp })),
  );
  const marks = new Set(held.flatMap((each) => markOf(each) ?? []));
  const children = held.flatMap(({ job: { id, parent }, state }) =>
    parent && isFinal(state) ? { _id: id, parent } : [],
  );
  await releaseAll(store, [...marks], children);
  return refusals;
}

type Leases = Awaited<ReturnType<typeof leasesOf>>;

const leasesFor = (store: Store, all: readonly Settlement[]): Promise<Leases> =>
  leasesOf(
    store,
    all.map((each) => each.job),
  );

/** Adds to `refusals`, and returns the other settlements. */
function stillHeld(leases: Leases, all: readonly Settlement[], refusals: Refusal[], written: boolean) {
  return all.filter((each) => {
    const { id, token } = each.job;
    const lease = leases.get(id);
    if (written && (lease ? lease.settledBy === token : each.discard)) return true;
    if (lease?.token !== token) refusals.push({ id, reason: 'lost' });
    else if (lease.hasNextData && yieldsToRerun(each.state)) refusals.push({ id, reason: 'rerun' });
    else return true;
    return false;
  });
}

function markOf(settlement: Settlement): string | undefined {
  const { job, state, discard } = settlement;
  if (!isFinal(state) || deletesNow(settlement)) return undefined;
  return job.parent || (discard && !job.ordered ? job.id : undefined);
}

function writes(settlements: Settlement[], now: number, stamp: string): Write[] {
  const deletions = new Map<string, string[]>();
  const list: Write[] = [];
  for (const settlement of settlements) {
    const { id, token } = settlement.job;
    if (deletesNow(settlement)) {
      if (!deletions.get(token)?.push(id)) deletions.set(token, [id]);
      continue;
    }
    const filter = { _id: id, token, ...(yieldsToRerun(settlement.state) && NO_NEXT_DATA) };
    list.push({ updateOne: { filter, update: update(settlement, now, stamp), hint: '_id_' } });
  }
  for (const [token, ids] of deletions) {
    list.push({ deleteMany: { filter: { _id: { $in: ids }, token, ...NO_NEXT_DATA }, hint: '_id_' } });
  }
  return list;
}

function update(settlement: Settlement, now: number, stamp: string) {
  const { job, state, trail } = settlement;
  const result = asText(settlement.result);
  const fields = {
    state,
    group: settlement.group,
    attempts: settlement.attempts,
    startedAt: dateOf(settlement.startedAt),
    finishedAt: dateOf(settlement.finishedAt),
    result: result || undefined,
    error: settlement.error || undefined,
    trail: trail || undefined,
    settledBy: job.token,
  };
  const absent = Object.entries(fields).flatMap(([field, value]) => (value === undefined ? field : []));
  if (settlement.started) absent.push('expiresAt');
  if (!isFinal(state)) {
    const dueAt = { $max: ['$dueAt', new Date(now + Math.ceil(settlement.delay))] };
    // In a pipeline, text that starts with "$" would be read as a field.
    const steps = [
      { $replaceWith: { $mergeObjects: ['$$ROOT', { $literal: fields }] } },
      { $set: { ...REQUEUE, ...(state === 'waiting' ? readyAt(new Date(now)) : { dueAt, wakeAt: dueAt }) } },
      ...(state === 'delayed' ? suspension(settlement, now) : []),
    ];
    return absent.length > 0 ? [...steps, { $unset: absent }] : steps;
  }
  const texts = [asText(job.data), result, settlement.error, trail];
  const size = texts.reduce((bytes, text) => bytes + Buffer.byteLength(text), 0);
  const unset = [...absent, 'token', 'leaseEnds', 'nextData', 'heldKey', 'was'];
  const frees = freesOrderKey(settlement);
  if (frees) unset.push(...IN_LINE);
  return {
    $set: {
      ...fields,
      endedBy: stamp,
      mayRelease: markOf(settlement),
      mayPass: frees ? stamp : undefined,
      ...(settlement.discard ? { discard: true as const } : { shelf: shelfOf(state, job), size }),
    },
    $unset: Object.fromEntries(unset.map((field) => [field, true as const])),
  };
}

function suspension({ wake }: Settlement, now: number): Document[] {
  if (!wake) return [{ $unset: 'journal.wake' }];
  const { events, children } = wake;
  return [{ $set: { 'journal.wake': { $literal: { events, children } } } }, dueIfMet(now)];
}

async function park(store: Store, parks: readonly Park[], now: number): Promise<void> {
  await store.parks.bulkWrite(
    parks.map(({ queue, group, duration }) => ({
      updateOne: {
        filter: { _id: parkId(queue, group) },
        update: { $set: { until: new Date(duration > 0 ? now + Math.ceil(duration) : 0) } },
        upsert: true,
      },
    })),
  );
}
