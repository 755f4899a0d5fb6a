import { Alarm, now } from '../../shared/clock.js';
import { childIds, type Entry } from '../../shared/steps/entries.js';
import { NOTHING_AFTER } from '../drivers/journal.js';
import { isFinal } from '../drivers/stored-job.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from './job-store.js';
import type { JournalStore } from './journal-store.js';
import { currentOf, JournalReader } from './journal-text.js';

/** How many jobs are asked about in one call, and how many of their journals are read at a time. */
const [PAGE, READ_AT_ONCE] = [1000, 100];

/** Parents are looked up at most once in this many milliseconds. */
const CHECK_EVERY = 250;

/** Of the cells that name the jobs with journals that someone is cancelling. */
const PREFIX = 'cancelling:';

/** After this many milliseconds, a cancellation that has not reached the store never will. */
const ABANDONED_AFTER = 600_000;

interface Intent {
  readonly at: number;
  readonly ids: readonly string[];
}

/** What `intend` has stored: the jobs that it found with journals, and the keys of the cells that name them. */
interface Noted {
  readonly parents: ReadonlySet<string>;
  readonly keys: readonly string[];
  /** In memory, by parent. There a trim may take a journal as soon as its job is cancelled. */
  readonly children?: ReadonlyMap<string, readonly string[]>;
}

const awaitedIn = (entries: readonly Entry[]): string[] =>
  entries.flatMap((entry) =>
    entry.type === 'step' && entry.children && entry.state !== 'completed' ? childIds(entry.children) : [],
  );

interface FamiliesHost extends JobStore {
  readonly journals: JournalStore;
  readonly cancellations: { cancel(ids: readonly string[]): Promise<unknown> };
}

/** Cancels the children of `job.run` and `job.runMany` with their parent. */
export class Families {
  readonly #unchecked = new Set<string>();
  readonly #checks = new Serial(() => this.#check());
  readonly #alarm = new Alarm(() => void this.#checks.request());
  readonly #sweepAlarm = new Alarm(() => void this.#sweep());
  #checkedAt = -Infinity;

  constructor(private readonly connection: FamiliesHost) {}

  /** From now on it completes, once in each lease, the cancellations that were cut short. */
  start(): void {
    const { driver, durable, lease, state } = this.connection;
    if (durable && driver.journals && state !== 'closed') this.#sweepAlarm.ringBy(now() + lease);
  }

  /**
   * Notes in the store that these jobs are about to be cancelled, if they may have children. Nothing else would lead to
   * a suspended child, should this process die.
   */
  async intend(ids: readonly string[]): Promise<Noted> {
    const { driver, durable, time } = this.connection;
    const keys: string[] = [];
    const parents = new Set(await this.#withJournals(ids));
    if (!durable) return { parents, keys, children: await this.#childrenOf([...parents]) };
    for (const left = [...parents]; left.length > 0; ) {
      const intent: Intent = { at: time.toEpoch(now()), ids: left.splice(0, PAGE) };
      const key = PREFIX + crypto.randomUUID();
      await retryTransient(() => driver.cells.swap([{ key, value: JSON.stringify(intent) }]));
      keys.push(key);
    }
    return { parents, keys };
  }

  /** For the jobs that were then cancelled. Any of them may have got its journal since `intend` looked. */
  async fulfil({ parents, keys, children }: Noted, ids: readonly string[]): Promise<void> {
    if (children) return this.#cancel(ids.flatMap((id) => children.get(id) ?? []));
    await this.#cancelChildrenOf(ids.every((id) => parents.has(id)) ? ids : await this.#withJournals(ids));
    for (const key of keys) await this.#forget(key);
  }

  async #forget(key: string): Promise<void> {
    await retryTransient(() => this.connection.driver.cells.swap([{ key, value: null }]));
  }

  async #childrenOf(ids: readonly string[]): Promise<Map<string, string[]>> {
    const children = new Map<string, string[]>();
    const read = async (id: string) => {
      const { entries } = await this.connection.journals.read(new JournalReader(id, 0, NOTHING_AFTER));
      children.set(id, awaitedIn(Array.from(currentOf(entries).values(), ({ entry }) => entry)));
    };
    for (let from = 0; from < ids.length; from += READ_AT_ONCE)
      await Promise.all(ids.slice(from, from + READ_AT_ONCE).map(read));
    return children;
  }

  async #cancelChildrenOf(ids: readonly string[]): Promise<void> {
    await this.#cancel([...(await this.#childrenOf(ids)).values()].flat());
  }

  cancelChildrenIn(entries: readonly Entry[]): Promise<void> {
    return this.#cancel(awaitedIn(entries));
  }

  /** Their own children follow in the same way. */
  async #cancel(children: readonly string[]): Promise<void> {
    if (children.length > 0) await this.connection.cancellations.cancel(children);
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
    this.#sweepAlarm.clear();
  }

  async #withJournals(ids: readonly string[]): Promise<string[]> {
    const { journals } = this.connection.driver;
    const kept: string[] = [];
    for (let from = 0; journals && from < ids.length; from += PAGE) {
      const page = ids.slice(from, from + PAGE);
      const queries = page.map((id) => ({ id, afterEntry: NOTHING_AFTER, afterEvent: NOTHING_AFTER }));
      const found = await retryTransient(() => journals.read(queries, 1));
      kept.push(...page.filter((_, index) => found[index]));
    }
    return kept;
  }

  /** Cancels the children of those that are cancelled. Resolves to whether all have finished. */
  async #follow(ids: readonly string[]): Promise<boolean> {
    const { journals } = this.connection;
    const parents = await Promise.all(ids.map((id) => retryTransient(() => journals.lookUp(id))));
    const cancelled = ids.filter((_, index) => parents[index]?.state === 'cancelled');
    await this.#cancelChildrenOf(await this.#withJournals(cancelled));
    return parents.every((parent) => !parent || isFinal(parent.state));
  }

  async #sweep(): Promise<void> {
    const { connection } = this;
    try {
      const found = await connection.driver.cells.read({ prefix: PREFIX });
      for (const [key, value] of found.values) {
        const { at, ids }: Intent = JSON.parse(value);
        const age = found.now - at;
        // A younger one is most likely still in its writer's hands.
        if (age < connection.lease) continue;
        if ((await this.#follow(ids)) || age > ABANDONED_AFTER) await this.#forget(key);
      }
    } catch (error) {
      connection.failed(error);
    }
    this.start();
  }

  async #check(): Promise<void> {
    const { connection } = this;
    const ids = [...this.#unchecked];
    this.#unchecked.clear();
    this.#checkedAt = now();
    if (connection.state === 'closed') return;
    try {
      await this.#follow(ids);
    } catch (error) {
      connection.failed(error);
    }
  }
}
