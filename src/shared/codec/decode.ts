import { types } from 'node:util';
import * as errors from '../errors.js';
import { encodeText } from './encode.js';
import { type Parcel, type Payload, TAG } from './payload.js';

/** Makes a fresh value from a snapshot. With `last`, its buffers are handed over instead of copied. */
export function decode(payload: Payload, last = false): unknown {
  if (typeof payload !== 'string') return revive(JSON.parse(payload.text), { ...payload, last });
  if (payload === '') return undefined;
  const tree: unknown = JSON.parse(payload);
  return isTagged(tree) ? revive(tree, NO_ATTACHMENTS) : tree;
}

/** A snapshot as a store holds it. */
export function asText(payload: Payload): string {
  return typeof payload === 'string' ? payload : encodeText(decode(payload, true));
}

interface Source extends Omit<Parcel, 'text'> {
  last: boolean;
}

const NO_ATTACHMENTS: Source = { attachments: [], moved: [], last: false };

const isTagged = (tree: unknown): tree is { [TAG]: string; of: unknown } =>
  typeof tree === 'object' && tree !== null && TAG in tree;

function revive(tree: unknown, source: Source): unknown {
  if (typeof tree !== 'object' || tree === null) return tree;
  if (isTagged(tree)) return untag(tree[TAG], revive(tree.of, source), source);
  const fields = tree as Record<string, unknown>;
  for (const key of Object.keys(fields)) fields[key] = revive(fields[key], source);
  return fields;
}

/** The casts hold for all that `encode` writes. */
function untag(kind: string, of: unknown, source: Source): unknown {
  switch (kind) {
    case 'value':
    case 'undefined':
      return of;
    case 'string':
      return source.attachments[Number(of)];
    case 'number':
      return Number(of);
    case 'BigInt':
      return BigInt(String(of));
    case 'Date':
      return new Date(String(of));
    case 'URL':
      return new URL(String(of));
    case 'RegExp':
      return new RegExp(...(of as [string, string]));
    case 'Map':
      return new Map(of as [unknown, unknown][]);
    case 'Set':
      return new Set(of as unknown[]);
    case 'Object':
      return Object.fromEntries(of as [string, unknown][]);
    case 'Error':
      return toError(of as Record<string, unknown>);
    default:
      return toBinary(kind, ...bytesOf(of, source));
  }
}

const ERROR_CLASSES = new Map<unknown, { prototype: object }>(
  Object.entries({ ...errors, TypeError, RangeError, SyntaxError, ReferenceError, URIError, AggregateError }),
);

const HIDDEN_FIELDS = new Set(['name', 'message', 'stack', 'cause', 'errors']);

function toError(fields: Record<string, unknown>): Error {
  const error = Object.setPrototypeOf(new Error(), (ERROR_CLASSES.get(fields.name) ?? Error).prototype);
  for (const [key, value] of Object.entries(fields)) {
    const enumerable = !HIDDEN_FIELDS.has(key);
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  return error;
}

function bytesOf(of: unknown, source: Source): [buffer: ArrayBufferLike, start: number, length: number] {
  if (typeof of === 'string') {
    const { buffer } = new Uint8Array(Buffer.from(of, 'base64'));
    return [buffer, 0, buffer.byteLength];
  }
  const [index, start, length] = of as [number, number, number];
  const buffer = source.attachments[index] as ArrayBufferLike;
  const handOver = source.last || types.isSharedArrayBuffer(buffer) || source.moved.includes(buffer);
  return [handOver ? buffer : buffer.slice(0), start, length];
}

const VIEW = /^(?:DataView|(?:Big)?(?:Int|Uint|Float)\d+(?:Clamped)?Array)$/;

function toBinary(kind: string, buffer: ArrayBufferLike, start: number, length: number): unknown {
  if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') return buffer;
  if (kind === 'Buffer') return Buffer.from(buffer, start, length);
  if (!VIEW.test(kind))
    throw new errors.InvalidDataError(`Stored data holds an unknown kind of value: ${kind}.`);
  const View = Reflect.get(globalThis, kind);
  return new View(buffer, start, length / (View.BYTES_PER_ELEMENT ?? 1));
}
