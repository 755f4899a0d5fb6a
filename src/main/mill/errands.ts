import { Alarm, now } from '../../shared/clock.js';
import type { KeepAlive } from './keep-alive.js';

/** Work outside any attempt, which `idle` and `close` wait for: `failed` hooks, asynchronous schemas, calls in line. */
export class Errands {
  readonly #running = new Set<Promise<unknown>>();

  constructor(private readonly keepAlive: KeepAlive) {}

  get busy(): boolean {
    return this.#running.size > 0;
  }

  /** `errand` must not reject, and is waited for until `timeout`. */
  track(errand: Promise<unknown>, timeout: number): void {
    this.keepAlive.hold();
    const ended = new Promise<void>((resolve) => {
      const alarm = new Alarm(resolve);
      alarm.ringBy(now() + timeout);
      void errand.then(() => alarm.clear()).then(resolve);
    }).then(() => {
      this.#running.delete(ended);
      this.keepAlive.release();
    });
    this.#running.add(ended);
  }

  ended(): Promise<unknown> {
    return Promise.all(this.#running);
  }
}
