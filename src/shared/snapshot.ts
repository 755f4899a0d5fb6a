import { types as util } from 'node:util';
import { decode } from './codec/decode.js';
import { encode, type Transfer } from './codec/encode.js';
import { encodeText } from './codec/encode-text.js';
import type { Payload } from './codec/payload.js';
import type { Types } from './codec/types.js';
import { Unstorable } from './codec/unstorable.js';
import { InvalidDataError } from './errors.js';

/** Takes a snapshot of a job's data or result, or throws `INVALID_DATA` with the path of what is amiss. */
export function snapshot(
  value: unknown,
  role: 'data' | 'result',
  name: string,
  durable: boolean,
  types: Types,
  transfer?: Transfer,
  inBlocks?: boolean,
): Payload {
  try {
    return durable ? encodeText(value, types) : encode(value, types, transfer, inBlocks);
  } catch (error) {
    throw explain(
      error,
      role,
      role === 'data' ? `Job "${name}" got data` : `Job "${name}" returned a result`,
    );
  }
}

/** Takes a snapshot as text, or throws `INVALID_DATA`. `root` and `subject` are as for `explain`. */
export function snapshotText(value: unknown, types: Types, root: string, subject: string): string {
  try {
    return encodeText(value, types);
  } catch (error) {
    throw explain(error, root, subject);
  }
}

/** A job's data as it is now, for a call that can store it only later. */
export const copyOf = (data: unknown, name: string, types: Types): unknown =>
  decode(snapshot(data, 'data', name, false, types), true, types.lenient);

/** Turns the codec's refusal into the user's error. `subject` is, say, `Job "a" got data`. */
export function explain(error: unknown, root: string, subject: string): unknown {
  if (!(error instanceof Unstorable)) return error;
  return new InvalidDataError(
    `${subject} that cannot be stored: ${root}${error.path} ${error.problem}. Pass plain values, such as an id.`,
  );
}

const isPortable = (each: unknown): boolean => typeof each === 'string' || util.isArrayBuffer(each);

/** Refuses a snapshot that is to cross between processes, if it holds what only threads can share. */
export function checkPortable(payload: Payload, subject: string, root = 'value'): void {
  if (typeof payload === 'string' || payload.attachments.every(isPortable)) return;
  try {
    // Text can hold no such thing either, and its walk knows the path.
    encodeText(decode(payload));
  } catch (error) {
    if (!(error instanceof Unstorable)) throw error;
    throw new InvalidDataError(
      `${subject} that cannot pass between processes: ${root}${error.path} ${error.problem}. Pass a copy of its bytes.`,
    );
  }
}
