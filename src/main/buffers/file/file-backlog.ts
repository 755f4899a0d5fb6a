import { existsSync } from 'node:fs';
import { copyFile, type FileHandle, mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { BufferDamagedError } from '../../../shared/errors.js';
import type { Hold } from '../../../shared/item-buffer.js';
import type { Backlog } from '../backlog.js';
import { syncFolder } from './durable-file.js';
import { own } from './owner.js';
import { ReadAhead } from './read-ahead.js';
import { writeRecord } from './record.js';
import { type Recovered, recover, writeCursor } from './recovery.js';
import { type Segment, SegmentReader, SegmentWriter, segmentAt } from './segment.js';

export interface FileSettings {
  readonly folder: string;
  readonly memory: number;
  readonly segmentSize: number;
}

/**
 * A buffer in a folder of segment files. Items are numbered, and three numbers say where things stand:
 *
 *     consumed | in memory, and on disk | on disk only | not yet pushed
 *            start                    unread          end
 */
export class FileBacklog implements Backlog {
  readonly #segments: Segment[];
  readonly #cursor: FileHandle;
  readonly #ahead = new ReadAhead();
  #start: number;
  #end: number;
  #cursorLost: boolean;
  #writer: SegmentWriter | undefined;
  #reader: SegmentReader | undefined;
  /** Where in the reader's segment to look for the item `unread`. */
  #offset = 0;

  private constructor(
    private readonly settings: FileSettings,
    private readonly disown: () => Promise<void>,
    recovered: Recovered,
  ) {
    this.#segments = recovered.segments;
    this.#cursor = recovered.cursor;
    this.#start = recovered.start;
    this.#end = recovered.end;
    this.#cursorLost = recovered.cursorLost;
  }

  static async open(settings: FileSettings): Promise<FileBacklog> {
    const { folder, memory } = settings;
    const created = await mkdir(folder, { recursive: true });
    for (let path = folder; created && path.length >= created.length; path = dirname(path)) {
      await syncFolder(dirname(path));
    }
    const disown = await own(folder);
    try {
      return new FileBacklog(settings, disown, await recover(folder, memory / 2));
    } catch (error) {
      await disown();
      throw error;
    }
  }

  get #unread(): number {
    return this.#start + this.#ahead.length;
  }

  async push(items: string[]): Promise<void> {
    const record = writeRecord(this.#end, items);
    const writer = this.#writer?.fits(record) ? this.#writer : await this.#roll();
    await writer.append(record);
    // A consumer that keeps up never reads the disk.
    if (this.#unread === this.#end && this.#ahead.bytes + record.length <= this.settings.memory) {
      this.#ahead.add(items);
      this.#readerOf(writer.segment);
      this.#offset = writer.segment.size;
    }
    this.#end += items.length;
  }

  async hold(count: number): Promise<Hold | undefined> {
    if (this.#cursorLost) {
      this.#cursorLost = false;
      throw this.#damage('Its cursor could not be read, so items that were consumed may come again.');
    }
    while (this.#ahead.length < count && this.#unread < this.#end) {
      const resumesAt = await this.#readRecord();
      if (resumesAt === undefined) continue;
      // The items before the damage go out first.
      if (this.#ahead.length > 0) break;
      throw await this.#skipTo(resumesAt);
    }
    const items = this.#ahead.peek(count);
    if (items.length === 0) return undefined;
    return {
      items,
      release: async (consumed) => (consumed ? this.#advance(items.length, items) : undefined),
    };
  }

  async size(): Promise<number> {
    return this.#end - this.#start;
  }

  async close(): Promise<void> {
    try {
      await this.#seal();
      await this.#deleteConsumed();
    } finally {
      await this.#cursor.close().finally(this.disown);
    }
  }

  async #roll(): Promise<SegmentWriter> {
    await this.#seal();
    const writer = await SegmentWriter.create(
      segmentAt(this.settings.folder, this.#end),
      this.settings.segmentSize,
    );
    this.#segments.push(writer.segment);
    this.#writer = writer;
    return writer;
  }

  async #seal(): Promise<void> {
    const writer = this.#writer;
    this.#writer = undefined;
    await writer?.close();
  }

  #readerOf(segment: Segment): SegmentReader {
    if (this.#reader?.segment !== segment) {
      this.#reader = new SegmentReader(segment, this.settings.memory / 2);
      this.#offset = 0;
    }
    return this.#reader;
  }

  /** Reads one record ahead. If the item `unread` is missing, resolves to the number of the next one there is. */
  async #readRecord(): Promise<number | undefined> {
    const unread = this.#unread;
    const following = this.#segments.findIndex(({ first }) => first > unread);
    const segment = following === -1 ? this.#segments.at(-1) : this.#segments[following - 1];
    const limit = this.#segments[following]?.first ?? this.#end;
    const found = segment && (await this.#readerOf(segment).find(this.#offset));
    if (!found || found.first > unread) return Math.min(found?.first ?? limit, limit);
    this.#ahead.add(found.items.slice(unread - found.first));
    this.#offset = found.end;
    return undefined;
  }

  /** Gives up the items before `number`, but keeps a copy of their file, in which most may still be legible. */
  async #skipTo(number: number): Promise<BufferDamagedError> {
    const lost = number - this.#start;
    const segment = this.#segments.findLast(({ first }) => first <= this.#start);
    const copy = segment && existsSync(segment.path) && `${segment.path}.damaged`;
    if (copy) await copyFile(segment.path, copy);
    await this.#advance(lost, []);
    const evidence = copy ? `See the copy kept in ${copy}.` : 'A segment file is missing.';
    return this.#damage(`At least ${lost} of its items could not be read. ${evidence}`);
  }

  #damage(what: string): BufferDamagedError {
    return new BufferDamagedError(
      `The buffer in ${this.settings.folder} is damaged. ${what} The next call goes on with what is intact.`,
    );
  }

  /** Moves the start on by `count` items, of which `inMemory` were read ahead. */
  async #advance(count: number, inMemory: string[]): Promise<void> {
    await writeCursor(this.#cursor, this.#start + count);
    this.#start += count;
    this.#ahead.drop(inMemory);
    // The items are the caller's now, whatever happens here. A file that stays is tried again, last by `close`.
    await this.#deleteConsumed().catch(() => {});
  }

  async #deleteConsumed(): Promise<void> {
    for (let [oldest, next] = this.#segments; oldest; [oldest, next] = this.#segments) {
      if (oldest === this.#writer?.segment || (next?.first ?? this.#end) > this.#start) return;
      await rm(oldest.path, { force: true });
      this.#segments.shift();
    }
  }
}
