import type { MessagePort } from 'node:worker_threads';
import { bytesOf, isPort } from './handles.js';

/**
 * A snapshot of a value, of which `undefined` is the empty string. One that stays in this process is a tape: see
 * `tape.ts`. One for a store is JSON, in which each value that JSON lacks is an object with the key `$threadmill`:
 *
 *     {"$threadmill":"value","of":{"born":{"$threadmill":"Date","of":"1815-12-10T00:00:00.000Z"}}}
 */
export type Payload = string | Parcel;

/** A long string, a buffer, or one of the objects in `handles.ts`. */
export type Attachment = string | object;

export type Movable = ArrayBuffer | MessagePort;

/** A tape that is long, or that has buffers or long strings beside it. */
export interface Parcel {
  readonly pieces: readonly string[];
  readonly attachments: readonly Attachment[];
  /** The attachments that were moved in, not copied. Whoever decodes the parcel gets these very objects. */
  readonly moved: readonly Movable[];
  /** In the data of a rerun: what plugins captured at its call. */
  readonly captured?: Readonly<Record<string, string>>;
  /**
   * Set by `stow`, for a completed job's record. The first attachment is then a block, and there is a span for each
   * piece and attachment that the parcel had. One that is not in the block has none, and follows it as an attachment.
   */
  readonly stowed?: { readonly pieces: number; readonly spans: readonly (Span | undefined)[] };
}

/** Where in a block a string is, or without an encoding a buffer. */
export interface Span {
  readonly start: number;
  readonly end: number;
  readonly encoding: 'latin1' | 'utf16le' | undefined;
}

/** Stands for a snapshot that was too large to keep. */
export const DROPPED: Parcel = { pieces: [], attachments: [], moved: [] };

export const TAG = '$threadmill';

/** The tag of a value of a plugin's type is this and the type's name. */
export const TYPE_TAG = 'plugin:';

/** The largest snapshot, not counting buffers that are moved or shared. */
export const MAX_BYTES = 256 * 2 ** 20;

/** From this size on, a buffer goes in a block, and the record of a `run` lets go of its data or result. */
export const LARGE_BYTES = 2 ** 16;

/** The deepest nesting of objects, arrays, maps and sets. */
export const MAX_DEPTH = 500;

/** The size of a snapshot, counting a character as a byte. */
export function sizeOf(payload: Payload): number {
  if (typeof payload === 'string') return payload.length;
  let size = 0;
  for (const piece of payload.pieces) size += piece.length;
  for (const each of payload.attachments) size += typeof each === 'string' ? each.length : bytesOf(each);
  return size;
}

/** The size of a text that takes as long to read. A buffer is at most copied, so ten of its bytes count as one. */
export function weightOf(payload: Payload): number {
  let weight = sizeOf(payload);
  if (typeof payload !== 'string')
    for (const each of payload.attachments) if (typeof each !== 'string') weight -= 0.9 * bytesOf(each);
  return Math.round(weight);
}

export function isDetached(buffer: ArrayBufferLike): boolean {
  if (buffer.byteLength > 0) return false;
  try {
    buffer.slice(0, 0);
    return false;
  } catch {
    return true;
  }
}

/** It was dropped, or whoever was given its moved buffers has moved them on, so it cannot be decoded again. */
export const isSpent = (payload: Payload): boolean =>
  typeof payload !== 'string' &&
  (payload === DROPPED || payload.moved.some((each) => !isPort(each) && isDetached(each)));

export const holdsMovedBuffers = (payload: Payload): boolean =>
  typeof payload !== 'string' && payload.moved.length > 0;
