import { mkdirSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type Sqlite from 'better-sqlite3';
import { now } from '../../shared/clock.js';
import { migrate } from './schema.js';

/** How long a call waits for other processes to let go of the file. */
const PATIENCE = 10_000;

export const codeOf = (error: unknown): string => String((error as { code?: unknown }).code ?? '');

/** A limit bound as a bare `?` makes SQLite plan the query again on every run. */
export const LIMIT = 'LIMIT CAST(? AS INTEGER)';

const inodeOf = (path: string) => statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;

/** An open database file, with its prepared statements. */
export class SqliteConnection {
  readonly #db: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();
  readonly #inode: bigint | undefined;

  constructor(
    Database: typeof Sqlite,
    private readonly path: string,
    private readonly givenUp: Int32Array,
  ) {
    mkdirSync(dirname(path), { recursive: true });
    const db = new Database(path, { timeout: 0 });
    this.#db = db;
    this.#inode = inodeOf(path);
    try {
      retryWhileBusy(givenUp, () => {
        db.pragma('journal_mode = WAL');
        db.pragma('synchronous = FULL');
        // On macOS a plain fsync stops at the drive's cache.
        db.pragma('fullfsync = ON');
        db.pragma(`journal_size_limit = ${64 * 2 ** 20}`);
        db.pragma('temp_store = MEMORY');
      });
      this.transact('IMMEDIATE', () => migrate(db));
    } catch (error) {
      db.close();
      throw error;
    }
  }

  close(): void {
    this.#db.close();
  }

  /** Runs `work` in a transaction, and again from the start if the file is locked. */
  transact<T>(mode: 'IMMEDIATE' | 'DEFERRED', work: () => T): T {
    // SQLite would go on committing to a file that nobody can open again.
    if (inodeOf(this.path) !== this.#inode) {
      throw new Error('it was deleted or replaced while open, and its jobs with it. Open the mill again');
    }
    return retryWhileBusy(this.givenUp, () => {
      try {
        this.run(mode === 'IMMEDIATE' ? 'BEGIN IMMEDIATE' : 'BEGIN');
        const result = work();
        this.run('COMMIT');
        return result;
      } finally {
        if (this.#db.inTransaction) this.run('ROLLBACK');
      }
    });
  }

  /** Returns how many rows changed. */
  run(sql: string, ...values: unknown[]): number {
    return this.#prepare(sql).run(...values).changes;
  }

  /** Each row is an array, or a bare value if the query has one column. */
  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#prepare(sql).all(...values) as Row[];
  }

  get<Row>(sql: string, ...values: unknown[]): Row | undefined {
    return this.#prepare(sql).get(...values) as Row | undefined;
  }

  /** Reads rows only as they are asked for. Nothing can be written until the loop is left. */
  iterate<Row>(sql: string, ...values: unknown[]): Iterable<Row> {
    return this.#prepare(sql).iterate(...values) as Iterable<Row>;
  }

  #prepare(sql: string): Sqlite.Statement {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#db.prepare(sql);
      if (statement.reader) statement[statement.columns().length === 1 ? 'pluck' : 'raw']();
      this.#statements.set(sql, statement);
    }
    return statement;
  }
}

/** SQLite's own wait backs off to 100 ms between tries, so a busy process would starve the others. */
function retryWhileBusy<T>(givenUp: Int32Array, work: () => T): T {
  const started = now();
  for (;;) {
    try {
      return work();
    } catch (error) {
      const waited = now() - started;
      if (!codeOf(error).startsWith('SQLITE_BUSY') || waited > PATIENCE) throw error;
      if (Atomics.wait(givenUp, 0, 0, Math.random() * (waited < 1000 ? 2 : 10)) === 'not-equal') throw error;
    }
  }
}
