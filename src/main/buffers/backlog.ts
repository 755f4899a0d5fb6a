import type { Hold } from '../../shared/item-buffer.js';

export interface Held extends Hold {
  /**
   * In place of `release(true)`, where a hold can be lost: resolves to the indexes of the items that it did not remove,
   * since they are another consumer's by now.
   */
  remove?(): Promise<ReadonlySet<number>>;
}

/** Where one buffer keeps its items, as encoded text. */
export interface Backlog {
  /** Stores all of the items or none. Calls do not overlap. */
  push(items: string[]): Promise<void>;
  /** Up to `count` items, or `undefined` if there are none. The hold is released exactly once. */
  hold(count: number): Promise<Held | undefined>;
  /** Held items included. */
  size(): Promise<number>;
  /** Called when no other call is under way. */
  close(): Promise<void>;
}

/** What differs between a buffer in files and one on a connection. */
export interface Storage {
  /** Called on first use, and again after it failed. */
  open(): Promise<Backlog>;
  /** Pushes share a commit up to this size. */
  readonly commitBytes: number;
  /** Milliseconds between looks for items that nobody announced. */
  readonly pollEvery: number;
  /** Throws if an item cannot be kept here, before it can spoil a commit that others share. */
  admit?(items: readonly string[]): void;
}
