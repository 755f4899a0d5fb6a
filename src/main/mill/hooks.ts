import { Alarm, now } from '../../shared/clock.js';
import type { KeepAlive } from './keep-alive.js';

/** The `failed` hooks that are running. `idle` and `close` wait for them, each for its job's timeout. */
export class Hooks {
  readonly #running = new Set<Promise<unknown>>();

  constructor(private readonly keepAlive: KeepAlive) {}

  get busy(): boolean {
    return this.#running.size > 0;
  }

  /** `hook` must not reject. */
  track(hook: Promise<void>, timeout: number): void {
    this.keepAlive.hold();
    const ended = new Promise<void>((resolve) => {
      const alarm = new Alarm(resolve);
      alarm.ringBy(now() + timeout);
      void hook.then(() => alarm.clear()).then(resolve);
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
