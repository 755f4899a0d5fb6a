import type { Client, ClientBase, Pool, PoolClient } from 'pg';
import { isObject } from '../../../shared/checks.js';
import { InvalidOptionError, StoreError } from '../../../shared/errors.js';
import { loadPeer } from '../peer.js';
import { toStoreError } from './failure.js';
import type { Settings } from './options.js';

/** Every value comes as the server's text, whatever type parsers the user has set. */
export type Row = (string | null)[];

export type Session = (text: string, values?: unknown[]) => Promise<Row[]>;

const asIs = (text: string): string => text;
const AS_TEXT = { getTypeParser: () => asIs };

export const ignore = (): void => {};

async function run(client: ClientBase, text: string, values?: unknown[]): Promise<Row[]> {
  return (await client.query<Row>({ text, values, rowMode: 'array', types: AS_TEXT })).rows;
}

/** The pool of connections, and calls of the schema's functions that end in bounded time. */
export class Database {
  readonly label: string;
  readonly schema: string;
  readonly quotedSchema: string;
  #open: { pool: Pool; newClient: () => Client } | undefined;

  constructor(private readonly settings: Settings) {
    this.label = settings.label;
    this.schema = settings.schema;
    this.quotedSchema = `"${settings.schema.replaceAll('"', '""')}"`;
  }

  async open(): Promise<void> {
    const { default: pg } = await loadPeer('pg', import('pg'));
    const pool =
      (this.settings.pool as Pool | undefined) ??
      new pg.Pool({
        connectionString: this.settings.url,
        fallback_application_name: 'threadmill',
        connectionTimeoutMillis: this.settings.timeout,
        // A new connection has to plan every statement again.
        idleTimeoutMillis: 60_000,
        allowExitOnIdle: true,
        keepAlive: true,
      });
    // An idle connection that breaks is dropped by the pool. Unheard, its error would end the process.
    pool.on('error', ignore);
    this.#open = { pool, newClient: () => new pg.Client(pool.options) };
  }

  async close(): Promise<void> {
    const pool = this.#open?.pool;
    this.#open = undefined;
    if (this.settings.pool) pool?.off('error', ignore);
    else await pool?.end();
  }

  /** A connection outside the pool, so that holding it takes nothing from the pool's owner. */
  newClient(): Client {
    return this.#opened().newClient().on('error', ignore);
  }

  call(name: string, ...values: unknown[]): Promise<Row[]> {
    return this.session((query) => query(this.#callOf(name, values), values));
  }

  /** Calls a function inside the caller's transaction. */
  async callIn(tx: unknown, name: string, ...values: unknown[]): Promise<Row[]> {
    if (!isObject(tx) || typeof tx.query !== 'function' || 'totalCount' in tx) {
      throw new InvalidOptionError(
        '"tx" must be the pg client on which you ran BEGIN, such as pool.connect() gives.',
      );
    }
    return run(tx as unknown as ClientBase, this.#callOf(name, values), values);
  }

  /** Lends one connection. After a failure it is closed, which also ends any transaction on it. */
  async session<T>(work: (query: Session) => Promise<T>, timeout = this.settings.timeout): Promise<T> {
    let client: PoolClient | undefined;
    let failed = false;
    const borrow = async (): Promise<T> => {
      const borrowed = await this.#opened().pool.connect();
      if (failed) {
        borrowed.release();
        throw new Error('The connection came too late.');
      }
      client = borrowed.on('error', ignore);
      return work((text, values) => run(borrowed, text, values));
    };
    try {
      return await this.within(borrow(), timeout);
    } catch (error) {
      failed = true;
      throw toStoreError(this.label, error);
    } finally {
      if (!failed) client?.off('error', ignore);
      client?.release(failed);
    }
  }

  /** Rejects if `work` takes too long. */
  within<T>(work: Promise<T>, timeout = this.settings.timeout): Promise<T> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`no answer within ${timeout} ms`)), timeout).unref();
      work.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  #opened() {
    if (this.#open) return this.#open;
    throw new StoreError(`The connection to ${this.label} is not open.`, { transient: false });
  }

  #callOf(name: string, values: unknown[]): string {
    return `SELECT * FROM ${this.quotedSchema}.${name}(${values.map((_, index) => `$${index + 1}`)})`;
  }
}
