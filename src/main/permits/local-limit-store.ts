import { Alarm, now } from '../../shared/clock.js';
import type { Trial } from './breaker.js';
import { type Account, type Charge, covers, EVERY_KEY, idOf } from './charge.js';
import { Ledger } from './ledger.js';
import type { Limit } from './limit.js';
import {
  type Answer,
  decide,
  type LimitListener,
  type LimitStore,
  type Reading,
  type Request,
  Widest,
} from './limit-store.js';

/** The ledgers of one limit, by key. Idle ones are dropped about once a window. */
class KeyLedgers {
  readonly ledgers = new Map<string, Ledger>();
  readonly sweeps = new Alarm(() => this.#sweep());
  readonly #whole: Ledger;

  constructor(private readonly limit: Limit) {
    this.#whole = new Ledger(limit.allowance);
  }

  find(key: string): Ledger | undefined {
    return key === EVERY_KEY ? this.#whole : this.ledgers.get(key);
  }

  of(key: string): Ledger {
    let ledger = this.find(key);
    if (!ledger) {
      ledger = new Ledger(this.limit.allowance);
      if (this.ledgers.set(key, ledger).size === 1) this.#sweepLater();
    }
    return ledger;
  }

  #sweep(): void {
    const time = now();
    for (const [key, ledger] of this.ledgers) if (ledger.isIdle(time)) this.ledgers.delete(key);
    if (this.ledgers.size > 0) this.#sweepLater();
  }

  #sweepLater(): void {
    this.sweeps.ringBy(now() + Math.min(Math.max(this.limit.allowance.window, 1000), 60_000));
  }
}

/** Keeps ledgers as live objects, on the clock that never jumps. */
export class LocalLimitStore implements LimitStore {
  readonly latency = 0;
  readonly holdUntil = Infinity;
  readonly draining = undefined;
  readonly widest = new Widest();
  readonly #byLimit = new Map<string, KeyLedgers>();

  constructor(private readonly listener: LimitListener) {}

  of({ limit, key }: Account): Ledger {
    let keys = this.#byLimit.get(limit.prefix);
    if (!keys) {
      keys = new KeyLedgers(limit);
      this.#byLimit.set(limit.prefix, keys);
    }
    return keys.of(key);
  }

  holdsPlace(): boolean {
    return false;
  }

  take(requests: readonly Request[]): Answer[] {
    return decide(requests, this, now());
  }

  enter(charge: Charge, earliest: number, latest: number): void {
    const ledger = this.of(charge);
    ledger.pending -= charge.cost;
    ledger.enter(charge.cost, earliest, latest);
  }

  release(charge: Charge, unused: boolean): void {
    const ledger = this.of(charge);
    if (unused || ledger.isFull) this.listener.freed(charge);
    if (unused) ledger.pending -= charge.cost;
    ledger.running -= charge.places;
  }

  surcharge(account: Account, cost: number): void {
    this.of(account).surcharge(cost, now());
  }

  refund(account: Account, cost: number, startedAt: number): void {
    this.of(account).refund(cost, startedAt, now());
    this.listener.freed(account);
  }

  judge(account: Account, trial: Trial): void {
    const ledger = this.of(account);
    const { probeAt } = ledger;
    if (ledger.judge(trial, now())) this.listener.freed(account);
    else if (ledger.probeAt !== probeAt) this.listener.halted((each) => covers(account, each));
  }

  async amend(account: Account, change: (ledger: Ledger, time: number) => void): Promise<void> {
    change(this.of(account), now());
  }

  async read(limit: Limit): Promise<Reading> {
    return { time: now(), ledgers: this.#byLimit.get(limit.prefix)?.ledgers ?? new Map() };
  }

  async readAccounts(accounts: readonly Account[]): Promise<Reading> {
    const ledgers = new Map<string, Ledger>();
    for (const account of accounts) {
      const ledger = this.#byLimit.get(account.limit.prefix)?.find(account.key);
      if (ledger) ledgers.set(idOf(account), ledger);
    }
    return { time: now(), ledgers };
  }

  async caughtUp(): Promise<void> {}

  async close(): Promise<void> {
    for (const keys of this.#byLimit.values()) keys.sweeps.clear();
  }
}
