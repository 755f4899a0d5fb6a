import type { Before } from '../../../shared/heap.js';

const CHUNK = 80;

/**
 * Items in a strict order, in short arrays so that a change moves few of them. Both ends cost O(1), as does a
 * search near the last one, and the rest O(log n). An item must be removed before its key changes.
 */
export class SortedList<Key, Item extends Key = Key> {
  /** None is empty. */
  #chunks: Item[][] = [];
  #size = 0;
  /** The chunk in which the last search ended. */
  #recent = 0;

  constructor(private readonly before: Before<Key>) {}

  get size(): number {
    return this.#size;
  }

  get first(): Item | undefined {
    return this.#size > 0 ? this.#chunks[0]?.[0] : undefined;
  }

  get last(): Item | undefined {
    return this.#chunks.at(-1)?.at(-1);
  }

  insert(item: Item): void {
    const chunks = this.#chunks;
    if (this.#size++ === 0) {
      this.#chunks = [[item]];
    } else if (this.#endsBefore(chunks.length - 1, item)) {
      const last = chunks[chunks.length - 1] as Item[];
      if (last.length < CHUNK) last.push(item);
      else chunks.push([item]);
    } else {
      const at = this.#chunkOf(item);
      const chunk = chunks[at] as Item[];
      chunk.splice(this.#indexIn(chunk, item), 0, item);
      if (chunk.length > CHUNK) chunks.splice(at, 1, chunk.slice(0, CHUNK / 2), chunk.slice(CHUNK / 2));
    }
  }

  /** Removes an item that is in the list. */
  remove(item: Item): void {
    const isFirst = item === this.first;
    const at = isFirst ? 0 : this.#chunkOf(item);
    const chunk = this.#chunks[at] as Item[];
    if (isFirst) chunk.shift();
    else chunk.splice(this.#indexIn(chunk, item), 1);
    if (chunk.length === 0) this.#chunks.splice(at, 1);
    this.#size--;
  }

  /** The first item that is not before this key. */
  firstFrom(key: Key): Item | undefined {
    const chunk = this.#chunks[this.#chunkOf(key)];
    return chunk?.[this.#indexIn(chunk, key)];
  }

  countBefore(key: Key): number {
    const at = this.#chunkOf(key);
    const earlier = this.#chunks.slice(0, at).reduce((sum, chunk) => sum + chunk.length, 0);
    return earlier + this.#indexIn(this.#chunks[at] ?? [], key);
  }

  /** The items that are before this key, last first. The list must not change meanwhile. */
  *downFrom(key: Key): Generator<Item> {
    for (let at = this.#chunkOf(key); at >= 0; at--) {
      const chunk = this.#chunks[at] ?? [];
      for (let index = this.#indexIn(chunk, key) - 1; index >= 0; index--) yield chunk[index] as Item;
    }
  }

  /** The list must not change meanwhile. */
  *[Symbol.iterator](): Generator<Item> {
    for (const chunk of this.#chunks) yield* chunk;
  }

  /** The first chunk that does not end before the key, or the number of chunks. */
  #chunkOf(key: Key): number {
    let low = 0;
    let high = this.#chunks.length;
    const recent = this.#recent;
    if (recent < high && !this.#endsBefore(recent, key)) {
      if (recent === 0 || this.#endsBefore(recent - 1, key)) return recent;
      high = recent;
    }
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#endsBefore(middle, key)) low = middle + 1;
      else high = middle;
    }
    this.#recent = low;
    return low;
  }

  #endsBefore(at: number, key: Key): boolean {
    const chunk = this.#chunks[at] as Item[];
    return this.before(chunk[chunk.length - 1] as Item, key);
  }

  #indexIn(chunk: readonly Item[], key: Key): number {
    let low = 0;
    let high = chunk.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.before(chunk[middle] as Item, key)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export interface Positioned {
  readonly position: number;
}

const isOlder = (a: Positioned, b: Positioned): boolean => a.position < b.position;

export const listByPosition = <Item extends Positioned>() => new SortedList<Positioned, Item>(isOlder);

/** A page of the items that `matches` takes, newest first. A cursor is a position. */
export function pageOf<Item extends Positioned>(
  lists: readonly SortedList<Positioned, Item>[],
  { limit, cursor }: { limit: number; cursor?: string | undefined },
  matches: (item: Item) => boolean = () => true,
): { items: Item[]; cursor: string | undefined } {
  const found: Item[] = [];
  for (const list of lists) {
    const enough = found.length + limit + 1;
    for (const item of list.downFrom({ position: Number(cursor ?? Infinity) })) {
      if (matches(item) && found.push(item) === enough) break;
    }
  }
  const items = found.sort((a, b) => b.position - a.position).slice(0, limit);
  return { items, cursor: found.length > limit ? String(items.at(-1)?.position) : undefined };
}
