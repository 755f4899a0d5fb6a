import type { CellChange, Cells } from '../driver.js';
import { storeTime, Timeline } from './timeline.js';

export class MemoryCells implements Cells {
  readonly #values = new Map<string, string>();
  readonly #expiry = new Timeline<string>();

  async read(which: readonly string[] | { prefix: string }) {
    this.expire();
    const values = new Map<string, string>();
    const keys =
      'prefix' in which ? [...this.#values.keys()].filter((key) => key.startsWith(which.prefix)) : which;
    for (const key of keys) {
      const value = this.#values.get(key);
      if (value !== undefined) values.set(key, value);
    }
    return { now: storeTime(), values };
  }

  async swap(changes: readonly CellChange[]): Promise<boolean> {
    this.expire();
    for (const { key, expect } of changes) {
      if (expect !== undefined && expect !== (this.#values.get(key) ?? null)) return false;
    }
    for (const { key, value, ttl } of changes) {
      if (value === null) this.#values.delete(key);
      else this.#values.set(key, value);
      if (value === null || ttl === undefined) this.#expiry.delete(key);
      else this.#expiry.set(key, storeTime() + ttl);
    }
    return true;
  }

  expire(): void {
    for (const key of this.#expiry.takeDue()) this.#values.delete(key);
  }
}
