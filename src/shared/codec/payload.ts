/**
 * A snapshot of a value. Plain data is its JSON, and `undefined` is the empty string. Other data is JSON
 * too, in which each value that JSON lacks is an object with the key `$threadmill`:
 *
 *     {"$threadmill":"value","of":{"born":{"$threadmill":"Date","of":"1815-12-10T00:00:00.000Z"}}}
 */
export type Payload = string | Parcel;

/** A snapshot that stays in this process, and keeps its buffers and long strings beside the JSON. */
export interface Parcel {
  readonly text: string;
  readonly attachments: readonly (string | ArrayBufferLike)[];
  /** The attachments that were moved in, not copied. Whoever decodes the parcel gets these very buffers. */
  readonly moved: readonly ArrayBuffer[];
}

export const TAG = '$threadmill';

/** The largest snapshot, not counting buffers that are moved or shared. */
export const MAX_BYTES = 256 * 2 ** 20;

/** The deepest nesting of objects, arrays, maps and sets. */
export const MAX_DEPTH = 500;

/** The size of a snapshot, counting a character as a byte. */
export function sizeOf(payload: Payload): number {
  if (typeof payload === 'string') return payload.length;
  let size = payload.text.length;
  for (const each of payload.attachments) size += typeof each === 'string' ? each.length : each.byteLength;
  return size;
}

export function isDetached(buffer: ArrayBufferLike): boolean {
  try {
    buffer.slice(0, 0);
    return false;
  } catch {
    return true;
  }
}

/** Whoever was given its moved buffers has moved them on, so it cannot be decoded again. */
export const isSpent = (payload: Payload): boolean =>
  typeof payload !== 'string' && payload.moved.some(isDetached);

export const holdsMovedBuffers = (payload: Payload): boolean =>
  typeof payload !== 'string' && payload.moved.length > 0;
