import { Alarm } from '../../shared/clock.js';

/** The polls that wait on one buffer. They wake in a chain, so one item costs one look however many wait. */
export class Polls {
  /** Rises with each call of `wakeOne`, so that a poll can tell whether news came while it was looking. */
  news = 0;
  readonly #asleep = new Set<() => void>();

  wakeOne(): void {
    this.news++;
    const [longest] = this.#asleep;
    longest?.();
  }

  /** Resolves when woken, at the time `until`, or when the signal aborts. */
  sleep(until: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        this.#asleep.delete(wake);
        signal.removeEventListener('abort', wake);
        alarm.clear();
        resolve();
      };
      const alarm = new Alarm(wake);
      alarm.ringBy(until);
      signal.addEventListener('abort', wake);
      this.#asleep.add(wake);
    });
  }
}
