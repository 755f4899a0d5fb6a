// Duplicates that give their data to the holder of their key. Those of one holder have their effect in one write.

import type { ClientSession, Document } from 'mongodb';
import { changeJob } from './change.js';
import { type JobDocument, PUT_OFF } from './document.js';
import type { Store } from './store.js';
import type { Tally } from './tallies.js';
import { DROP_WAKE } from './wake.js';

const RERUNS_REMEMBERED = 32;

const originsOf = (duplicates: readonly JobDocument[]): number[] => duplicates.map((job) => job.origin ?? 0);

function lastExpiry(jobs: readonly Pick<JobDocument, 'expiresAt'>[]): Date | undefined {
  const time = jobs.reduce((last, { expiresAt }) => Math.max(last, Number(expiresAt ?? Infinity)), 0);
  return time < Infinity ? new Date(time) : undefined;
}

/** What the debounced ones among these ask for together, if there are any. */
function burstOf(duplicates: readonly JobDocument[]) {
  const debounced = duplicates.filter((job) => job.dueBy);
  const dueBy = debounced[0]?.dueBy;
  const dueAt = new Date(Math.max(...debounced.map((job) => Number(job.dueAt ?? 0))));
  return dueBy && { dueBy, dueAt, expiresAt: lastExpiry(debounced) };
}

/** A job that is not stored yet, as the duplicates that follow it in its call leave it. */
export function withReruns(job: JobDocument, duplicates: readonly JobDocument[]): JobDocument {
  if (duplicates.length === 0) return job;
  const rerun = { ...job, data: duplicates.at(-1)?.data, rerunBy: originsOf(duplicates) };
  const burst = burstOf(duplicates);
  if (!burst) return rerun;
  const dueBy = job.dueBy ?? burst.dueBy;
  const dueAt = new Date(Math.max(Number(job.dueAt ?? 0), Math.min(Number(burst.dueAt), Number(dueBy))));
  const expiresAt = lastExpiry([job, burst]);
  const delay = job.state !== 'blocked' && ({ state: 'delayed', wakeAt: dueAt } as const);
  return { ...rerun, dueBy, dueAt, expiresAt, ...delay };
}

/** The same for a stored job. Resolves to its id, or to `null` if it has finished meanwhile. */
export function giveData(
  store: Store,
  tally: Tally,
  holder: string,
  duplicates: readonly JobDocument[],
  session?: ClientSession,
): Promise<string | null> {
  const ifLeased = (leased: unknown, otherwise: unknown) => ({ $cond: ['$token', leased, otherwise] });
  const newer = { $literal: duplicates.at(-1)?.data ?? '' };
  const origins = { $concatArrays: [{ $ifNull: ['$rerunBy', []] }, originsOf(duplicates)] };
  const beginsBurst = { $and: ['$token', { $eq: [{ $type: '$nextData' }, 'missing'] }] };
  const steps: Document[] = [
    {
      $set: {
        data: ifLeased('$data', newer),
        nextData: ifLeased(newer, '$$REMOVE'),
        dueBy: { $cond: [beginsBurst, '$$REMOVE', '$dueBy'] },
        rerunBy: { $slice: [origins, -Math.max(RERUNS_REMEMBERED, duplicates.length)] },
      },
    },
    ...DROP_WAKE,
  ];
  const burst = burstOf(duplicates);
  if (burst) {
    const dueBy = { $ifNull: ['$dueBy', burst.dueBy] };
    const expiresAt = burst.expiresAt
      ? { $cond: ['$expiresAt', { $max: ['$expiresAt', burst.expiresAt] }, '$$REMOVE'] }
      : '$$REMOVE';
    steps.push(
      { $set: { dueBy, dueAt: { $max: ['$dueAt', { $min: [burst.dueAt, dueBy] }] }, expiresAt } },
      ...PUT_OFF,
    );
  }
  return changeJob(store, tally, { _id: holder, heldKey: { $exists: true } }, steps, session);
}
