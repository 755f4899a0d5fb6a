import type { Wake } from '../../main/drivers/journal.js';
import { BRIEF, type Brief } from './brief.js';
import type { SqliteConnection } from './connection.js';

// Every call that sets a wake or raises one of its counts ends by running `wakeMet`, in the same transaction.
// So no stored wake is met between calls, and a poll has none to look for.

const SET_WAKE = `
  INSERT INTO threadmill_journals (position, wake_events, wake_children) VALUES (?, ?, ?)
  ON CONFLICT DO UPDATE SET wake_events = excluded.wake_events, wake_children = excluded.wake_children`;

const orNull = (count = Infinity): number | null => (count < Infinity ? count : null);

export function setWake(db: SqliteConnection, position: number, wake: Wake | undefined): void {
  // A wake that no count can reach is stored too, since new data ends it.
  const events = wake ? Math.min(wake.events, Number.MAX_SAFE_INTEGER) : null;
  db.run(SET_WAKE, position, events, orNull(wake?.children));
}

const DROP_WAKE = `
  UPDATE threadmill_journals SET wake_events = NULL, wake_children = NULL
  WHERE position = ? AND wake_events IS NOT NULL`;

const START_OVER = `
  UPDATE threadmill_jobs SET state = 'waiting', due_at = ?, due_by = 0
  WHERE position = ? AND state = 'delayed' RETURNING ${BRIEF}`;

/** Ends the wake of a job that has got new data. If that woke the job, returns it as it is now. */
export const dropWake = (db: SqliteConnection, time: number, position: number): Brief | undefined =>
  db.run(DROP_WAKE, position) > 0 ? db.get<Brief>(START_OVER, time, position) : undefined;

const ANY_JOURNAL = 'SELECT 1 FROM threadmill_journals LIMIT 1';

const COUNT_ENDED = `
  UPDATE threadmill_journals SET ended = ended + ?
  WHERE position = (SELECT position FROM threadmill_jobs WHERE id = ?) RETURNING position`;

/** Takes, by parent, the change in its unfinished children. Returns the positions of the journals that it raised. */
export function countEnded(db: SqliteConnection, awaited: ReadonlyMap<string, number>): number[] {
  if (!db.get(ANY_JOURNAL)) return [];
  return [...awaited].flatMap(([id, by]) => (by < 0 ? db.all<number>(COUNT_ENDED, -by, id) : []));
}

const CLEAR_MET = `
  UPDATE threadmill_journals SET wake_events = NULL, wake_children = NULL
  WHERE position IN (SELECT value FROM json_each(?)) AND (events >= wake_events OR ended >= wake_children)
  RETURNING position`;

// The plus keeps SQLite from reading all delayed jobs by the index of states.
const WAKE = `
  UPDATE threadmill_jobs SET state = 'waiting', due_at = ?
  WHERE position IN (SELECT value FROM json_each(?)) AND +state = 'delayed' RETURNING json_array(${BRIEF})`;

/** Wakes those of the jobs whose wake is met. Returns them as they are now. */
export function wakeMet(db: SqliteConnection, time: number, positions: readonly number[]): Brief[] {
  const met = db.all<number>(CLEAR_MET, JSON.stringify(positions));
  if (met.length === 0) return [];
  return db.all<string>(WAKE, time, JSON.stringify(met)).map((row) => JSON.parse(row));
}
