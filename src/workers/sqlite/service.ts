import type Sqlite from 'better-sqlite3';
import { nextTurn, setImmediate } from '../../shared/clock.js';
import type { Reply } from '../../shared/sqlite-wire.js';
import { add } from './add.js';
import { keys, tenants } from './backlogs.js';
import { read, swap } from './cells.js';
import { Change } from './change.js';
import { claim } from './claim.js';
import { codeOf, SqliteConnection } from './connection.js';
import { count } from './count.js';
import { post, readJournals, writeJournals } from './journals.js';
import { tallyLines } from './lines.js';
import { get, list } from './lookup.js';
import { catchUp, outlook } from './poll.js';
import { cancel, remove, revive, update } from './records.js';
import { extend, settle } from './settle.js';
import { trim } from './trim.js';

const READS = { outlook, get, list, count, tallyLines, tenants, keys, read, readJournals };
const CALLS = {
  ...READS,
  add,
  claim,
  extend,
  settle,
  catchUp,
  cancel,
  revive,
  remove,
  update,
  trim,
  swap,
  writeJournals,
  post,
};

export type Calls = typeof CALLS;

interface Request {
  readonly name: keyof Calls;
  readonly args: readonly unknown[];
  readonly reply: (reply: Reply<unknown>) => void;
}

const failure = (error: unknown): Reply<never> => ({
  code: codeOf(error),
  message: (error as Error).message,
});

/** What the thread offers the driver. Calls that arrive while it is busy share the next commit. */
export class Service {
  #Database: typeof Sqlite | undefined;
  #db: SqliteConnection | undefined;
  #waiting: Request[] = [];

  /** The driver sets `givenUp` to end every wait for a lock, during which this thread hears no message. */
  constructor(
    private readonly path: string,
    private readonly givenUp: Int32Array,
  ) {}

  async load(): Promise<void> {
    this.#Database = (await import('better-sqlite3')).default;
    // The native part loads with the first database, and is what a failed install leaves out.
    new this.#Database(':memory:').close();
  }

  call(name: keyof Calls, args: readonly unknown[]): Promise<Reply<unknown>> {
    return new Promise((reply) => {
      if (this.#waiting.push({ name, args, reply }) === 1)
        setImmediate(() => this.#commit(this.#waiting.splice(0)));
    });
  }

  /** Answers only after the calls before it have been answered. */
  async close(): Promise<void> {
    await nextTurn();
    this.#db?.close();
  }

  #commit(requests: readonly Request[]): void {
    try {
      this.#db ??= new SqliteConnection(this.#Database as typeof Sqlite, this.path, this.givenUp);
      const db = this.#db;
      const mode = requests.every(({ name }) => name in READS) ? 'DEFERRED' : 'IMMEDIATE';
      const values = db.transact(mode, () => requests.map((request) => perform(db, request)));
      for (const [index, { reply }] of requests.entries()) reply({ value: values[index] });
    } catch (error) {
      // One call's fault, such as data that does not fit on the disk, must not fail those beside it.
      const alone = requests.length === 1 || codeOf(error).startsWith('SQLITE_BUSY');
      for (const request of requests) {
        if (alone) request.reply(failure(error));
        else this.#commit([request]);
      }
    }
  }
}

function perform(db: SqliteConnection, { name, args }: Request): unknown {
  const change = new Change(db);
  const value = (CALLS[name] as (change: Change, ...args: unknown[]) => unknown)(change, ...args);
  change.finish();
  return value;
}
