import { Alarm, nextTurn, now, sleep } from '../../shared/clock.js';
import { MillClosedError } from '../../shared/errors.js';
import { codeOf } from '../../shared/failure.js';
import { answerWithin, NoAnswerError } from '../drivers/deadline.js';
import type { CellChange } from '../drivers/driver.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import type { JobStore } from '../store/job-store.js';
import type { Trial } from './breaker.js';
import { Cell } from './cell.js';
import { type Account, type Charge, idOf, wholeOf } from './charge.js';
import { foreseeHalt, noteHalts } from './halts.js';
import { type Change, Holding } from './holding.js';
import type { Ledger } from './ledger.js';
import type { Limit } from './limit.js';
import {
  type Answer,
  AT_ONCE,
  decide,
  isRefusal,
  type LimitListener,
  type LimitStore,
  type Reading,
  type Request,
  Widest,
} from './limit-store.js';
import { Precedence } from './precedence.js';
import { Questions } from './questions.js';
import { StoreClock } from './store-clock.js';

/** A reading of many keys lets the event loop turn after this many. */
const PARSED_AT_ONCE = 1000;

/** Once the mill has closed, a share lasts this long, so that it soon lapses if the process then ends. */
const LIFE_WHEN_CLOSED = 2000;

/** On a slow link a share lasts for this many exchanges, though that be longer than a lease, up to a few seconds. */
const [EXCHANGES_IN_A_LIFE, LONGEST_STRETCH] = [10, 5000];

const LEAST_PATIENCE = 500;

/** The next estimate of how long something takes. One slow time counts for little, and a quick one at once. */
const revise = (estimate: number, took: number) => Math.min(took, 2 * estimate || Infinity);

/**
 * Keeps ledgers in a store's cells, on the store's clock. All that is asked and told while one round is under
 * way goes into the next, which is one read and one swap.
 */
export class SharedLimitStore implements LimitStore {
  readonly #holdings = new Map<string, Holding>();
  /** The ids of the holdings that differ from the store. */
  #stale = new Set<string>();
  readonly #questions = new Questions();
  readonly #clock = new StoreClock();
  readonly #rounds = new Serial(() => this.#round());
  readonly #renewal = new Alarm(() => void this.#rounds.request());
  /** A reading of `now`: when all of this process's shares are next written again. */
  #renewAt = 0;
  #holdUntil = 0;
  /** How long a call may hang before it is made again, so that shares are renewed in time. It doubles each time. */
  #patience = 0;
  /** How long a swap takes, which on some stores is many round trips. */
  #swapTime = 0;
  /** The swaps that this round has lost. */
  #conflicts = 0;
  #closed = false;
  #drained: (() => void) | undefined;
  readonly widest = new Widest();
  latency = 0;
  draining: Promise<void> | undefined;

  constructor(
    private readonly connection: JobStore,
    private readonly listener: LimitListener,
  ) {}

  get holdUntil(): number {
    return this.#holdings.size > 0 ? this.#holdUntil : Infinity;
  }

  holdsPlace({ charges }: Request): boolean {
    return charges.some((charge) => charge.places > 0 && this.#holdings.get(idOf(charge))?.bounded);
  }

  take(requests: readonly Request[]): Promise<Answer[]> {
    void this.#rounds.request();
    return this.#questions.ask(requests);
  }

  enter(charge: Charge, earliest: number, latest: number): void {
    const holding = this.#touch(charge);
    holding.pending -= charge.cost;
    holding.changes.push((ledger) =>
      ledger.enter(charge.cost, this.#clock.at(earliest), this.#clock.at(latest)),
    );
  }

  release(charge: Charge, unused: boolean): void {
    const holding = this.#touch(charge);
    holding.running -= charge.places;
    if (unused) holding.pending -= charge.cost;
    holding.refunded ||= unused;
  }

  surcharge(account: Account, cost: number): void {
    this.#touch(account).changes.push((ledger, time) => ledger.surcharge(cost, time));
  }

  refund(account: Account, cost: number, startedAt: number): void {
    this.#touch(account).refunds.push((ledger, time) => ledger.refund(cost, this.#clock.at(startedAt), time));
  }

  judge(account: Account, { startedAt, failed }: Trial): void {
    const holding = this.#touch(account);
    holding.changes.push((ledger, time) =>
      ledger.judge({ startedAt: this.#clock.at(startedAt), failed }, time),
    );
    foreseeHalt(holding, account, failed, this.listener);
  }

  async amend(account: Account, change: Change): Promise<void> {
    this.#touch(account).changes.push(change);
    await this.take([]);
  }

  async read(limit: Limit): Promise<Reading> {
    const { prefix } = limit;
    await this.caughtUp();
    const { cells } = this.connection.driver;
    const { now: time, values } = await cells.read({ prefix });
    const ledgers = new Map<string, Ledger>();
    for (const [id, text] of values) {
      ledgers.set(id.slice(prefix.length), new Cell(limit, text, time).ledger);
      if (ledgers.size % PARSED_AT_ONCE === 0) await nextTurn();
    }
    return { time, ledgers };
  }

  async readAccounts(accounts: readonly Account[]): Promise<Reading> {
    await this.caughtUp();
    const { now: time, values } = await this.connection.driver.cells.read(accounts.map(idOf));
    const ledgerOf = (account: Account) => new Cell(account.limit, values.get(idOf(account)), time).ledger;
    return { time, ledgers: new Map(accounts.map((account) => [idOf(account), ledgerOf(account)])) };
  }

  caughtUp(): Promise<void> {
    return this.#rounds.caughtUp();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#renewAt = 0;
    if (this.#holdings.size > 0) void this.#rounds.request();
    // A round may grant permits that nobody wants any more, and it takes another to give them back.
    do {
      await this.caughtUp();
      await nextTurn();
    } while (this.#rounds.busy);
    if (!this.#hasPlaces) return this.#renewal.clear();
    this.draining = new Promise((resolve) => {
      this.#drained = resolve;
    });
  }

  get #hasPlaces(): boolean {
    return [...this.#holdings.values()].some((holding) => holding.bounded && holding.storedRunning > 0);
  }

  /** How many milliseconds a share lasts from when it is written. */
  get #life(): number {
    const { lease } = this.connection;
    const least = Math.min(EXCHANGES_IN_A_LIFE * this.latency, LONGEST_STRETCH);
    return Math.max(this.#closed ? Math.min(lease, LIFE_WHEN_CLOSED) : lease, least);
  }

  #holding(id: string, account: Account): Holding {
    const holding = this.#holdings.get(id) ?? new Holding(account);
    this.#holdings.set(id, holding);
    return holding;
  }

  #touch(account: Account): Holding {
    const id = idOf(account);
    this.#stale.add(id);
    void this.#rounds.request();
    return this.#holding(id, account);
  }

  async #round(): Promise<void> {
    const { connection } = this;
    const questions = this.#questions;
    const stale = this.#stale;
    this.#stale = new Set();
    questions.beginRound();
    if (connection.state === 'closed' && !this.#drained && !questions.areOpen) return;
    try {
      let answers: Answer[] | undefined;
      this.#patience = Math.max(this.#life / 5, 2 * this.#swapTime, LEAST_PATIENCE);
      this.#conflicts = 0;
      for (let tries = 0; !answers; tries++) {
        if (tries > 1) await sleep(Math.random() * Math.min(2 * tries, 20));
        answers = await retryTransient(() => this.#exchange(stale)).catch((error) => {
          if (!(error instanceof NoAnswerError)) throw error;
          this.#patience *= 2;
          return undefined;
        });
      }
      questions.answer(answers);
    } catch (error) {
      if (!questions.areOpen) connection.failed(error);
      questions.fail(error);
      if (codeOf(error) === 'MILL_CLOSED') this.#holdings.clear();
    }
    if (this.#drained && !this.#hasPlaces) {
      this.#drained();
      this.#drained = undefined;
    }
    // This also repeats what the store failed to take.
    if (this.#holdings.size > 0) this.#renewal.ringBy(Math.max(this.#renewAt, now() + this.#life / 20));
  }

  /** Resolves to `undefined` if another process was quicker. Making it twice can only count a start twice. */
  async #exchange(stale: Set<string>): Promise<Answer[] | undefined> {
    const { driver, hints } = this.connection;
    const asked = now();
    const renews = asked >= this.#renewAt || this.#holdings.size === 0;
    if (renews) for (const id of this.#holdings.keys()) stale.add(id);
    const accounts = new Map<string, Account>();
    for (const id of stale) {
      const holding = this.#holdings.get(id);
      if (holding) accounts.set(id, holding.account);
    }
    const early = this.#questions.requests;
    for (const { charges } of early) for (const charge of charges) accounts.set(idOf(charge), charge);
    if (accounts.size === 0) return early.map(() => AT_ONCE);

    const precedence = new Precedence(accounts.values(), hints.nodeId);
    for (const limit of new Set(Array.from(accounts.values(), ({ limit }) => limit)))
      if (limit.kind === 'limit') accounts.set(idOf(wholeOf(limit)), wholeOf(limit));
    const keys = [...accounts.keys(), ...precedence.keys];
    const { now: time, values } = await answerWithin(this.#patience, driver.cells.read(keys));
    const answered = now();
    this.#clock.learn(time, asked, answered);
    // A read and a swap.
    this.latency = revise(this.latency, 2 * (answered - asked));
    const life = this.#life;
    const mustYield = precedence.isAnothers(values);
    if (mustYield && this.holdUntil - answered > life / 2) return undefined;

    this.#questions.admitThoseOn(accounts);
    const { requests, refused } = this.#questions;
    const cells = new Map<string, Cell>();
    const commits: (() => void)[] = [];
    const sentRefunds = new Map<Holding, number>();
    for (const [id, account] of accounts) {
      const cell = new Cell(account.limit, values.get(id), time, hints.nodeId);
      const holding = this.#holdings.get(id);
      cells.set(id, cell);
      if (holding) commits.push(holding.bringInto(cell, time, () => this.listener.freed(account)));
      if (holding?.refunds.length) sentRefunds.set(holding, holding.refunds.length);
      cell.keepPlaces();
      cell.changed ||= stale.has(id) || this.#stale.has(id);
    }
    const cellOf = (account: Account) => cells.get(idOf(account)) as Cell;
    const changed = (account: Account) => {
      cellOf(account).changed = true;
    };
    const ledgers = { of: (account: Account) => cellOf(account).ledger, changed, widest: this.widest };
    // Nobody wants a permit any more, and on a busy limit it could take many rounds to get one and give it back.
    const answers: Answer[] = this.#closed
      ? requests.map(() => new MillClosedError('The mill closed while the call waited for its limit.'))
      : decide(requests, ledgers, time, new Map(refused));
    requests.forEach(({ charges }, index) => {
      if (typeof answers[index] === 'number')
        for (const charge of charges) if (charge.places > 0) cellOf(charge).contenders.granted(this.latency);
    });
    for (const { charge, wait } of answers.filter(isRefusal))
      if (wait === Infinity) cellOf(charge).contend(this.latency);

    const changes: CellChange[] = [];
    for (const [key, cell] of cells) {
      if (cell.changed || cell.contenders.changed)
        changes.push({ key, expect: cell.text ?? null, ...cell.write(life) });
    }
    const dropSentRefunds = (error: unknown) => {
      for (const [{ refunds }, count] of sentRefunds) refunds.splice(0, count);
      throw error;
    };
    changes.push(...precedence.yield(values));
    if (changes.length > 0 && !(await this.#swap(changes).catch(dropSentRefunds))) {
      const ttl = Math.ceil(8 * (answered - asked)) + 50;
      if (++this.#conflicts >= 2 && !mustYield) await this.#swap(precedence.take(values, ttl));
      return undefined;
    }

    this.#holdUntil = Math.min(asked + life, renews ? Infinity : this.#holdUntil);
    if (renews) this.#renewAt = asked + life / 5;
    for (const commit of commits) commit();
    requests.forEach(({ charges }, index) => {
      if (typeof answers[index] === 'number')
        for (const charge of charges) this.#holding(idOf(charge), charge).add(charge, cellOf(charge).ledger);
    });
    noteHalts(this.#holdings, cells, time, this.listener);
    for (const id of cells.keys())
      if (this.#holdings.get(id)?.isEmpty && !this.#stale.has(id)) this.#holdings.delete(id);
    const passed = now() - answered;
    return answers.map((answer) => {
      // The store said `time` before `answered`, so a booking is never due too early.
      if (typeof answer === 'number') return answer === AT_ONCE ? answer : answered + (answer - time);
      return answer instanceof Error ? answer : { ...answer, wait: Math.max(answer.wait - passed, 1) };
    });
  }

  async #swap(changes: CellChange[]): Promise<boolean> {
    const sent = now();
    const swapped = await answerWithin(this.#patience, this.connection.driver.cells.swap(changes));
    if (swapped) this.#swapTime = revise(this.#swapTime, now() - sent);
    return swapped;
  }
}
