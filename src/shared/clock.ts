/** Milliseconds on a clock that never jumps, and that every thread of the process shares. */
export const now = (): number => performance.now();

/** `setTimeout` fires at once when given more than this. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** One timer for the earliest of many deadlines. It never rings early, however far off the time is. */
export class Alarm {
  #at = Infinity;
  #timer: NodeJS.Timeout | undefined;

  /** An alarm does not keep the process alive. */
  constructor(private readonly ring: () => void) {}

  /** Makes it ring at this time, unless it is set to ring sooner. */
  ringBy(at: number): void {
    if (at >= this.#at) return;
    this.#at = at;
    this.#arm();
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#at = Infinity;
  }

  #arm(): void {
    clearTimeout(this.#timer);
    const wait = Math.min(Math.max(Math.ceil(this.#at - now()), 0), LONGEST_TIMER);
    this.#timer = setTimeout(() => {
      if (now() < this.#at) return this.#arm();
      this.#at = Infinity;
      this.ring();
    }, wait).unref();
  }
}

let origin = performance.timeOrigin;

/** Follows the wall clock if it has jumped or drifted. */
export function alignClocks(): void {
  const wall = Date.now() + 0.5 - now();
  if (Math.abs(wall - origin) > 2) origin = wall;
}

/** A reading of `now` in epoch milliseconds, as of the last `alignClocks`. */
export const toEpoch = (time: number): number => Math.floor(origin + time);
