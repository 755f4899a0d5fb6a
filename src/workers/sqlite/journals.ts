import type { JournalEntry, JournalPage, JournalQuery, Post, Posted } from '../../main/drivers/journal.js';
import type { WriteRow } from '../../shared/sqlite-wire.js';
import { isFinal, type StoredState } from '../../shared/stored-state.js';
import type { Change } from './change.js';
import { Chunked } from './chunked.js';
import type { SqliteConnection } from './connection.js';

const TOKENS = `
  SELECT json_group_array(token)
  FROM (SELECT value AS wanted FROM json_each(?)) LEFT JOIN threadmill_jobs ON position = wanted`;

// The usual write changes neither the journal's row nor the job's, so a commit has none of their pages.
const OPEN = new Chunked(
  2,
  (rows) => `
    INSERT INTO threadmill_journals (position, taken) SELECT column2, column3 FROM (${rows}) WHERE true
    ON CONFLICT DO UPDATE SET taken = excluded.taken WHERE excluded.taken > taken`,
);

const APPEND = new Chunked(
  3,
  (rows) => `
    INSERT INTO threadmill_entries (position, number, text) SELECT column2, column3, column4 FROM (${rows})
    WHERE true ON CONFLICT DO NOTHING`,
);

const DROP = 'DELETE FROM threadmill_entries WHERE position = ? AND number = ?';

const RESET =
  'UPDATE threadmill_jobs SET attempts = iif(?, 0, attempts), lost = iif(?, 0, lost) WHERE position = ?';

/** Returns where in the call the writes stand whose token does not hold. */
export function writeJournals({ db }: Change, rows: readonly WriteRow[]): number[] {
  const tokens: (string | null)[] = JSON.parse(
    db.get(TOKENS, JSON.stringify(rows.map(([position]) => position))) ?? '',
  );
  const lost: number[] = [];
  const journals: number[] = [];
  const appended: unknown[] = [];
  for (const [index, [position, token, entries, drop, taken, resetsAttempts, resetsLost]] of rows.entries()) {
    if (!token || tokens[index] !== token) {
      lost.push(index);
      continue;
    }
    journals.push(position, taken);
    for (let at = 0; at < entries.length; at += 2) appended.push(position, entries[at], entries[at + 1]);
    for (const number of drop) db.run(DROP, position, number);
    if (resetsAttempts || resetsLost) db.run(RESET, Number(resetsAttempts), Number(resetsLost), position);
  }
  for (const { sql, values } of OPEN.split(journals)) db.run(sql, ...values);
  for (const { sql, values } of APPEND.split(appended)) db.run(sql, ...values);
  return lost;
}

type Addressee = [position: number, state: StoredState, unread: number, isRepeat: 0 | 1];

const ADDRESSEE = `
  SELECT position, state, coalesce(events - taken, 0),
    EXISTS (SELECT 1 FROM threadmill_events WHERE position = job.position AND key = ?)
  FROM threadmill_jobs AS job LEFT JOIN threadmill_journals USING (position) WHERE id = ?`;

const NUMBER_EVENT = `
  INSERT INTO threadmill_journals (position, events) VALUES (?, 1)
  ON CONFLICT DO UPDATE SET events = events + 1 RETURNING events`;

const POST = 'INSERT INTO threadmill_events (position, number, key, text) VALUES (?, ?, ?, ?)';

export function post(change: Change, posts: readonly Post[], most: number): Posted[] {
  const { db } = change;
  return posts.map(({ id, key, text }) => {
    const addressee = db.get<Addressee>(ADDRESSEE, key, id);
    if (!addressee) return 'unknown';
    const [position, state, unread, isRepeat] = addressee;
    if (isRepeat) return 'posted';
    if (isFinal(state)) return 'finished';
    if (unread >= most) return 'full';
    db.run(POST, position, db.get(NUMBER_EVENT, position), key, text);
    change.mayWake(position);
    return 'posted';
  });
}

const JOURNAL =
  'SELECT position, ended FROM threadmill_jobs JOIN threadmill_journals USING (position) WHERE id = ?';

const [ENTRIES, EVENTS] = ['threadmill_entries', 'threadmill_events'].map(
  (table) => `SELECT number, text FROM ${table} WHERE position = ? AND number > ? ORDER BY number`,
) as [string, string];

export const readJournals = ({ db }: Change, queries: readonly JournalQuery[], bytes: number) =>
  queries.map((query) => readPage(db, query, bytes));

function readPage(db: SqliteConnection, query: JournalQuery, bytes: number): JournalPage | undefined {
  const journal = db.get<[position: number, ended: number]>(JOURNAL, query.id);
  if (!journal) return undefined;
  const [position, ended] = journal;
  const entries: JournalEntry[] = [];
  const events: JournalEntry[] = [];
  let size = 0;
  /** Returns whether the page is full. */
  const fill = (list: JournalEntry[], sql: string, after: number): boolean => {
    for (const [number, text] of db.iterate<[number, string]>(sql, position, after)) {
      list.push({ number, text });
      size += Buffer.byteLength(text);
      if (size >= bytes) return true;
    }
    return false;
  };
  const more = fill(entries, ENTRIES, query.afterEntry) || fill(events, EVENTS, query.afterEvent);
  return { entries, events, more, ended };
}
