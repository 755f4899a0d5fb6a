import { Alarm, now } from '../../shared/clock.js';
import { toError } from '../../shared/failure.js';
import type { Core } from '../mill/core.js';
import type { Alerts } from './alerts.js';
import type { Stats } from './stats.js';

/** Takes stats at intervals for listeners and alerts, never twice at once. */
export class Ticker {
  readonly #alarm = new Alarm(() => void this.#tick());
  #open = false;
  #failing = false;

  constructor(
    private readonly core: Core,
    private readonly alerts: Alerts,
    private readonly stats: () => Promise<Stats>,
  ) {}

  start(): void {
    this.#open = true;
    this.#alarm.ringBy(now() + this.#every);
  }

  close(): void {
    this.#open = false;
    this.#alarm.clear();
  }

  get #every(): number {
    return this.core.settings.statsEvery ?? 1000;
  }

  async #tick(): Promise<void> {
    const { events } = this.core;
    const next = now() + this.#every;
    try {
      const stats = this.alerts.any || events.wants('stats') ? await this.stats() : undefined;
      if (stats && this.#open) this.#publish(stats);
      this.#failing = false;
    } catch (error) {
      // One report for an outage, not one for each tick.
      if (this.#open && !this.#failing) events.report(toError(error));
      this.#failing = true;
    }
    if (this.#open) this.#alarm.ringBy(next);
  }

  #publish(stats: Stats): void {
    const { events } = this.core;
    for (const alert of this.alerts.review(stats.queues, now())) {
      if (events.wants('alert')) events.emit('alert', alert);
      else events.log.warn(alert.message);
    }
    events.emit('stats', stats);
  }
}
