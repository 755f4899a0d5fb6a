import { nextTick } from '../clock.js';
import { Heap } from '../heap.js';

interface Turn {
  readonly order: number;
  readonly give: () => void;
}

/**
 * Gives steps to the job one at a time, in the order in which they first ended. Each waits until the code that the last
 * one set off has come to rest, in the first run too, so a `Promise.race` has the same winner in every run.
 */
export class Turns {
  readonly #turns = new Heap<Turn>((a, b) => a.order < b.order);

  add(order: number, give: () => void): void {
    if (!this.#turns.top) this.#schedule();
    this.#turns.push({ order, give });
  }

  /** A tick that a microtask asks for comes after all microtasks, and costs no turn of the event loop. */
  #schedule(): void {
    void Promise.resolve(this.#next).then(nextTick);
  }

  readonly #next = (): void => {
    const { give } = this.#turns.top as Turn;
    this.#turns.removeAt(0);
    give();
    if (this.#turns.top) this.#schedule();
  };
}
