/**
 * The form of a snapshot that stays in this process: instructions for a stack machine, a byte to a character.
 * It is written in one pass, and read in a third of the time that JSON takes.
 *
 *     { id: 7, tags: ['a'] }      Start │ Integer 7 │ String 1 a │ List 1 │ String 13 ["id","tags"] │ NewShape
 *
 * An instruction is one byte, with its code in the low four bits and its number in the high four. A number of 15 or
 * more goes on in the next bytes, seven bits at a time. A long tape is cut into pieces, so that each side needs
 * only one small buffer.
 */
export const Op = {
  /** No JSON begins with this character. */
  Start: 0,
  /** Its number is its length, and its characters follow. */
  String: 1,
  Integer: 2,
  Negative: 3,
  /** Eight bytes follow. */
  Float: 4,
  /** Its number is an index of `CONSTANTS`. */
  Constant: 5,
  /** Takes that many values. */
  List: 6,
  /** Takes the values of the shape with that number. */
  Object: 7,
  /** Takes the JSON of a list of keys, which becomes the next shape, and then as `Object`. */
  NewShape: 8,
  /** Pushes the attachment with that number. */
  Attachment: 9,
  /** Takes a class of buffer. Its number is its length, and its bytes follow. */
  Bytes: 10,
  /** Takes a class, and a buffer of which it copies that many bytes. */
  Copy: 11,
  /** Takes a class, a buffer, a start and a length, and copies nothing. */
  View: 12,
  /** Takes one value. Its number is one of `Make`. */
  Make: 13,
  /** Takes a buffer that holds that many doubles. */
  Numbers: 14,
  /** Its number is its length in bytes, and its characters follow in UTF-16. */
  WideString: 15,
} as const;

export const Make = { Date: 0, Map: 1, Set: 2, BigInt: 3, FromText: 4, Typed: 5, File: 6 } as const;

export const CONSTANTS = [undefined, null, false, true] as const;

/** The usual classes of buffer. A tape gives one of these by its index, and any other by its name. */
export const CLASSES: readonly string[] = [
  'Buffer',
  'ArrayBuffer',
  'Uint8Array',
  'Float32Array',
  'Float64Array',
  'Int32Array',
  'Uint32Array',
  'Int16Array',
  'Uint16Array',
];

/** The smallest number that does not fit in its instruction. */
export const LONG_NUMBER = 15;

/** A piece is cut once it has this many bytes. */
export const PIECE = 8192;

/** A string or a buffer this long is an attachment. */
export const LONG_VALUE = 4096;

export const LONGEST_PIECE = PIECE + 2 * LONG_VALUE + 32;

export const isTape = (text: string): boolean => text.charCodeAt(0) === Op.Start;
