import { type Before, Heap } from '../../../shared/heap.js';

/** Below this many slots, tidying up costs more than it frees. */
const SLACK = 32;

/**
 * A priority queue for items that mostly arrive in order: those cost O(1), and the others O(log n).
 * An item leaves from the middle by ceasing to be `live`; its owner then calls `forget`.
 */
export class Ordered<T> {
  /** The items that arrived in order, from `#start` on. */
  #run: (T | undefined)[] = [];
  #start = 0;
  #rest: Heap<T> | undefined;
  #size = 0;

  constructor(
    private readonly before: Before<T>,
    private readonly live: (item: T) => boolean,
  ) {}

  get size(): number {
    return this.#size;
  }

  push(item: T): void {
    this.#size++;
    const run = this.#run;
    if (this.#start === run.length || !this.before(item, run[run.length - 1] as T)) {
      run.push(item);
    } else {
      this.#rest ??= new Heap(this.before);
      this.#rest.push(item);
    }
  }

  peek(): T | undefined {
    if (this.#size === 0) return undefined;
    let first = this.#first();
    for (; !this.live(first); first = this.#first()) this.#drop(first);
    return first;
  }

  /** The first few items, in order. */
  front(count: number): T[] {
    const items: T[] = [];
    for (let first = this.peek(); first !== undefined && items.length < count; first = this.peek()) {
      items.push(first);
      this.shift();
    }
    for (const item of items) this.push(item);
    return items;
  }

  /** The live items, in no order. One that left and came back may be here twice. */
  items(): T[] {
    return (this.#run.slice(this.#start) as T[]).concat(this.#rest?.items ?? []).filter(this.live);
  }

  /** Removes the first live item. */
  shift(): void {
    const first = this.peek();
    if (first === undefined) return;
    this.#size--;
    this.#drop(first);
  }

  /** Notes that items are no longer live, and lets go of such items once they are the greater part. */
  forget(count = 1): void {
    this.#size -= count;
    // Most often they are the first in order, and then this drops them at no further cost.
    this.peek();
    const held = this.#run.length - this.#start + (this.#rest?.items.length ?? 0);
    if (held > this.#size * 2 + (this.#size && SLACK)) this.#compact();
  }

  #compact(): void {
    const rest = this.#rest?.items ?? [];
    const items = this.#size === 0 ? [] : this.items();
    this.#run = [];
    this.#rest = undefined;
    this.#start = this.#size = 0;
    // An item that left and came back is here twice: side by side in the run, or once in the heap.
    for (const item of rest.length > 0 ? new Set(items) : items) {
      if (this.#run.length === 0 || item !== this.#run[this.#run.length - 1]) this.push(item);
    }
  }

  #first(): T {
    const top = this.#rest?.top;
    if (this.#start === this.#run.length) return top as T;
    const head = this.#run[this.#start] as T;
    return top !== undefined && this.before(top, head) ? top : head;
  }

  #drop(first: T): void {
    if (this.#start === this.#run.length || this.#run[this.#start] !== first) {
      this.#rest?.removeAt(0);
      return;
    }
    this.#run[this.#start++] = undefined;
    if (this.#start > SLACK && this.#start * 2 > this.#run.length) {
      this.#run = this.#run.slice(this.#start);
      this.#start = 0;
    }
  }
}
