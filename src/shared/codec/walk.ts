import { types } from 'node:util';
import { handleKindOf } from './handles.js';
import { isDetached, MAX_BYTES, MAX_DEPTH } from './payload.js';
import { EncodedValue, NO_TYPES, type Types } from './types.js';
import { Unstorable } from './unstorable.js';

/** A fault of the value as a whole, for which a path would only mislead. */
class TooMuch extends Unstorable {}

/** Adds a step to the path of an error from within a list or an object. */
export function within(key: string | number, error: unknown): unknown {
  if (!(error instanceof Unstorable) || error instanceof TooMuch) return error;
  const step = /^[A-Za-z_$][\w$]*$/.test(String(key)) ? `.${key}` : `[${JSON.stringify(key)}]`;
  return new Unstorable(step + error.path, error.problem);
}

export const notData = (value: unknown): Error => new Unstorable('', `is a ${typeof value}`);

export type Binary = ArrayBufferView | ArrayBufferLike;

type Kind = 'fields' | 'Date' | 'binary' | 'Map' | 'Set' | 'RegExp' | 'URL' | 'Error' | 'handle' | 'encoded';

/** What an object that is not a list is stored as. Throws `Unstorable`. */
export function storedAs(value: object): Kind {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return 'fields';
  if (ArrayBuffer.isView(value)) return 'binary';
  if (types.isDate(value)) return 'Date';
  if (types.isMap(value)) return 'Map';
  if (types.isSet(value)) return 'Set';
  if (types.isAnyArrayBuffer(value)) return 'binary';
  if (types.isRegExp(value)) return 'RegExp';
  if (value instanceof URL) return 'URL';
  if (types.isNativeError(value) || value instanceof Error) return 'Error';
  if (value instanceof EncodedValue) return 'encoded';
  if (!hasBehaviour(value)) return 'fields';
  if (handleKindOf(value)) return 'handle';
  throw new Unstorable(
    '',
    `is a ${value.constructor?.name || 'class instance'}, whose methods would be lost`,
  );
}

/** Whether an instance is more than its fields: its class has methods or accessors, or is built in. */
function hasBehaviour(value: object): boolean {
  let prototype = Object.getPrototypeOf(value);
  for (; Object.getPrototypeOf(prototype) !== null; prototype = Object.getPrototypeOf(prototype)) {
    if (Reflect.ownKeys(prototype).some((key) => key !== 'constructor')) return true;
  }
  return false;
}

/** Where the bytes of a buffer or a view are, and the name of its class. Throws `Unstorable`. */
export function partsOf(value: Binary): {
  kind: string;
  buffer: ArrayBufferLike;
  start: number;
  length: number;
} {
  const kind = Buffer.isBuffer(value) ? 'Buffer' : String(Reflect.get(value, Symbol.toStringTag));
  const buffer = ArrayBuffer.isView(value) ? value.buffer : value;
  if (isDetached(buffer)) throw new Unstorable('', 'is a buffer that was transferred away');
  return { kind, buffer, start: ArrayBuffer.isView(value) ? value.byteOffset : 0, length: value.byteLength };
}

/** The characters that a hole in a list takes as text. */
const HOLE = 28;

const CYCLE = 'is circular';

/** One walk over a value. Both forms of snapshot hold it to these bounds. */
export abstract class Walk<Result> {
  protected size = 0;
  /** Real data is seldom this deep, so only from here down is it searched for a cycle. */
  protected suspectDepth = 16;
  /** The containers from the root down, once the walk is deep enough to suspect a cycle. */
  protected ancestors: object[] | undefined = undefined;

  protected types: Types = NO_TYPES;
  /** What a plugin's type made of an object last. */
  protected encoded: EncodedValue | undefined = undefined;

  protected abstract walk(value: unknown, depth: number): Result;

  /** An object as a plugin's type encodes it, if it is of one. */
  protected asTyped(value: object): EncodedValue | undefined {
    if (this.types.isEmpty) return undefined;
    this.encoded = this.types.encode(value, this.encoded);
    return this.encoded;
  }

  protected root(value: unknown, depth: number): Result {
    try {
      return this.walk(value, depth);
    } catch (error) {
      // The path has gone round the cycle several times. A second walk, which checks from the root, gives the
      // shortest path.
      if (!(error instanceof Unstorable) || error.problem !== CYCLE) throw error;
      this.suspectDepth = this.size = 0;
      this.ancestors = undefined;
      this.walk(value, depth);
      throw error;
    }
  }

  protected count(bytes: number): void {
    this.size += bytes;
    if (this.size > MAX_BYTES) throw new TooMuch('', `is larger than ${MAX_BYTES / 2 ** 20} MB`);
  }

  /** `list[id] = value` makes a small list that is nearly all holes, and filling them could exhaust the heap. */
  protected countHoles(items: readonly unknown[]): void {
    if (items.length * HOLE > MAX_BYTES && items.includes(undefined))
      this.count(HOLE * (items.length - Object.values(items).length));
  }

  protected checkDepth(value: object, depth: number): void {
    if (depth > MAX_DEPTH) throw new TooMuch('', `is nested more than ${MAX_DEPTH} levels deep`);
    this.ancestors ??= [];
    this.ancestors.length = depth;
    if (this.ancestors.includes(value)) throw new Unstorable('', CYCLE);
    this.ancestors[depth] = value;
  }
}
