import { setTimeout as sleep } from 'node:timers/promises';
import { now as elapsed } from '../../shared/clock.js';
import type { Core } from '../mill/core.js';
import type { Book, Edited } from './book.js';
import type { Declarations } from './declarations.js';
import type { Entry } from './entry.js';
import { addTicks, claimed, due, isRivals, movedOn, type Ticked } from './tick.js';

/** With more visits than this under way, their runs get a head start over the bookkeeping. */
const BURST = 500;
const HEAD_START = 250;

/**
 * A visit claims the ticks that are due, adds their runs, and moves the schedule on. Only the process whose
 * claim was stored adds, and only once, so a tick runs once even if its record is deleted straight away.
 */
export class Visits {
  #beganAt: number | undefined;
  #lull: Promise<void> | undefined;
  readonly #underWay = new Map<string, Promise<unknown>>();
  /** Runs that were added while the store failed to move their schedule on. */
  readonly #unnoted = new Map<string, Ticked>();

  constructor(
    private readonly core: Core,
    private readonly book: Book,
    private readonly declarations: Declarations,
  ) {}

  get open(): boolean {
    return this.#beganAt !== undefined;
  }

  begin(): void {
    this.#beganAt = elapsed();
  }

  end(): void {
    this.#beganAt = undefined;
  }

  async caughtUp(): Promise<void> {
    await Promise.allSettled([...this.#underWay.values(), this.book.flushed()]);
  }

  /** Resolves to the schedule as the visit has left it. One that is under way is waited for first. */
  pay(id: string): Promise<Edited> {
    if (!this.core.connection().durable) return this.#visitAlone(id);
    const again = () => this.pay(id);
    const earlier = this.#underWay.get(id);
    if (earlier) return earlier.then(again, again);
    const visit = this.#visit(id);
    this.#underWay.set(id, visit);
    return visit;
  }

  /** In memory there is no rival, and no store to fail, so one edit does it all. */
  #visitAlone(id: string): Promise<Edited> {
    const change = async (stored: Entry | undefined, now: number) => {
      const { entry, ticks } = this.#due(id, stored, now);
      return entry && ticks.length > 0 ? movedOn(entry, await addTicks(this.core, entry, ticks, now)) : entry;
    };
    return this.book.edit(id, change, false);
  }

  async #visit(id: string): Promise<Edited> {
    try {
      let ticked = this.#unnoted.get(id);
      if (!ticked) {
        const { edited, ticks } = await this.#claim(id);
        if (!edited.after || ticks.length === 0) return edited;
        ticked = await addTicks(this.core, edited.after, ticks, edited.now);
        this.#unnoted.set(id, ticked);
        if (this.#underWay.size > BURST) await this.#headStart();
      }
      const edited = await this.#moveOn(id, ticked);
      this.#unnoted.delete(id);
      return edited;
    } finally {
      this.#underWay.delete(id);
    }
  }

  #headStart(): Promise<void> {
    this.#lull ??= sleep(Math.min(this.#underWay.size / 40, HEAD_START)).then(() => {
      this.#lull = undefined;
    });
    return this.#lull;
  }

  #due(id: string, stored: Entry | undefined, now: number): { entry: Entry | undefined; ticks: number[] } {
    const entry = this.declarations.view(id, stored, now);
    if (
      !entry ||
      this.#beganAt === undefined ||
      !this.declarations.runs(entry) ||
      isRivals(entry, this.core.calls.nodeId, now)
    ) {
      return { entry: stored, ticks: [] };
    }
    return due(entry, now, elapsed() - this.#beganAt);
  }

  async #claim(id: string): Promise<{ edited: Edited; ticks: number[] }> {
    let ticks: number[] = [];
    const claim = (stored: Entry | undefined, now: number) => {
      const found = this.#due(id, stored, now);
      ticks = found.ticks;
      return found.entry && ticks.length > 0
        ? claimed(found.entry, this.core.calls.nodeId, now)
        : found.entry;
    };
    const edited = await this.book.edit(id, claim, false);
    return { edited, ticks };
  }

  #moveOn(id: string, ticked: Ticked): Promise<Edited> {
    const change = (stored: Entry | undefined, now: number) => {
      const entry = stored && this.declarations.view(id, stored, now);
      return entry && movedOn(entry, ticked);
    };
    return this.book.edit(id, change, false);
  }
}
