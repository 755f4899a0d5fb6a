import type { JobRow, UpdateRow } from '../../shared/sqlite-wire.js';
import { isFinal, isLeased, type StoredState } from '../../shared/stored-state.js';
import { BRIEF, type Brief, RELEASED } from './brief.js';
import type { Change } from './change.js';
import { deleteJobs } from './delete.js';
import { get } from './lookup.js';

type Found = [id: string, expiresAt: number, growth: number, ...Brief];

// `growth` is how much larger a job's next data is than its data.
const FIND = `
  SELECT json_array(id, expires_at, coalesce(octet_length(next_data) - octet_length(data), 0), ${BRIEF})
  FROM threadmill_jobs WHERE id IN (SELECT value FROM json_each(?))`;

/** The jobs that exist and are in a fitting state, by position. */
const find = ({ db }: Change, ids: readonly string[], fits: (state: StoredState) => boolean): Found[] =>
  db
    .all<string>(FIND, JSON.stringify(ids))
    .map((row): Found => JSON.parse(row))
    .filter((job) => fits(job[4]))
    .sort((a, b) => a[3] - b[3]);

const idsOf = (jobs: readonly Found[]): string[] => jobs.map((job) => job[0]);

const positionsOf = (jobs: readonly Found[]): number[] => jobs.map((job) => job[3]);

const CANCEL = `
  UPDATE threadmill_jobs SET state = 'cancelled', finished_at = ?, token = '', lease_until = 0,
    data = coalesce(next_data, data), next_data = NULL
  WHERE position IN (SELECT value FROM json_each(?))`;

export function cancel(
  change: Change,
  ids: readonly string[],
  brief: boolean,
  onlyExpired: boolean,
): JobRow[] {
  const hasPassed = (expiresAt: number): boolean => expiresAt > 0 && expiresAt <= change.time;
  const unfinished = find(change, ids, (state) => !isFinal(state));
  const jobs = onlyExpired ? unfinished.filter(([, expiresAt]) => hasPassed(expiresAt)) : unfinished;
  for (const [, expiresAt, growth, ...job] of jobs) {
    change.moved(job, 'cancelled', job[7] + growth);
    if (hasPassed(expiresAt)) change.expired(job);
  }
  change.db.run(CANCEL, change.time, JSON.stringify(positionsOf(jobs)));
  return get(change, idsOf(jobs), brief);
}

// The update is ignored if another job holds the key. A dead letter with `hold` still has its order key.
const REVIVE = `
  UPDATE OR IGNORE threadmill_jobs SET
    state = iif(order_key = '' OR hold, ${RELEASED}, 'blocked'),
    attempts = 0, lost = 0, started_at = 0, finished_at = 0, expires_at = 0, error = '', spared = 0
  WHERE position = ? RETURNING state`;

export function revive(change: Change, ids: readonly string[]): string[] {
  const { db, time } = change;
  return find(change, ids, (state) => state === 'dead').flatMap(([id, , , ...job]) => {
    const state = db.get<StoredState>(REVIVE, job[0], { time });
    if (!state) return [];
    change.moved(job, state);
    return id;
  });
}

export function remove(change: Change, ids: readonly string[]): string[] {
  const jobs = find(change, ids, isFinal);
  for (const [, , , ...job] of jobs) change.left(job, job[1]);
  deleteJobs(change.db, positionsOf(jobs));
  return idsOf(jobs);
}

const UPDATE = `
  UPDATE threadmill_jobs SET
    priority = coalesce(@priority, priority), data = coalesce(@data, data),
    job_group = coalesce(@group, job_group), due_at = coalesce(@dueAt, due_at),
    state = CASE
      WHEN @dueAt > @time AND state = 'waiting' THEN 'delayed'
      WHEN @dueAt <= @time AND state IN ('delayed', 'retrying') THEN 'waiting'
      ELSE state END
  WHERE position = @position RETURNING ${BRIEF}`;

export function update(change: Change, rows: readonly UpdateRow[]): string[] {
  const { db, time } = change;
  const byId = new Map(rows.map((row) => [row[0], row]));
  const jobs = find(
    change,
    [...byId.keys()],
    (state) => state === 'dead' || !(isFinal(state) || isLeased(state)),
  );
  for (const [id, , , ...job] of jobs) {
    const [, priority, data, group, delay] = byId.get(id) as UpdateRow;
    const dueAt = delay === null ? null : time + Math.ceil(delay);
    const now = db.get(UPDATE, { position: job[0], priority, data, group, dueAt, time }) as Brief;
    change.moved(job, now[1], now[7], now[4]);
  }
  return idsOf(jobs);
}
