import { nextTick, queueMicrotask } from '../clock.js';

interface Turn {
  readonly order: number;
  readonly give: () => void;
}

/**
 * Gives stored steps to the job one at a time, in the order in which they first ended. Each waits until the code that
 * the last one set off has come to rest, so a `Promise.race` has the same winner in every run.
 */
export class Replay {
  /** The next is last. */
  readonly #turns: Turn[] = [];
  #isSorted = true;
  #isScheduled = false;

  add(order: number, give: () => void): void {
    if (order > (this.#turns.at(-1)?.order ?? Infinity)) this.#isSorted = false;
    this.#turns.push({ order, give });
    this.#schedule();
  }

  /** A tick that a microtask asks for comes after all microtasks, and costs no turn of the event loop. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    queueMicrotask(() => nextTick(() => this.#next()));
  }

  #next(): void {
    this.#isScheduled = false;
    if (!this.#isSorted) this.#turns.sort((a, b) => b.order - a.order);
    this.#isSorted = true;
    this.#turns.pop()?.give();
    if (this.#turns.length > 0) this.#schedule();
  }
}
