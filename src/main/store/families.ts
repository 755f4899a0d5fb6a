import { Alarm, now } from '../../shared/clock.js';
import { childIds, type Entry } from '../../shared/steps/entries.js';
import { NOTHING_AFTER } from '../drivers/journal.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from './job-store.js';
import type { JournalStore } from './journal-store.js';
import { currentOf, JournalReader } from './journal-text.js';

/** How many jobs are asked about in one call, and how many of their journals are read at a time. */
const [PAGE, READ_AT_ONCE] = [1000, 100];

/** Parents are looked up at most once in this many milliseconds. */
const CHECK_EVERY = 250;

interface FamiliesHost extends JobStore {
  readonly journals: JournalStore;
  readonly cancellations: { cancel(ids: readonly string[]): Promise<unknown> };
}

/** Cancels the children of `job.run` and `job.runMany` with their parent. */
export class Families {
  readonly #unchecked = new Set<string>();
  readonly #checks = new Serial(() => this.#check());
  readonly #alarm = new Alarm(() => void this.#checks.request());
  #checkedAt = -Infinity;

  constructor(private readonly connection: FamiliesHost) {}

  /** For jobs that have been cancelled. Their grandchildren follow through the cancellation of their children. */
  async cancelChildrenOf(ids: readonly string[]): Promise<void> {
    const { driver, journals } = this.connection;
    const ofDriver = driver.journals;
    for (let from = 0; ofDriver && from < ids.length; from += PAGE) {
      const page = ids.slice(from, from + PAGE);
      const queries = page.map((id) => ({ id, afterEntry: NOTHING_AFTER, afterEvent: NOTHING_AFTER }));
      const found = await retryTransient(() => ofDriver.read(queries, 1));
      for (const parents = page.filter((_, index) => found[index]); parents.length > 0; ) {
        const readers = parents.splice(0, READ_AT_ONCE).map((id) => new JournalReader(id, 0, NOTHING_AFTER));
        const read = await Promise.all(readers.map((reader) => journals.read(reader)));
        const filed = read.flatMap(({ entries }) => [...currentOf(entries).values()]);
        await this.cancelChildrenIn(filed.map(({ entry }) => entry));
      }
    }
  }

  async cancelChildrenIn(entries: readonly Entry[]): Promise<void> {
    const ids = entries.flatMap((entry) =>
      entry.type === 'step' && entry.children && entry.state !== 'completed' ? childIds(entry.children) : [],
    );
    if (ids.length > 0) await this.connection.cancellations.cancel(ids);
  }

  /**
   * Looks soon whether a parent is cancelled. Its children may have been added after that, or whoever cancelled it may
   * have died before it got to them.
   */
  check(parent: string): void {
    this.#unchecked.add(parent);
    this.#alarm.ringBy(this.#checkedAt + CHECK_EVERY);
  }

  stop(): void {
    this.#unchecked.clear();
    this.#alarm.clear();
  }

  async #check(): Promise<void> {
    const { connection } = this;
    const ids = [...this.#unchecked];
    this.#unchecked.clear();
    this.#checkedAt = now();
    if (connection.state === 'closed') return;
    try {
      const parents = await Promise.all(
        ids.map((id) => retryTransient(() => connection.journals.lookUp(id))),
      );
      await this.cancelChildrenOf(ids.filter((_, index) => parents[index]?.state === 'cancelled'));
    } catch (error) {
      connection.failed(error);
    }
  }
}
