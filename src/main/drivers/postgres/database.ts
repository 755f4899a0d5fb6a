import { randomUUID } from 'node:crypto';
import type { Client, ClientBase, PoolClient } from 'pg';
import { isObject } from '../../../shared/checks.js';
import { InvalidOptionError, StoreError } from '../../../shared/errors.js';
import { Calls, type Check } from '../calls.js';
import { finishOrDrop } from '../deadline.js';
import { loadPeer } from '../peer.js';
import { toStoreError } from './failure.js';
import type { Settings } from './options.js';
import { discard, ignore, Pools, socketOf } from './pools.js';
import { findSilent, type Statement } from './silence.js';

/** Every value comes as the server's text, whatever type parsers the user has set. */
export type Row = (string | null)[];

export type Session = (text: string, values?: unknown[]) => Promise<Row[]>;

/** Calls a function of the schema. */
export type Call = (name: string, ...values: unknown[]) => Promise<Row[]>;

const asIs = (text: string): string => text;
const AS_TEXT = { getTypeParser: () => asIs };

/** The functions on which leases, steps and the places under limits depend. They do not wait long for a busy pool. */
const URGENT = new Set([
  'extend',
  'settle',
  'hand_back',
  'discard_completed',
  'keep_completed',
  'write_journals',
  'write_entry',
  'read_cells',
  'swap_cells',
]);

async function run(client: ClientBase, text: string, values?: unknown[]): Promise<Row[]> {
  return (await client.query<Row>({ text, values, rowMode: 'array', types: AS_TEXT })).rows;
}

/** The pool of connections, and calls of the schema's functions that end in bounded time. */
export class Database {
  readonly label: string;
  schema: string;
  readonly calls = new Calls((check) => this.#replaceSilent(check));
  readonly #awaited = new Set<Statement>();
  readonly #id = randomUUID().slice(-12);
  #statements = 0;
  #pools: Pools | undefined;

  constructor(private readonly settings: Settings) {
    this.label = settings.label;
    this.schema = settings.schema;
  }

  get quotedSchema(): string {
    return `"${this.schema.replaceAll('"', '""')}"`;
  }

  async open(): Promise<void> {
    const { default: pg } = await loadPeer('pg', import('pg'));
    this.#pools = new Pools(pg, this.settings);
  }

  /** Waits for `finish` and for the calls under way, but not beyond the signal. */
  close(signal?: AbortSignal, finish?: () => Promise<unknown>): Promise<void> {
    const pools = this.#pools;
    const end = async (): Promise<void> => {
      await finish?.();
      this.#pools = undefined;
      const ended = pools?.end().catch(ignore);
      if (ended && !signal?.aborted) await this.within(ended).catch(ignore);
    };
    return finishOrDrop(signal, end, () => {
      this.#pools = undefined;
      this.calls.abandon(this.#notOpen());
      pools?.dropOwn();
    });
  }

  /** A connection outside the pool. */
  newClient(): Client {
    return this.#opened().newClient();
  }

  readonly call: Call = (name, ...values) =>
    this.session((query) => this.#callsOn(query)(name, ...values), undefined, URGENT.has(name));

  /** Makes a number of calls that commit together. */
  transaction<T>(work: (call: Call) => Promise<T>, calls: number): Promise<T> {
    return this.session(async (query) => {
      await query('BEGIN');
      const result = await work(this.#callsOn(query));
      await query('COMMIT');
      return result;
    }, calls * this.settings.timeout);
  }

  /** Calls inside the caller's transaction. */
  callIn(tx: unknown): Call {
    if (!isObject(tx) || typeof tx.query !== 'function' || 'totalCount' in tx) {
      throw new InvalidOptionError(
        '"tx" must be the pg client on which you ran BEGIN, such as pool.connect() gives.',
      );
    }
    return this.#callsOn((text, values) => run(tx as unknown as ClientBase, text, values));
  }

  /** Lends one connection. After a failure it is closed, which also ends any transaction on it. */
  async session<T>(
    work: (query: Session) => Promise<T>,
    timeout = this.settings.timeout,
    urgent = false,
  ): Promise<T> {
    let client: PoolClient | undefined;
    let failed = false;
    const borrow = async (): Promise<T> => {
      const borrowed = await this.#opened().borrow(urgent ? this.calls.patience / 2 : Infinity);
      if (failed) {
        borrowed.release();
        throw new Error('The connection came too late.');
      }
      client = borrowed.on('error', ignore);
      return work((text, values) => this.#run(borrowed, text, values));
    };
    try {
      // Work that is given extra time is expected to be slow.
      const result = await this.calls.within(timeout, borrow(), timeout <= this.settings.timeout);
      client?.off('error', ignore).release();
      return result;
    } catch (error) {
      failed = true;
      if (client) discard(client);
      throw toStoreError(this.label, error);
    }
  }

  /** Rejects if `work` takes too long. */
  within<T>(work: Promise<T>): Promise<T> {
    return this.calls.within(this.settings.timeout, work, false);
  }

  async #run(client: PoolClient, text: string, values?: unknown[]): Promise<Row[]> {
    const statement = { tag: `/* threadmill ${this.#id} ${++this.#statements} */ `, client };
    this.#awaited.add(statement);
    try {
      return await run(client, statement.tag + text, values);
    } finally {
      this.#awaited.delete(statement);
    }
  }

  /** Fails the calls on silent sockets. The idle ones beside them are likely to be silent too. */
  async #replaceSilent(check: Check): Promise<void> {
    if (this.#awaited.size === 0) return;
    const silent = await findSilent(this.#awaited, this.newClient(), check);
    if (silent.length === 0) return;
    check.rescuing();
    this.#opened().discardIdle();
    for (const { client } of silent) socketOf(client)?.destroy(new Error('the connection went silent'));
  }

  #opened(): Pools {
    if (this.#pools) return this.#pools;
    throw this.#notOpen();
  }

  #notOpen(): StoreError {
    return new StoreError(`The connection to ${this.label} is not open.`, { transient: false });
  }

  #callsOn(query: Session): Call {
    return (name, ...values) =>
      query(
        `SELECT * FROM ${this.quotedSchema}.${name}(${values.map((_, index) => `$${index + 1}`)})`,
        values,
      );
  }
}
