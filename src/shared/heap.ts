export type Before<T> = (a: T, b: T) => boolean;

/** A binary heap. `placed` hears where each item goes, for owners that need to move or remove one. */
export class Heap<T> {
  readonly items: T[] = [];

  constructor(
    private readonly before: Before<T>,
    private readonly placed?: (item: T, index: number) => void,
  ) {}

  get top(): T | undefined {
    return this.items.length > 0 ? this.items[0] : undefined;
  }

  push(item: T): void {
    this.reorder(this.items.push(item) - 1);
  }

  removeAt(index: number): void {
    const last = this.items.pop() as T;
    if (index === this.items.length) return;
    this.items[index] = last;
    this.reorder(index);
  }

  /** Restores the order after the item at this index has changed. */
  reorder(index: number): void {
    const { items, before } = this;
    const item = items[index] as T;
    let hole = index;
    while (hole > 0 && before(item, items[(hole - 1) >> 1] as T)) {
      this.#put(items[(hole - 1) >> 1] as T, hole);
      hole = (hole - 1) >> 1;
    }
    for (let child = hole * 2 + 1; child < items.length; child = hole * 2 + 1) {
      if (child + 1 < items.length && before(items[child + 1] as T, items[child] as T)) child++;
      if (!before(items[child] as T, item)) break;
      this.#put(items[child] as T, hole);
      hole = child;
    }
    this.#put(item, hole);
  }

  #put(item: T, index: number): void {
    this.items[index] = item;
    this.placed?.(item, index);
  }
}
