// A segment file is a run of records, and a record holds the items of one commit, as lines of JSON.
// Items are numbered from 0 for the life of the buffer. Numbers are little-endian.
//
//     0      3         4        8       12            20            24           28
//     | mark | version | length | count | first item  | CRC of body | CRC of 0-24 | body ...
//
// The mark starts with a byte that UTF-8 never uses, so the next record can be found after damage. The
// header has a checksum of its own, so that a damaged length is not taken for a write that was cut short.
import { crc32 } from 'node:zlib';
import { UnsupportedError } from '../../../shared/errors.js';

const VERSION = 1;
export const MARK = Buffer.from([0xff, 0x54, 0x4d]);
export const HEADER = 28;

export interface Header {
  /** Of the body, in bytes. */
  readonly length: number;
  readonly count: number;
  readonly first: number;
  readonly checksum: number;
}

/** V8 maps fresh pages for each large string, which costs more than filling it. So a body goes in pieces. */
const PIECE_ITEMS = 128;
const PIECE_BYTES = 32 * 1024;

const NEWLINE = 0x0a;

/** The record is made in `room` if it fits there. */
export function writeRecord(first: number, items: readonly string[], room?: Buffer): Buffer {
  const pieces: string[] = [];
  for (let at = 0; at < items.length; at += PIECE_ITEMS)
    pieces.push(items.slice(at, at + PIECE_ITEMS).join('\n'));
  const size = pieces.reduce((sum, piece, at) => sum + Buffer.byteLength(piece) + Math.min(at, 1), HEADER);
  const record = room && room.length >= size ? room.subarray(0, size) : Buffer.allocUnsafe(size);
  let end = HEADER;
  for (const piece of pieces) {
    if (end > HEADER) record[end++] = NEWLINE;
    end += record.write(piece, end);
  }
  MARK.copy(record);
  record.writeUInt8(VERSION, 3);
  record.writeUInt32LE(size - HEADER, 4);
  record.writeUInt32LE(items.length, 8);
  record.writeBigUInt64LE(BigInt(first), 12);
  record.writeUInt32LE(crc32(record.subarray(HEADER)), 20);
  record.writeUInt32LE(crc32(record.subarray(0, 24)), 24);
  return record;
}

/** `undefined` unless the bytes start with an intact header. */
export function readHeader(bytes: Buffer, path: string): Header | undefined {
  if (bytes.length < HEADER || bytes[0] !== MARK[0]) return undefined;
  if (bytes.readUInt32LE(24) !== crc32(bytes.subarray(0, 24))) return undefined;
  if (bytes.readUInt8(3) > VERSION) {
    throw new UnsupportedError(`${path} was written by a newer threadmill. Upgrade to open this buffer.`);
  }
  return {
    length: bytes.readUInt32LE(4),
    count: bytes.readUInt32LE(8),
    first: Number(bytes.readBigUInt64LE(12)),
    checksum: bytes.readUInt32LE(20),
  };
}

/** `undefined` unless the body is intact. */
export function readItems(header: Header, body: Buffer): string[] | undefined {
  if (crc32(body) !== header.checksum) return undefined;
  const items: string[] = [];
  for (let start = 0; start < body.length; ) {
    const newline = body.indexOf(NEWLINE, start + PIECE_BYTES);
    const end = newline < 0 ? body.length : newline;
    for (const item of body.toString('utf8', start, end).split('\n')) items.push(item);
    start = end + 1;
  }
  return items;
}
