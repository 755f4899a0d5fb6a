import { auditOrder } from './order.mjs';
import { auditSteps } from './steps.mjs';
import { auditWindows } from './windows.mjs';

/** No job of the run fails for good, so only this many lost leases are a reason to give one up. */
const MAX_LOST = 10;

/** Gathers the ledger's entries by job. */
function historiesOf(entries) {
  const histories = new Map();
  const of = (id) => {
    if (!histories.has(id)) histories.set(id, { claims: [], attempts: [], offers: [], announced: [] });
    return histories.get(id);
  };
  let failedCalls = 0;
  for (const { kind, id, jobs, asked, answered, at, attempt, place, result, seat } of entries) {
    if (kind === 'acknowledged') for (const id of jobs) of(id).acknowledged = true;
    if (kind === 'claimed') for (const job of jobs) of(job.id).claims.push({ ...job, asked, answered, seat });
    if (kind === 'offered') for (const job of jobs) of(job.id).offers.push({ ...job, at });
    if (kind === 'started') of(id).attempts.push(attempt);
    if (place) of(id).place = place;
    if (kind === 'announced') of(id).announced.push(result);
    if (kind === 'failed call') failedCalls++;
  }
  return { histories, failedCalls };
}

/** Every run has a result of its own, by which the stored one is traced to the claim that it was made under. */
function isStale({ claims, offers, announced }, record) {
  if (announced.length > 1 || announced.some((result) => result !== record?.result)) return true;
  if (record?.state !== 'completed') return false;
  const offer = offers.find(({ result }) => result === record.result);
  const winner = claims.find(({ token }) => token === offer?.token);
  return !winner || claims.some(({ asked }) => asked > winner.answered);
}

/** Holds the store's records, by id, against the ledger. The lists are of ids. */
export function audit(entries, records) {
  const { histories, failedCalls } = historiesOf(entries);
  const found = { acknowledged: 0, failedCalls, repeats: 0, delayed: 0, superseded: 0, dead: 0 };
  const faults = { lost: [], stale: [], unexplained: [] };
  for (const [id, history] of histories) {
    const { acknowledged, claims, attempts, offers } = history;
    const record = records.get(id);
    const repeats = attempts.length - new Set(attempts).size;
    const lostLeases = Math.max(0, ...claims.map(({ lost }) => lost));
    if (lostLeases >= 2) found.delayed++;
    if (acknowledged) found.acknowledged++;
    if (record?.state === 'dead' && lostLeases >= MAX_LOST) found.dead++;
    else if (acknowledged && (record?.state !== 'completed' || attempts.length === 0)) faults.lost.push(id);
    if (isStale(history, record)) faults.stale.push(id);
    // Only a lease that ran out is a reason to make an attempt twice.
    if (repeats > lostLeases) faults.unexplained.push(id);
    found.repeats += repeats;
    found.superseded += offers.filter(({ result }) => result !== record?.result).length;
  }
  const claimsOf = (id) => histories.get(id)?.claims ?? [];
  const isWornOut = (id) => claimsOf(id).some(({ lost }) => lost >= MAX_LOST);
  return {
    ...found,
    ...faults,
    ...auditOrder(histories, records),
    ...auditWindows(entries, claimsOf),
    ...auditSteps(entries, records, { claimsOf, isWornOut }),
  };
}
