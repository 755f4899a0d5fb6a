import { Alarm, now } from '../../shared/clock.js';
import { storeTime, Timeline } from '../drivers/memory/timeline.js';

/** When each schedule is next looked at, with one timer for them all. Waits are in milliseconds from now. */
export class Agenda {
  readonly #times = new Map<string, number>();
  readonly #timeline = new Timeline<string>();
  readonly #alarm = new Alarm(() => this.ring());

  constructor(private readonly onDue: (id: string) => void) {}

  /** `Infinity` takes it off the agenda. */
  set(id: string, wait: number): void {
    if (wait === Infinity) {
      this.#times.delete(id);
      this.#timeline.delete(id);
      return;
    }
    const at = storeTime() + wait;
    this.#times.set(id, at);
    this.#timeline.set(id, at);
    this.#alarm.ringBy(now() + wait);
  }

  bringForward(id: string, wait: number): void {
    if (storeTime() + wait < (this.#times.get(id) ?? Infinity)) this.set(id, wait);
  }

  /** Hands over those that are due. */
  ring(): void {
    for (const id of this.#timeline.takeDue()) {
      this.#times.delete(id);
      this.onDue(id);
    }
    this.#alarm.ringBy(now() + this.#timeline.next - storeTime());
  }

  clear(): void {
    this.#alarm.clear();
  }
}
