import type { Duplicate, Receipt } from '../../main/drivers/driver.js';
import type { AddRun } from '../../shared/sqlite-wire.js';
import { BRIEF, type Brief } from './brief.js';
import { once } from './cells.js';
import type { Change } from './change.js';
import { Chunked } from './chunked.js';
import { HOLDS_KEY } from './schema.js';
import { dropWake } from './wake.js';

// The running total sees to it that no position is given out twice, even if the newest job was deleted.
const LAST_POSITION = `
  SELECT max(total(added), (SELECT coalesce(max(position), 0) FROM threadmill_jobs)) FROM threadmill_counts`;

const INSERT = new Chunked(
  4,
  (rows) => `
    INSERT OR IGNORE INTO threadmill_jobs (
      position, id, job_key, added_at, data, state, due_at, due_by, awaited,
      name, queue, job_group, order_key, expires_at, tenant, hold, priority, parent, options
    ) SELECT ? + column1, column2, column3, column4, column5, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM (${rows})`,
);

export const HOLDER = `
  SELECT id FROM threadmill_jobs INDEXED BY threadmill_keys WHERE name = ? AND job_key = ? AND ${HOLDS_KEY}`;

// `due_by` is the end of a burst of debounced duplicates. A job's first next data begins a new burst.
const RERUN = `
  UPDATE threadmill_jobs SET
    data = iif(token = '', @data, data), next_data = iif(token = '', NULL, @data),
    due_by = iif(token <> '' AND next_data IS NULL, 0, due_by)
  WHERE id = @id RETURNING position`;

const PUT_OFF = `
  UPDATE threadmill_jobs SET
    due_by = iif(due_by = 0, @dueBy, due_by),
    due_at = max(due_at, min(@dueAt, iif(due_by = 0, @dueBy, due_by))),
    expires_at = iif(expires_at > 0 AND @expiresAt > 0, max(@expiresAt, expires_at), 0)
  WHERE id = @id RETURNING due_at, ${BRIEF}`;

const DELAY = `UPDATE threadmill_jobs SET state = 'delayed' WHERE position = ?`;

export const add = (change: Change, runs: readonly AddRun[], receipt: Receipt | undefined): Duplicate[] =>
  receipt ? once(change, receipt, () => insertRuns(change, runs)) : insertRuns(change, runs);

function insertRuns(change: Change, runs: readonly AddRun[]): Duplicate[] {
  const { db, time } = change;
  const duplicates: Duplicate[] = [];
  let last = db.get<number>(LAST_POSITION) ?? 0;
  let index = 0;
  for (const [own, given, delay, debounce, children, rerun, ...common] of runs) {
    const [name, queue, group, orderKey, expiresAt] = common;
    const dueAt = given === 'delayed' ? time + Math.ceil(delay) : 0;
    const dueBy = debounce > 0 ? time + Math.ceil(debounce) : 0;
    const awaited = given === 'blocked' ? children : null;
    const state = orderKey ? 'blocked' : given;
    if (orderKey) change.mayBeFree(queue, orderKey);
    const insert = (all: AddRun[0], most: number): void => {
      for (const { size, sql, values } of INSERT.split(all, most)) {
        if (db.run(sql, last, state, dueAt, dueBy, awaited, ...common, ...values) === size) {
          change.added(queue, name, group, state, size);
          last += size;
          index += size;
        } else if (size === 1) {
          const id = meetDuplicate(change, name, values, rerun && { dueAt, dueBy, expiresAt });
          duplicates.push({ index: index++, id });
        } else {
          // Some are duplicates. Going again one by one tells which.
          db.run('DELETE FROM threadmill_jobs WHERE position > ?', last);
          insert(values, 1);
        }
      }
    };
    insert(own, Infinity);
  }
  return duplicates;
}

/** The times of a duplicate that asks for a rerun. `dueBy` is 0 unless it is debounced. */
interface Rerun {
  readonly dueAt: number;
  readonly dueBy: number;
  readonly expiresAt: number;
}

/** Returns the id of the job that is there already, which gets the data if this is a rerun. */
function meetDuplicate(
  change: Change,
  name: string,
  [id, key, , data]: AddRun[0],
  rerun: Rerun | false,
): string {
  const { db } = change;
  const same = db.get<string>('SELECT id FROM threadmill_jobs WHERE id = ?', id);
  if (same !== undefined) return same;
  const holder = db.get<string>(HOLDER, name, key);
  if (holder === undefined) throw new Error(`job "${id}" has a value that its column refuses`);
  if (!rerun) return holder;
  const woken = dropWake(db, change.time, db.get(RERUN, { id: holder, data }) as number);
  if (woken) change.released(woken, 'delayed');
  if (rerun.dueBy > 0) putOff(change, holder, rerun);
  return holder;
}

function putOff(change: Change, id: string, rerun: Rerun): void {
  const [dueAt, ...job] = change.db.get(PUT_OFF, { id, ...rerun }) as [number, ...Brief];
  if (job[1] !== 'waiting' || dueAt <= change.time) return;
  change.db.run(DELAY, job[0]);
  change.moved(job, 'delayed');
}
