import { asText } from '../../../shared/codec/decode.js';
import type { Report, Settlement } from '../driver.js';
import { isFinal, type NewJob, type StoredJob, type StoredState } from '../stored-job.js';
import type { Row } from './database.js';

// On the way in, `|| undefined` leaves a field out of the JSON, and it is stored as NULL.

/** Reads a `wire_job`. A claim leaves out the queue, which it was given, and the state. */
export function toJob(row: Row, claimedFrom = ''): StoredJob {
  const state = (row[5] ?? 'claimed') as StoredState;
  return {
    id: row[2] ?? '',
    name: row[3] ?? '',
    queue: row[4] ?? claimedFrom,
    group: row[10] ?? '',
    priority: Number(row[9]),
    key: row[11] ?? '',
    parent: row[12] ?? '',
    data: row[7] ?? '',
    options: row[8] ?? '',
    addedAt: Number(row[6]),
    state,
    position: Number(row[0]),
    dueAt: Number(row[13]),
    token: state === 'claimed' || state === 'running' ? (row[1] ?? '') : '',
    lost: Number(row[14]),
    attempts: Number(row[15]),
    startedAt: Number(row[16]),
    finishedAt: Number(row[17]),
    result: row[18] ?? '',
    error: row[19] ?? '',
    trail: row[20] ?? '',
  };
}

/** Writes a `new_job`. */
export const fromNewJob = (job: NewJob, turn?: string) => ({
  id: job.id,
  name: job.name,
  queue: job.queue,
  state: job.state === 'waiting' ? undefined : job.state,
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
});

export const fromSettlement = (settlement: Settlement) => ({
  token: Number(settlement.job.token),
  state: settlement.state,
  delay: settlement.state === 'retrying' ? settlement.delay : undefined,
  limit_group: settlement.group || undefined,
  attempts: settlement.attempts || undefined,
  started: settlement.startedAt || undefined,
  finished: settlement.finishedAt || undefined,
  result: asText(settlement.result) || undefined,
  error: settlement.error || undefined,
  trail: settlement.trail || undefined,
  discard: (settlement.discard && isFinal(settlement.state)) || undefined,
});

export const fromReport = ({ job, startedAt, trail }: Report) => ({
  token: Number(job.token),
  started: startedAt > 0 ? startedAt : undefined,
  trail,
});

/** As an array literal, which `pg` would write with quotes and escapes for each number. */
export const positionsOf = (entries: readonly { job: StoredJob }[]): string =>
  `{${entries.map(({ job }) => job.position).join()}}`;

/** The largest `integer`, which stands in for any larger count. */
export const asInteger = (count: number): number => Math.min(Math.floor(count), 2 ** 31 - 1);
