import { now } from '../../shared/clock.js';

/** Fewer jobs than this are passed over by every trim. */
const MANY = 5000;

/** For each job that was passed over, this many milliseconds go by before a trim begins at the oldest again. */
const REST = 2;
const LONGEST_REST = 10 * 60_000;

/**
 * The finished children of unfinished parents are *spared*, and gather at the old end of history. This remembers how far
 * they reach, so that sleeping parents do not cost every trim a look at each child. They are deleted a little later for it.
 */
export class Spared {
  #until = 0;
  #count = 0;
  #beganAt = 0;

  /** The `finishedAt` at which a trim is to begin. */
  start(): number {
    if (this.#count < MANY || now() - this.#beganAt > Math.min(this.#count * REST, LONGEST_REST)) {
      [this.#until, this.#count, this.#beganAt] = [0, 0, now()];
    }
    return this.#until;
  }

  /** A trim that began at `start` has passed over `count` jobs that finished after it, and left no others before `until`. */
  passed(start: number, until: number, count: number): void {
    if (start !== this.#until || until <= start) return;
    this.#until = until;
    this.#count += count;
  }
}
