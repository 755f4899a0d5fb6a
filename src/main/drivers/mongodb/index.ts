import type { ClientSession, MongoClient } from 'mongodb';
import { aName, check, isObject, shape } from '../../../shared/checks.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import { byPosition } from '../cursor.js';
import type { Driver } from '../driver.js';
import { pageOfLines } from '../lines.js';
import { read, swap } from './cells.js';
import { claim, extend } from './claim.js';
import { MongoConnection } from './connection.js';
import { count } from './count.js';
import { write } from './entries.js';
import { post } from './events.js';
import { keys, tenants, update } from './flow.js';
import { polledHints, tailedHints } from './hints.js';
import { add } from './intake.js';
import { tallyLines } from './lines.js';
import { list } from './list.js';
import { readPages } from './pages.js';
import { poll } from './poll.js';
import { cancel, get, remove } from './records.js';
import { revive } from './revive.js';
import { settle } from './settle.js';
import { trim } from './trim.js';

/** Where MongoDB is: give `url` or `client`. */
export interface MongodbOptions {
  /** `mongodb://user:password@host:port/database`, or `mongodb+srv://`. */
  url?: string;
  /** Your own client, which `tx` needs. It is left open when the mill closes. */
  client?: MongoClient;
  /** By default the one that the URL or the client names. */
  database?: string;
  /** Starts the name of each collection. By default `'threadmill'`. */
  prefix?: string;
}

// The first two do not echo what they got, since it may hold a password.
const readOptions = shape({
  url(value, what) {
    if (typeof value === 'string' && /^mongodb(\+srv)?:\/\//.test(value)) return value;
    throw new InvalidOptionError(`${what} must look like mongodb://user:password@host:27017/database.`);
  },
  client(value, what) {
    if (isObject(value) && 'startSession' in value && 'options' in value)
      return value as unknown as MongoClient;
    throw new InvalidOptionError(`${what} must be a MongoClient from the package "mongodb".`);
  },
  database: aName,
  prefix: check(
    'up to 64 letters, digits, "_" and "-"',
    (value): value is string => typeof value === 'string' && /^[\w-]{1,64}$/.test(value),
  ),
});

function sessionOf(tx: unknown, client: MongoClient | undefined): ClientSession {
  const session = tx as ClientSession | null;
  if (client && typeof session?.inTransaction === 'function' && session.inTransaction()) return session;
  throw new InvalidOptionError(
    'On MongoDB, "tx" must be a session with a transaction in progress, from the client given as mongodb({ client }).',
  );
}

/** A driver that keeps jobs in MongoDB, standalone or a replica set. */
export function mongodb(options: MongodbOptions): Driver {
  // The check of its shape would show a URL that was given in place of the options.
  const given = typeof options === 'string' ? { url: options } : options;
  const { url, client, database, prefix = 'threadmill' } = readOptions(given, 'The options of mongodb()');
  const source = url ?? client;
  if (!source || (url && client)) throw new InvalidOptionError('mongodb() needs either "url" or "client".');
  const mongo = new MongoConnection({ source, database, prefix });
  const hints = mongo.strict ? polledHints : tailedHints;
  let listening: AbortController | undefined;
  // Swaps commit one at a time, so those of one process would only make each other start again.
  let lastSwap: Promise<unknown> = Promise.resolve();

  const send = (hint: string) => void mongo.call((store) => hints.send(store, hint)).catch(() => {});

  return {
    // A document holds 16 MB: data, next data or a result, and a trail.
    traits: { label: mongo.label, durable: true, maxBytes: 4 * 2 ** 20, pollEvery: 1000, transactions: true },
    open: (report) => mongo.open(report),
    async close(signal) {
      listening?.abort();
      await mongo.close(signal);
    },
    async add(jobs, { tx, hint, receipt }) {
      if (tx !== undefined) return add(mongo.store, jobs, { session: sessionOf(tx, client) });
      const duplicates = await mongo.call((store) => add(store, jobs, { receipt }), jobs.length);
      if (hint !== undefined) send(hint);
      return duplicates;
    },
    claim(request) {
      mongo.calls.lease = request.lease;
      return mongo.call((store) => claim(store, request));
    },
    extend(reports, lease) {
      mongo.calls.lease = lease;
      return mongo.calls.repeating(() =>
        mongo.call((store) => extend(store, reports, lease), reports.length),
      );
    },
    settle: (settlements, parks) =>
      mongo.call((store) => settle(store, settlements, parks), settlements.length),
    poll: (reapBy) => mongo.call((store) => poll(store, reapBy)),
    channel: {
      send,
      async listen(listener) {
        if (mongo.hasOneConnection && !mongo.strict) return;
        listening = new AbortController();
        const { signal } = listening;
        await mongo.call((store) => hints.listen(store, listener, signal));
      },
    },
    records: {
      get: (ids, options) =>
        options?.tx === undefined
          ? mongo.call((store) => get(store, ids, options?.brief))
          : get(mongo.store, ids, options.brief, sessionOf(options.tx, client)),
      list: (query) => mongo.call((store) => list(store, byPosition(query))),
      count: (options) => mongo.call((store) => count(store, options?.brief)),
      lines: (query) => pageOfLines(query, (range) => mongo.call((store) => tallyLines(store, query, range))),
      cancel: (ids, options) => mongo.call((store) => cancel(store, ids, options), ids.length),
      revive: (ids) => mongo.call((store) => revive(store, ids), ids.length),
      remove: (ids) => mongo.call((store) => remove(store, ids), ids.length),
      trim: (bound) => mongo.call((store) => trim(store, bound)),
    },
    flow: {
      update: (changes) => mongo.call((store) => update(store, changes), changes.length),
      tenants: (query) => mongo.call((store) => tenants(store, query)),
      keys: (query) => mongo.call((store) => keys(store, query)),
    },
    journals: {
      write: (writes) =>
        mongo.call(
          (store) => write(store, writes),
          writes.reduce((sum, { entries }) => sum + 1 + entries.length, 0),
        ),
      post: (posts, most) => mongo.call((store) => post(store, posts, most), posts.length),
      read: (queries, bytes) => mongo.call((store) => readPages(store, queries, bytes), queries.length),
    },
    cells: {
      read: (which) => mongo.calls.repeating(() => mongo.call((store) => read(store, which))),
      swap(changes) {
        const previous = lastSwap;
        const swapped = mongo.call((store) => previous.then(() => swap(store, changes)));
        lastSwap = swapped.catch(() => {});
        return swapped;
      },
    },
  };
}

export const fromUrl = (url: string): Driver => mongodb({ url });
