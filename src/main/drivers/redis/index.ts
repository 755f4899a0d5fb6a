import { aBoolean, aName, check, isObject, shape } from '../../../shared/checks.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import type { Driver } from '../driver.js';
import { Senders } from '../senders.js';
import { add } from './add.js';
import { RedisCells } from './cells.js';
import { claim, extend } from './claim.js';
import type { Client } from './client.js';
import { RedisConnection } from './connection.js';
import { RedisFlow } from './flow.js';
import { inspect } from './inspect.js';
import { RedisJournals } from './journals.js';
import { poll } from './poll.js';
import { RedisRecords } from './records.js';
import { settle } from './settle.js';

/** Where Redis is: give `url` or `client`. */
export interface RedisOptions {
  /** `redis://user:password@host:port/database`, or `rediss://` for TLS. */
  url?: string;
  /** Your own ioredis `Redis` or `Cluster`. It is left open when the mill closes. */
  client?: Client;
  /** Keeps mills that share a database apart. By default the URL's `?prefix=`, or else `'threadmill'`. */
  prefix?: string;
  /** Opens a server that would lose jobs in a crash. By default the URL's `?volatile=`, or else `false`. */
  volatile?: boolean;
}

// These two do not echo what they got, since it may hold a password.
const readOptions = shape({
  url(value, what) {
    const url = typeof value === 'string' && URL.canParse(value) ? new URL(value) : undefined;
    // An "@" after the host means that a "?" or "#" has cut the password short.
    const whole = url?.host && !/^[^=]*@/.test(url.search + url.hash);
    if (whole && /^rediss?:$/.test(url.protocol) && /^\/?\d*$/.test(url.pathname)) return url;
    throw new InvalidOptionError(
      `${what} must look like redis://user:password@host:6379/0, with the password percent-encoded.`,
    );
  },
  client(value, what) {
    if (isObject(value) && 'isCluster' in value) return value as unknown as Client;
    throw new InvalidOptionError(`${what} must be a Redis or a Cluster from the package "ioredis".`);
  },
  prefix: aName,
  volatile: aBoolean,
});

const aPrefix = check('text without braces', (value): value is string => /^[^{}]+$/.test(String(value)));

const aFlag = check('true or false', (value): value is string => value === 'true' || value === 'false');

/** A driver that keeps jobs in Redis or Valkey. */
export function redis(options: RedisOptions): Driver {
  // The check of its shape would show a URL that was given in place of the options.
  const given = typeof options === 'string' ? { url: options } : options;
  const { url, client, prefix, volatile } = readOptions(given, 'The options of redis()');
  const source = url ?? client;
  if (!source || (url && client)) throw new InvalidOptionError('redis() needs either "url" or "client".');
  const connection = new RedisConnection(
    source,
    aPrefix(prefix ?? url?.searchParams.get('prefix') ?? 'threadmill', 'The Redis prefix'),
  );
  const acceptsLoss =
    volatile ?? aFlag(url?.searchParams.get('volatile') ?? 'false', 'The Redis URL\'s "volatile"') === 'true';
  const senders = new Senders();
  return {
    traits: {
      label: connection.label,
      durable: true,
      maxBytes: 16 * 2 ** 20,
      pollEvery: 1000,
      transactions: false,
      inOrder: true,
    },
    async open(report) {
      try {
        await connection.open(report);
        await inspect(connection, acceptsLoss);
      } catch (error) {
        connection.close();
        throw error;
      }
    },
    close: async () => connection.close(),
    add: (jobs, context) => add(connection, jobs, context),
    claim: (request) => claim(connection, request),
    extend: (reports, lease) => extend(connection, reports, lease),
    settle: (settlements, parks) =>
      senders.send((receipt) => settle(connection, settlements, parks, receipt)),
    poll: (reapBy) => poll(connection, reapBy),
    channel: connection,
    records: new RedisRecords(connection, senders),
    cells: new RedisCells(connection),
    flow: new RedisFlow(connection, senders),
    journals: new RedisJournals(connection, senders),
  };
}

export const fromUrl = (url: string): Driver => redis({ url });
