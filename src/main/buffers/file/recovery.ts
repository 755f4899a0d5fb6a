import { type FileHandle, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { openDurable, writeDurably } from './durable-file.js';
import { HEADER, readHeader, writeRecord } from './record.js';
import { listSegments, type Segment, SegmentReader } from './segment.js';

/** A buffer's folder as its last owner left it, however that one ended. */
export interface Recovered {
  readonly segments: Segment[];
  /** Holds one record without items, whose `first` is the `start`. */
  readonly cursor: FileHandle;
  /** The number of the oldest item that is not consumed. */
  readonly start: number;
  /** The number that the next item gets. */
  readonly end: number;
  /** The cursor could not be read, so `start` is the oldest item on disk. */
  readonly cursorLost: boolean;
}

export const writeCursor = (cursor: FileHandle, start: number): Promise<void> =>
  writeDurably(cursor, writeRecord(start, []), 0);

/** Reads only the cursor and the newest segment, so opening takes no longer when the buffer is long. */
export async function recover(folder: string, windowSize: number): Promise<Recovered> {
  const path = join(folder, 'cursor');
  const cursor = await openDurable(path);
  try {
    const { buffer, bytesRead } = await cursor.read(Buffer.alloc(HEADER), 0, HEADER, 0);
    const saved = readHeader(buffer.subarray(0, bytesRead), path)?.first;
    const segments = await listSegments(folder);
    const start = saved ?? segments[0]?.first ?? 0;
    const newest = segments.at(-1);
    const end = newest ? await endOf(new SegmentReader(newest, windowSize), start) : start;
    if (newest?.first === end) {
      // It holds only a torn record, and the next segment will need its name.
      segments.pop();
      await rm(newest.path);
    }
    if (saved === undefined && !newest) await writeCursor(cursor, start);
    return { segments, cursor, start, end, cursorLost: saved === undefined && segments.length > 0 };
  } catch (error) {
    await cursor.close();
    throw error;
  }
}

/** Damaged items keep their numbers, so that the reader misses them when it gets there. */
async function endOf(reader: SegmentReader, start: number): Promise<number> {
  let end = reader.segment.first;
  let offset = 0;
  for (let found = await reader.find(0); found; found = await reader.find(offset)) {
    end = found.first + found.items.length;
    offset = found.end;
  }
  const damaged = await reader.damagedFrom(offset);
  return Math.max(end + damaged, start + Math.min(damaged, 1));
}
