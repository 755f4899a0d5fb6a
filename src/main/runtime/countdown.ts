import { Alarm, now } from '../../shared/clock.js';

/** The most that the time between two looks at the clock counts for. A longer gap means that this thread stood still. */
export const LONGEST_GAP = 500;

/**
 * A time limit for other code, which runs only while this thread does. While the process is stopped that code cannot
 * work, and while this thread is blocked its answer lies unread, so an `Alarm` would blame it for either.
 */
export class Countdown {
  readonly #alarm = new Alarm(() => this.#look());
  #left = 0;
  #lookedAt = 0;

  /** A countdown does not keep the process alive. */
  constructor(private readonly ring: () => void) {}

  start(duration: number): void {
    this.clear();
    this.#wait(duration, now());
  }

  clear(): void {
    this.#alarm.clear();
  }

  #wait(left: number, time: number): void {
    this.#left = left;
    this.#lookedAt = time;
    this.#alarm.ringBy(time + Math.min(left, LONGEST_GAP / 2));
  }

  #look(): void {
    const time = now();
    const left = this.#left - Math.min(time - this.#lookedAt, LONGEST_GAP);
    if (left > 0) this.#wait(left, time);
    else this.ring();
  }
}
