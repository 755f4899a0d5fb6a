import type { SqliteConnection } from './connection.js';

const JOBS = 'DELETE FROM threadmill_jobs WHERE position IN (SELECT value FROM json_each(?))';

const WITH_JOURNAL = 'SELECT position FROM json_each(?) CROSS JOIN threadmill_journals ON position = value';

const JOURNAL = ['threadmill_journals', 'threadmill_entries', 'threadmill_events'].map(
  (table) => `DELETE FROM ${table} WHERE position = ?`,
);

/**
 * Deletes jobs in order, with their journals. It stops after the job with which the rows of those journals
 * reach `most`. Returns how many jobs it deleted.
 */
export function deleteJobs(db: SqliteConnection, positions: readonly number[], most = Infinity): number {
  if (positions.length === 0) return 0;
  let list = JSON.stringify(positions);
  let rows = 0;
  for (const position of db.all<number>(WITH_JOURNAL, list)) {
    for (const sql of JOURNAL) rows += db.run(sql, position);
    if (rows < most) continue;
    list = JSON.stringify(positions.slice(0, positions.indexOf(position) + 1));
    break;
  }
  return db.run(JOBS, list);
}
