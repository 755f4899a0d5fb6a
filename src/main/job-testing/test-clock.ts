import { now } from '../../shared/clock.js';

/** One job's time, in epoch milliseconds. It runs as real time does, and skips what the job would wait for. */
export class TestClock {
  /** The latest time that it was set to. Unlike `now`, that does not depend on the speed of the machine. */
  reached: number;
  #origin: number;

  constructor(readonly start: number) {
    this.reached = start;
    this.#origin = start - now();
  }

  get now(): number {
    return Math.max(Math.floor(this.#origin + now()), this.reached);
  }

  skipTo(time: number): void {
    this.reached = Math.max(this.reached, time);
    this.#origin = Math.max(this.#origin, time - now());
  }
}
