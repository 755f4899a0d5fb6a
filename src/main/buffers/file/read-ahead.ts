/** The oldest items of a file buffer, in memory. */
export class ReadAhead {
  #items: string[] = [];
  #head = 0;
  /** Counting a character as a byte. */
  bytes = 0;

  get length(): number {
    return this.#items.length - this.#head;
  }

  add(items: readonly string[]): void {
    for (const item of items) {
      this.#items.push(item);
      this.bytes += item.length;
    }
  }

  peek(count: number): string[] {
    return this.#items.slice(this.#head, this.#head + count);
  }

  drop(items: readonly string[]): void {
    for (const item of items) this.bytes -= item.length;
    this.#head += items.length;
    if (this.#head < this.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }
}
