import { type FileHandle, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Cursor } from './cursor.js';
import { openDurable } from './durable-file.js';
import { listSegments, type Segment, SegmentReader, segmentAt } from './segment.js';

/** A buffer's folder as its last owner left it, however that one ended. */
export interface Recovered {
  readonly segments: Segment[];
  readonly cursorFile: FileHandle;
  readonly cursor: Cursor;
  /** The number that the next item gets. */
  readonly end: number;
  /** The cursor could not be read, so it stands at the oldest item on disk. */
  readonly cursorLost: boolean;
}

/** Reads only the cursor and the newest segment, so opening takes no longer when the buffer is long. */
export async function recover(folder: string, windowSize: number): Promise<Recovered> {
  const path = join(folder, 'cursor');
  const cursorFile = await openDurable(path);
  try {
    const saved = await Cursor.read(cursorFile, path);
    const segments = await listSegments(folder);
    const cursor = saved?.cursor ?? new Cursor(segments[0]?.first ?? 0);
    const newest = segments.at(-1);
    const found = newest ? await endOf(new SegmentReader(newest, windowSize), cursor.reach) : cursor.reach;
    // The items of a file that is gone keep their numbers, like damaged ones.
    const gone = saved?.newest && saved.newest.first > (newest?.first ?? -1) ? saved.newest : undefined;
    const end = Math.max(found, gone?.end ?? 0);
    if (newest?.first === end) {
      // It holds only a torn record, and the next segment will need its name.
      segments.pop();
      await rm(newest.path);
    }
    if (gone) segments.push(segmentAt(folder, gone.first));
    if (!saved && !newest) await cursor.write(cursorFile);
    return { segments, cursorFile, cursor, end, cursorLost: !saved && segments.length > 0 };
  } catch (error) {
    await cursorFile.close();
    throw error;
  }
}

/** Damaged items keep their numbers, so that the reader misses them when it gets there. */
async function endOf(reader: SegmentReader, reach: number): Promise<number> {
  let end = reader.segment.first;
  let offset = 0;
  for (let found = await reader.find(0); found; found = await reader.find(offset)) {
    end = found.first + found.items.length;
    offset = found.end;
  }
  const damaged = await reader.damagedFrom(offset);
  return Math.max(end + damaged, reach + Math.min(damaged, 1));
}
