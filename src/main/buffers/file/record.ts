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

export function writeRecord(first: number, items: readonly string[]): Buffer {
  const body = items.join('\n');
  const record = Buffer.allocUnsafe(HEADER + Buffer.byteLength(body));
  MARK.copy(record);
  record.writeUInt8(VERSION, 3);
  record.writeUInt32LE(record.write(body, HEADER), 4);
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
export const readItems = (header: Header, body: Buffer): string[] | undefined =>
  crc32(body) === header.checksum ? body.toString().split('\n') : undefined;
