import { Alarm, now } from '../../shared/clock.js';
import type { KeepAlive } from './keep-alive.js';

/** Users' code that runs outside any attempt: `failed` hooks and asynchronous schemas. `idle` and `close` wait for it. */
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
