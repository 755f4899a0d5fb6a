import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';
import * as timerPromises from 'node:timers/promises';
import { detached } from './async-context.js';

// Taken once, at load. A host's tests may replace the global ones with fakes that never fire, and a timer that
// was set on a fake stays lost after the fakes are gone. The linter keeps the rest of the source to these.
export const { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate, clearImmediate } = timers;
export const { setTimeout: sleep, setImmediate: nextTurn } = timerPromises;
export const queueMicrotask = unfaked(globalThis.queueMicrotask, '_queueMicrotask');
export const nextTick = unfaked(process.nextTick, '_nextTick');
const { hrtime } = process;

/** No module has these two, and Jest may have faked them before this one loads. Its clock keeps the real ones. */
function unfaked<Call>(call: Call, key: string): Call {
  return (call as { clock?: Record<string, Call> }).clock?.[key] ?? call;
}

/** Milliseconds on a clock that never jumps, and that every thread of the process shares. */
export const now: () => number = performance.now.bind(performance);

/** When `now` read 0, in epoch milliseconds. */
export const { timeOrigin } = performance;

/** When `now` read 0, on a clock that all processes of the machine share. */
export const monotonicOrigin = (): number => Number(hrtime.bigint()) / 1e6 - now();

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
    this.#timer = detached(() => setTimeout(() => this.#elapsed(), wait).unref());
  }

  #elapsed(): void {
    if (now() < this.#at) this.#arm();
    else {
      this.#at = Infinity;
      this.ring();
    }
  }
}

let origin = timeOrigin;

/** Follows the wall clock if it has jumped or drifted. */
export function alignClocks(): void {
  const wall = Date.now() + 0.5 - now();
  if (Math.abs(wall - origin) > 2) origin = wall;
}

/**
 * A reading of `now` in epoch milliseconds, as of the last `alignClocks`. It is never 0,
 * which stands for no time, though a fake clock may begin there.
 */
export const toEpoch = (time: number): number => Math.max(Math.floor(origin + time), 1);
