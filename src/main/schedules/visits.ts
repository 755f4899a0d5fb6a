import { setTimeout as sleep } from 'node:timers/promises';
import { now as elapsed } from '../../shared/clock.js';
import type { Core } from '../mill/core.js';
import type { Book, Edited } from './book.js';
import type { Declarations } from './declarations.js';
import type { Entry } from './entry.js';
import { addTick, claimed, due, isRivals, movedOn, type Ticked } from './tick.js';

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
    await Promise.allSettled(this.#underWay.values());
  }

  /** Resolves to the schedule as the visit has left it. One that is under way is waited for first. */
  pay(id: string): Promise<Edited> {
    const again = () => this.pay(id);
    const earlier = this.#underWay.get(id);
    if (earlier) return earlier.then(again, again);
    const visit = this.#visit(id);
    this.#underWay.set(id, visit);
    return visit;
  }

  async #visit(id: string): Promise<Edited> {
    try {
      let ticked = this.#unnoted.get(id);
      if (!ticked) {
        const { edited, entry, ticks } = await this.#claim(id);
        const last = ticks.at(-1);
        if (!entry || last === undefined) return edited;
        const outcomes = await Promise.all(ticks.map((time) => addTick(this.core, entry.terms, time)));
        ticked = { from: entry, now: edited.now, last, outcome: outcomes.at(-1) ?? 'refused' };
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

  async #claim(id: string): Promise<{ edited: Edited; entry: Entry | undefined; ticks: number[] }> {
    const { durable, hints } = this.core.connection();
    let ticks: number[] = [];
    const claim = (stored: Entry | undefined, now: number) => {
      ticks = [];
      const entry = this.declarations.view(id, stored, now);
      if (!entry || this.#beganAt === undefined || !this.declarations.runs(entry)) return stored;
      if (isRivals(entry, hints.nodeId, now)) return stored;
      const found = due(entry, now, elapsed() - this.#beganAt);
      ticks = found.ticks;
      // In memory there are no rivals.
      return durable && ticks.length > 0 ? claimed(found.entry, hints.nodeId, now) : found.entry;
    };
    const edited = await this.book.edit(id, claim, false);
    return { edited, entry: edited.after, ticks };
  }

  #moveOn(id: string, ticked: Ticked): Promise<Edited> {
    const change = (stored: Entry | undefined, now: number) => {
      const entry = stored && this.declarations.view(id, stored, now);
      return entry && movedOn(entry, ticked);
    };
    return this.book.edit(id, change, false);
  }
}
