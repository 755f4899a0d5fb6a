import { asText } from '../../../shared/codec/decode.js';
import type { JobChange, Report, Settlement } from '../driver.js';
import { storedEvents } from '../journal.js';
import { isFinal, isLeased, type NewJob, type StoredJob, type StoredState } from '../stored-job.js';
import type { Row } from './database.js';

// On the way in, `|| undefined` leaves a field out of the JSON, and it is stored as NULL.

type Rest = [
  queue: string,
  state: StoredState,
  token: number,
  key: string | null,
  parent: string | null,
  dueAt: number | null,
  lost: number | null,
  attempts: number | null,
  startedAt: number | null,
  finishedAt: number | null,
  result: string | null,
  error: string | null,
  trail: string | null,
  tenant: string | null,
  ordered: string | null,
  hold: true | null,
  expiresAt: number | null,
];

/** Reads a `wire_job`. One without `rest` is on its first lease, from the queue `claimedFrom`. */
export function toJob(row: Row, claimedFrom = ''): StoredJob {
  const rest = row[8] ? (JSON.parse(row[8]) as Rest) : undefined;
  const state = rest?.[1] ?? 'claimed';
  return {
    id: row[1] ?? '',
    name: row[2] ?? '',
    queue: rest?.[0] ?? claimedFrom,
    group: row[7] ?? '',
    priority: Number(row[6]),
    tenant: rest?.[13] ?? '',
    ordered: rest?.[14] ?? '',
    hold: rest?.[15] ?? false,
    key: rest?.[3] ?? '',
    parent: rest?.[4] ?? '',
    data: row[4] ?? '',
    options: row[5] ?? '',
    addedAt: Number(row[3]),
    state,
    position: Number(row[0]),
    dueAt: rest?.[5] ?? 0,
    expiresAt: rest?.[16] ?? 0,
    token: isLeased(state) ? String(rest?.[2] ?? row[0]) : '',
    lost: rest?.[6] ?? 0,
    attempts: rest?.[7] ?? 0,
    startedAt: rest?.[8] ?? 0,
    finishedAt: rest?.[9] ?? 0,
    result: rest?.[10] ?? '',
    error: rest?.[11] ?? '',
    trail: rest?.[12] ?? '',
  };
}

/** The last time that a `Date` holds, which a `timestamptz` holds too. */
const LAST_TIME = 8.64e15;

/** Writes a `new_job`. One with an order key is `blocked` until the server gives it that key. */
export const fromNewJob = (job: NewJob, turn?: string) => ({
  id: job.id,
  name: job.name,
  queue: job.queue,
  state: job.ordered ? 'blocked' : job.state === 'waiting' ? undefined : job.state,
  priority: job.priority || undefined,
  at: job.addedAt,
  data: asText(job.data) || undefined,
  options: job.options || undefined,
  delay: job.state === 'delayed' ? job.delay : undefined,
  limit_group: job.group || undefined,
  key: job.key || undefined,
  parent: job.parent || undefined,
  children: job.children || undefined,
  attempts: job.attempts || undefined,
  trail: job.trail || undefined,
  rerun: job.rerun || undefined,
  turn,
  tenant: job.tenant || undefined,
  ordered: job.ordered || undefined,
  hold: job.hold || undefined,
  expires: job.expiresAt ? Math.min(Math.ceil(job.expiresAt), LAST_TIME) : undefined,
  debounce: job.debounce ? Math.min(job.debounce, LAST_TIME) : undefined,
});

/** The distinct order keys of these jobs, beside their queues. */
export function orderKeysOf(jobs: readonly NewJob[]): [queues: string[], keys: string[]] {
  const ordered = jobs.filter((job) => job.ordered);
  const distinct = [...new Map(ordered.map((job) => [`${job.queue}\0${job.ordered}`, job])).values()];
  return [distinct.map((job) => job.queue), distinct.map((job) => job.ordered)];
}

/** Here `''` clears a field, and one that is left out stays. */
export const fromChange = ({ id, priority, data, group, delay }: JobChange) => ({
  id,
  priority,
  data: data === undefined ? undefined : asText(data),
  limit_group: group,
  delay: delay === undefined ? undefined : Math.min(delay, LAST_TIME),
});

export const fromSettlement = (settlement: Settlement) => ({
  token: Number(settlement.job.token),
  state: settlement.state,
  delay: settlement.state === 'retrying' || settlement.state === 'delayed' ? settlement.delay : undefined,
  limit_group: settlement.group || undefined,
  attempts: settlement.attempts || undefined,
  started: settlement.startedAt || undefined,
  finished: settlement.finishedAt || undefined,
  result: asText(settlement.result) || undefined,
  error: settlement.error || undefined,
  trail: settlement.trail || undefined,
  discard: (settlement.discard && isFinal(settlement.state)) || undefined,
  ends_expiry: (settlement.started && settlement.job.expiresAt > 0) || undefined,
  wake_events: settlement.state === 'delayed' ? storedEvents(settlement.wake) : undefined,
  // JSON makes NULL of `Infinity`.
  wake_children: settlement.state === 'delayed' ? settlement.wake?.children : undefined,
});

export const fromReport = ({ job, startedAt, trail }: Report) => ({
  token: Number(job.token),
  started: startedAt > 0 ? startedAt : undefined,
  trail,
});

/** As an array literal, which `pg` would write with quotes and escapes for each number. */
export const listOf = (values: readonly (number | boolean)[]): string => `{${values.join()}}`;

export const positionsOf = (entries: readonly { job: StoredJob }[]): string =>
  listOf(entries.map(({ job }) => job.position));

/** The runs of consecutive positions, which must ascend, in one group: the first and last of each, and its group. */
export function runsOf(
  settlements: readonly Settlement[],
): [firsts: string, lasts: string, groups: string[]] {
  const groups: string[] = [];
  const firsts: number[] = [];
  const lasts: number[] = [];
  for (const { job, group } of settlements) {
    if (job.position - 1 === lasts.at(-1) && group === groups.at(-1)) {
      lasts.pop();
    } else {
      firsts.push(job.position);
      groups.push(group);
    }
    lasts.push(job.position);
  }
  return [listOf(firsts), listOf(lasts), groups];
}

/** A bound in bytes as a `bigint`, with room for one item at least. */
export const asRoom = (bytes: number): number =>
  Math.min(Math.max(Math.ceil(bytes), 1), Number.MAX_SAFE_INTEGER);

/** The largest `integer`, which stands in for any larger count. */
export const asInteger = (count: number): number => Math.min(Math.floor(count), 2 ** 31 - 1);
