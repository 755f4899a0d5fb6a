import type { FileHandle } from 'node:fs/promises';
import { writeDurably } from './durable-file.js';
import { HEADER, readHeader, readItems, writeRecord } from './record.js';

/** The numbers from the first up to, but without, the second. */
export type Range = readonly [from: number, to: number];

/** The items that the newest segment held when the buffer was closed. No other file would show that it is gone. */
export interface Newest {
  readonly first: number;
  readonly end: number;
}

/**
 * Which items are consumed: all before `start`, and those in the gaps that arise when later items are
 * consumed while earlier ones are held. Its file is one record, with `start` for `first`, a line for each gap,
 * and after closing a line for the newest segment.
 */
export class Cursor {
  constructor(
    readonly start: number,
    /** In order, and touching neither `start` nor each other. */
    readonly gaps: readonly Range[] = [],
  ) {}

  /** `undefined` if the file is empty or damaged. */
  static async read(
    file: FileHandle,
    path: string,
  ): Promise<{ cursor: Cursor; newest?: Newest } | undefined> {
    const bytes = await file.readFile();
    const header = readHeader(bytes, path);
    if (!header) return undefined;
    const lines = readItems(header, bytes.subarray(HEADER, HEADER + header.length));
    if (!lines) return undefined;
    const values = lines.map((line): Range | Newest => JSON.parse(line));
    const gaps = values.filter((each): each is Range => !('end' in each));
    return { cursor: new Cursor(header.first, gaps), newest: values.find((each) => 'end' in each) };
  }

  write(file: FileHandle, newest?: Newest): Promise<void> {
    const lines = (newest ? [...this.gaps, newest] : this.gaps).map((each) => JSON.stringify(each));
    return writeDurably(file, writeRecord(this.start, lines), 0);
  }

  /** No item from this number on is consumed. */
  get reach(): number {
    return this.gaps.at(-1)?.[1] ?? this.start;
  }

  /** The cursor once these are consumed too. */
  past(ranges: readonly Range[]): Cursor {
    let { start } = this;
    const gaps: [number, number][] = [];
    for (const [from, to] of [...this.gaps, ...ranges].sort(([a], [b]) => a - b)) {
      const last = gaps.at(-1);
      if (from <= start) start = Math.max(start, to);
      else if (last && from <= last[1]) last[1] = Math.max(last[1], to);
      else gaps.push([from, to]);
    }
    return new Cursor(start, gaps);
  }

  /** The parts of a range that are not consumed. */
  left([from, to]: Range): Range[] {
    const starts = [this.start, ...this.gaps.map(([, end]) => end)];
    return starts
      .map((start, at): Range => [Math.max(start, from), Math.min(this.gaps[at]?.[0] ?? to, to)])
      .filter(([first, end]) => first < end);
  }

  countLeft(range: Range): number {
    return this.left(range).reduce((count, [from, to]) => count + to - from, 0);
  }
}
