// What a job throws is kept in records and shown to operators. An HTTP client's error holds what explains the
// failure beside what cannot or must not be stored: sockets, functions, and the request with its credentials.
import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { isError } from './checks.js';
import { isDetached } from './codec/payload.js';

type Fields = Record<string, unknown>;

/** The status of an HTTP response, or of an error that stands for one, under either of its usual names. */
export function statusOf(value: Fields): number | undefined {
  const status = value.status ?? value.statusCode;
  return typeof status === 'number' ? status : undefined;
}

/** Headers with lower-case names, be they a `Headers`, a `Map` or a plain object. */
export function headersOf({ headers }: Fields): Map<string, unknown> | undefined {
  if (typeof headers !== 'object' || headers === null || Array.isArray(headers)) return undefined;
  const entries =
    Symbol.iterator in headers ? (headers as Iterable<[string, unknown]>) : Object.entries(headers);
  return new Map(Array.from(entries, ([name, value]) => [String(name).toLowerCase(), value]));
}

/** Copies of a value that can be stored and hold no credentials, each smaller than the one before. */
export function* storableCopies(value: unknown, limit: number): Generator<unknown> {
  for (let share = limit; share >= SMALLEST_SHARE; share /= 4) {
    const copier = new Copier(share, limit);
    const copy = copier.copy(value);
    if (copier.room >= 0) yield copy;
  }
}

const SMALLEST_SHARE = 16;

const REDACTED = '[redacted]';

const SECRET_NAME =
  '(?:proxy-)?authorization|(?:set-)?cookie|pass(?:word|wd|phrase)|(?:client[-_]?)?secret|secret[-_]?access[-_]?key|' +
  '(?:x-)?api[-_]?key|private[-_]?key|(?:access|refresh|session|auth|id)[-_]?token';
const SECRET_FIELD = new RegExp(`^(?:${SECRET_NAME})$`, 'i');
const SECRET_PARAMETER = new RegExp(
  `([?&](?:${SECRET_NAME}|key|token|sig|[\\w-]{0,20}signature)=)[^\\s&#"']+`,
  'gi',
);
const URL_PASSWORD = /(:\/\/[^\s/:@]{0,200}:)[^\s/]{1,2000}@/g;
const SECRET_HEADER =
  /^(?!www-authenticate|.*rate-?limit|idempotency-key).*(?:auth|cookie|key|token|secret|session)/;

/** Text without the credentials of any URL in it. */
export const redactUrls = (text: string): string =>
  text.replace(URL_PASSWORD, `$1${REDACTED}@`).replace(SECRET_PARAMETER, `$1${REDACTED}`);

const RESPONSE_FIELDS = [
  'status',
  'statusCode',
  'statusText',
  'statusMessage',
  'url',
  'headers',
  'data',
  'body',
  'text',
];

/** Stands for a value that is left out. */
const NOTHING = Symbol();

/** One walk over a value. Each text, list and depth is cut to `share`, and the walk gives up once `room` is used. */
class Copier {
  readonly #ancestors: object[] = [];
  readonly #maxItems: number;
  readonly #maxDepth: number;

  constructor(
    private readonly share: number,
    public room: number,
    /** The outermost message and stack are cut last. */
    private readonly messageShare = Math.max(share, room / 4),
  ) {
    this.#maxItems = Math.max(share / 8, 24);
    this.#maxDepth = Math.min(Math.max(share / 32, 3), 100);
  }

  copy(value: unknown): unknown {
    const copy = this.#walk(value);
    return copy === NOTHING ? undefined : copy;
  }

  #walk(value: unknown, share = this.share): unknown {
    this.room -= 2;
    if (typeof value === 'string') return this.#text(value, share);
    if (typeof value === 'function' || typeof value === 'symbol') return NOTHING;
    if (typeof value !== 'object' || value === null) return value;
    if (this.#ancestors.includes(value)) return '[Circular]';
    if (this.room < 0 || this.#ancestors.length >= this.#maxDepth) return NOTHING;
    this.#ancestors.push(value);
    try {
      return this.#object(value);
    } catch {
      // A getter or an iterator threw, and a failure must never be hidden by a second one.
      return NOTHING;
    } finally {
      this.#ancestors.pop();
    }
  }

  #text(text: string, share: number): string {
    // The margin keeps the cut from parting a password from the rest of its URL.
    const safe = redactUrls(text.slice(0, share + 4096));
    const kept = safe.length > share || text.length > share + 4096 ? `${safe.slice(0, share - 1)}…` : safe;
    this.room -= kept.length;
    return kept;
  }

  #object(value: object): unknown {
    if (Array.isArray(value)) return this.#items(value);
    if (isError(value)) return this.#error(value);
    if (types.isDate(value) || types.isRegExp(value)) return value;
    if (types.isSet(value)) return new Set(this.#items([...value]));
    if (types.isMap(value)) return new Map(this.#entries([...value.keys()], (key) => value.get(key)));
    if (value instanceof URL) return new URL(redactUrls(value.href));
    if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) return this.#binary(value);
    const fields = value as Fields;
    if (isRequest(fields)) return this.#request(fields);
    const prototype = Object.getPrototypeOf(value);
    if (prototype === null || Object.getPrototypeOf(prototype) === null) return this.#fields(fields);
    if (statusOf(fields) !== undefined && fields.headers) return this.#fields(fields, RESPONSE_FIELDS);
    // Sockets, streams, agents and clients say nothing about a failure, and lead to all that a process holds.
    if (value instanceof EventEmitter) return NOTHING;
    if (typeof fields.toJSON === 'function') return this.#walk(fields.toJSON());
    const keys = Object.keys(value).filter((key) => !key.startsWith('_'));
    return keys.length > 0 ? this.#fields(fields, keys) : NOTHING;
  }

  #error(error: Error): Error {
    const keys = new Set(['name', 'message', 'stack', 'code', ...Object.getOwnPropertyNames(error)]);
    return Object.setPrototypeOf(this.#fields(error as unknown as Fields, [...keys]), Error.prototype);
  }

  /** Its headers, query and body may each hold credentials under any name. */
  #request({ method, baseURL, url, path }: Fields): Fields {
    const address = url ?? path;
    const summary = { method, baseURL, url: address && String(address).replace(/[?#].*/s, '') };
    return this.#fields(summary, Object.keys(summary));
  }

  /** A key that is asked for by name is left out if it has no value. */
  #fields(fields: Fields, keys?: string[]): Fields {
    const read = (key: string) => {
      const field = key === 'headers' ? (safeHeaders(fields) ?? fields.headers) : fields[key];
      return field === undefined && keys ? NOTHING : field;
    };
    return Object.fromEntries(this.#entries(keys ?? Object.keys(fields), read));
  }

  #entries<Key>(keys: Key[], read: (key: Key) => unknown): [unknown, unknown][] {
    const entries: [unknown, unknown][] = [];
    const outermost = this.#ancestors.length === 1;
    for (const key of keys.slice(0, this.#maxItems)) {
      if (this.room < 0) break;
      let field: unknown;
      try {
        field = read(key);
      } catch {
        continue;
      }
      if (typeof field === 'string' && typeof key === 'string' && SECRET_FIELD.test(key)) field = REDACTED;
      const copy = this.#walk(
        field,
        outermost && (key === 'message' || key === 'stack') ? this.messageShare : this.share,
      );
      const name = copy === NOTHING ? NOTHING : this.#walk(key, this.messageShare);
      if (name !== NOTHING) entries.push([name, copy]);
    }
    return entries;
  }

  #items(items: unknown[]): unknown[] {
    return items.slice(0, this.#maxItems).map((item) => this.copy(item));
  }

  #binary(value: ArrayBufferView | ArrayBufferLike): unknown {
    const [buffer, start] = ArrayBuffer.isView(value) ? [value.buffer, value.byteOffset] : [value, 0];
    if (value.byteLength === 0 && isDetached(buffer)) return NOTHING;
    const length = Math.min(value.byteLength, Math.floor(this.share));
    this.room -= length;
    const whole = length === value.byteLength && !types.isSharedArrayBuffer(buffer);
    return whole ? value : Buffer.from(new Uint8Array(buffer, start, length));
  }
}

const isRequest = (value: Fields): boolean =>
  ((typeof value.headers === 'object' && !Array.isArray(value.headers)) || 'getHeaders' in value) &&
  ('method' in value || 'url' in value) &&
  statusOf(value) === undefined;

function safeHeaders(owner: Fields): Fields | undefined {
  const headers = headersOf(owner);
  return headers && Object.fromEntries([...headers].filter(([name]) => !SECRET_HEADER.test(name)));
}
