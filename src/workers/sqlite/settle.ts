import type { Park, Refusal } from '../../main/drivers/driver.js';
import type { ReportRow, SettleRow } from '../../shared/sqlite-wire.js';
import { isFinal } from '../../shared/stored-state.js';
import { BRIEF, type Brief } from './brief.js';
import type { Change } from './change.js';
import { Chunked } from './chunked.js';
import { deleteJobs } from './delete.js';
import { park } from './groups.js';
import { setWake } from './wake.js';

// A job has a token exactly while it is leased.

const HELD = `SELECT ${BRIEF} FROM threadmill_jobs WHERE position = ? AND token = ? AND token <> ''`;

const RENEW = 'UPDATE threadmill_jobs SET lease_until = ?, trail = coalesce(?, trail) WHERE position = ?';

const START = `UPDATE threadmill_jobs SET state = 'running', started_at = ?, expires_at = 0 WHERE position = ?`;

/** Returns where in the call the reports stand whose token does not hold. */
export function extend(change: Change, rows: readonly ReportRow[], lease: number): number[] {
  const { db, time } = change;
  const lost: number[] = [];
  for (const [index, [position, token, startedAt, trail]] of rows.entries()) {
    const job = db.get<Brief>(HELD, position, token);
    if (!job) {
      lost.push(index);
      continue;
    }
    db.run(RENEW, time + Math.ceil(lease), trail, position);
    if (startedAt <= 0) continue;
    db.run(START, startedAt, position);
    if (job[1] === 'claimed') change.moved(job, 'running');
  }
  return lost;
}

type Lease = [token: string, hasNextData: 0 | 1, dataBytes: number, dueAt: number, ...Brief];

// One JSON text is many times cheaper to hand to JavaScript than a row for each job.
const LEASES = `
  SELECT json_group_array(json_array(token, next_data IS NOT NULL, octet_length(data), due_at, ${BRIEF}))
  FROM (SELECT value AS wanted FROM json_each(?)) LEFT JOIN threadmill_jobs ON position = wanted`;

const SETTLE = new Chunked(
  11,
  (rows) => `
    UPDATE threadmill_jobs SET
      state = column3, job_group = column4, attempts = column5, started_at = column6, finished_at = column7,
      result = column8, error = column9, trail = column10, due_at = column11,
      expires_at = iif(column12, 0, expires_at), token = '', lease_until = 0
    FROM (${rows}) WHERE position = column2`,
);

const TAKE_NEXT_DATA = `
  UPDATE threadmill_jobs SET data = iif(?, data, next_data), next_data = NULL
  WHERE position = ?`;

export function settle(
  change: Change,
  rows: readonly SettleRow[],
  parks: readonly Park[],
): [index: number, reason: Refusal['reason']][] {
  const { db, time } = change;
  const refusals: [number, Refusal['reason']][] = [];
  const kept: unknown[] = [];
  const discarded: number[] = [];
  const leases: Lease[] = JSON.parse(
    db.get(LEASES, JSON.stringify(rows.map(([position]) => position))) ?? '',
  );
  const settled = new Set<number>();
  for (const [index, row] of rows.entries()) {
    const [
      position,
      token,
      asked,
      discard,
      delay,
      group,
      attempts,
      started,
      startedAt,
      finishedAt,
      result,
      error,
      trail,
      wake,
    ] = row;
    const [heldBy, hasNextData, dataBytes, wasDueAt, ...job] = leases[index] as Lease;
    const state = asked === 'waiting' && wasDueAt > time ? 'delayed' : asked;
    const final = isFinal(state);
    if (!heldBy || heldBy !== token || settled.has(position)) {
      refusals.push([index, 'lost']);
      continue;
    }
    if (hasNextData && (final ? state !== 'cancelled' : asked === 'delayed')) {
      refusals.push([index, 'rerun']);
      continue;
    }
    settled.add(position);
    if (final && discard) {
      change.moved(job, state);
      change.left(job, state);
      discarded.push(position);
      continue;
    }
    if (asked === 'delayed') {
      setWake(db, position, wake);
      change.mayWake(position);
    }
    const dueAt =
      asked === 'retrying' || asked === 'delayed' ? Math.max(time + Math.ceil(delay), wasDueAt) : wasDueAt;
    kept.push(
      position,
      state,
      group,
      attempts,
      startedAt,
      finishedAt,
      result,
      error,
      trail,
      dueAt,
      Number(started),
    );
    if (hasNextData) db.run(TAKE_NEXT_DATA, Number(final), position);
    const bytes = Buffer.byteLength(result) + Buffer.byteLength(error) + Buffer.byteLength(trail);
    change.moved(job, state, dataBytes + bytes, group);
  }
  for (const { sql, values } of SETTLE.split(kept)) db.run(sql, ...values);
  deleteJobs(db, discarded);
  for (const each of parks) park(db, time, each);
  return refusals;
}
