import type { Duplicate } from '../../main/drivers/driver.js';
import type { AddRow } from '../../shared/sqlite-wire.js';
import type { Change } from './change.js';
import { HOLDS_KEY } from './schema.js';

const INSERT = `
  INSERT OR IGNORE INTO threadmill_jobs
    (position, id, name, queue, state, priority, job_group, job_key, parent, added_at, options, data, due_at, awaited)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`;

export const HOLDER = `
  SELECT id FROM threadmill_jobs INDEXED BY threadmill_keys WHERE name = ? AND job_key = ? AND ${HOLDS_KEY}`;

const RERUN = `
  UPDATE threadmill_jobs SET
    data = iif(token = '', @data, data),
    next_data = iif(token = '', NULL, @data)
  WHERE id = @id`;

export function add(change: Change, rows: readonly AddRow[]): Duplicate[] {
  const { db, time } = change;
  const duplicates: Duplicate[] = [];
  // A running total, so that no position is given out twice even if the newest job has been deleted.
  let last = db.get<number>('SELECT total(added) FROM threadmill_counts') ?? 0;
  for (const [index, row] of rows.entries()) {
    const [
      id,
      name,
      queue,
      state,
      priority,
      group,
      key,
      parent,
      addedAt,
      options,
      data,
      delay,
      children,
      rerun,
    ] = row;
    const dueAt = state === 'delayed' ? time + Math.ceil(delay) : 0;
    const awaited = state === 'blocked' ? children : null;
    if (
      db.run(
        INSERT,
        last + 1,
        id,
        name,
        queue,
        state,
        priority,
        group,
        key,
        parent,
        addedAt,
        options,
        data,
        dueAt,
        awaited,
      )
    ) {
      change.added(queue, name, group, state);
      last++;
    } else if (db.get('SELECT 1 FROM threadmill_jobs WHERE id = ?', id)) {
      duplicates.push({ index, id });
    } else {
      const holder = db.get<string>(HOLDER, name, key);
      if (holder === undefined) throw new Error('threadmill_counts does not match threadmill_jobs');
      duplicates.push({ index, id: holder });
      if (rerun) db.run(RERUN, { id: holder, data });
    }
  }
  return duplicates;
}
