/** The oldest items of a buffer, kept from everyone else until they are released. */
export interface Hold {
  readonly items: string[];
  /** Removes the items, or puts them back where they were. Called once. */
  release(consumed: boolean): Promise<void>;
}

/** Where one buffer keeps its items, as encoded text. */
export interface Backlog {
  /** Stores all of the items or none. Calls do not overlap. */
  push(items: string[]): Promise<void>;
  /** Up to `count` items, or `undefined` if there are none. Calls do not overlap. */
  hold(count: number): Promise<Hold | undefined>;
  /** Held items included. */
  size(): Promise<number>;
  /** Called when no other call is under way. */
  close(): Promise<void>;
}
