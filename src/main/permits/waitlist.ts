import { Alarm, now } from '../../shared/clock.js';

/** News from another process may be lost, so whoever is refused asks again after about this long. */
const LONGEST_WAIT = 30_000;

/** Each waiter adds this much to the longest wait of the next, so that many never ask again all at once. */
const SPACING = 25;

/** This many waiters of one account ask again by themselves. Those behind them are woken in turn. */
const FRONT = 16;

/**
 * While a granted permit is unused, a `spread` limit keeps answering that it will have room in a moment. So the longer
 * an account has only refused, the longer its waiters sleep, up to this long.
 */
const LONGEST_BACKOFF = 50;

const MAX_BATCH = 2048;

const SWEEP_EVERY = 5000;

interface Waiter {
  /** A reading of `now`: when it asks again by itself, and is forgotten. */
  readonly until: number;
  /** It sleeps for longer than its account was known to be full. */
  readonly behind: boolean;
  wake(): void;
}

interface Line {
  readonly waiters: Map<string, Waiter>;
  /** Rings when the account should have room. */
  opening?: Alarm;
  /** Rings when those that were woken last have had their answers, unless one was refused. */
  wave?: Alarm | undefined;
  /** How many are woken next. It doubles until one is refused. */
  batch: number;
  /** A reading of `now`: the first refusal since the last grant. */
  refusedSince?: number | undefined;
}

function endWave(line: Line): void {
  line.wave?.clear();
  line.wave = undefined;
}

/**
 * Who was refused by which account, in order: groups of jobs, queues and throttled calls. When an account has
 * room they are woken a few at a time, so the cost of a start does not grow with the number that wait.
 */
export class Waitlist {
  readonly #lines = new Map<string, Line>();
  readonly #sweeps = new Alarm(() => this.#sweep());
  /** The accounts that were freed a moment ago, when nobody waited for them yet. */
  readonly #freedEarly = new Set<string>();
  readonly #recheck = new Alarm(() => this.#wakeLateComers());
  #size = 0;

  /**
   * `timeToAsk` is how many milliseconds a waiter takes from being woken to its answer. One that counts on being
   * woken sleeps for about a `lease` at most, since this process may die first.
   */
  constructor(
    private readonly timeToAsk: () => number,
    private readonly lease: number,
  ) {}

  get isEmpty(): boolean {
    return this.#lines.size === 0;
  }

  has(account: string): boolean {
    return (this.#lines.get(account)?.waiters.size ?? 0) > 0;
  }

  granted(account: string): void {
    const line = this.#lines.get(account);
    if (line) line.refusedSince = undefined;
  }

  /**
   * The account has no room for `known` milliseconds. Returns how long the waiter should sleep if it is not woken.
   * One that needs no place never waits for its turn, since those ahead may be waiting for the place of its job.
   */
  add(account: string, name: string, known: number, needsPlace: boolean, wake: () => void): number {
    const time = now();
    const line: Line = this.#lines.get(account) ?? { waiters: new Map(), batch: 2 };
    this.#lines.set(account, line);
    line.refusedSince ??= time;
    const wait = Math.max(known, Math.min((time - line.refusedSince) / 8, LONGEST_BACKOFF));
    this.#remove(line, name);
    for (const [first, { until }] of line.waiters) {
      if (until > time) break;
      this.#remove(line, first);
    }
    if (line.wave) line.batch = Math.max(line.batch / 4, 2);
    endWave(line);
    const later = this.#size++ * SPACING;
    const behind = needsPlace && line.waiters.size >= FRONT;
    const sleep = Math.min(behind ? Math.max(wait, this.lease + later) : wait, LONGEST_WAIT + later);
    line.waiters.set(name, { until: time + sleep, behind: sleep > wait, wake });
    // Those behind it may have been waiting for a wave that this refusal has ended.
    if (behind || line.opening) this.#wakeBy(line, time + wait);
    this.#sweeps.ringBy(time + SWEEP_EVERY);
    return sleep;
  }

  /** The account has room sooner than was said. Waking begins a moment later, after any refusal on its way. */
  freed(account: string): void {
    const line = this.#lines.get(account);
    if (line) this.#wakeBy(line, now());
    else if (this.#freedEarly.add(account).size === 1) this.#recheck.ringBy(now());
  }

  /** Wakes those that would otherwise sleep on while their account has room. */
  close(): void {
    this.#sweeps.clear();
    this.#recheck.clear();
    for (const line of this.#lines.values()) {
      line.opening?.clear();
      endWave(line);
      for (const waiter of line.waiters.values()) if (waiter.behind) waiter.wake();
    }
    this.#lines.clear();
  }

  #wakeLateComers(): void {
    for (const account of this.#freedEarly) {
      const line = this.#lines.get(account);
      if (line) this.#wakeBy(line, now());
    }
    this.#freedEarly.clear();
  }

  #wakeBy(line: Line, time: number): void {
    line.opening ??= new Alarm(() => this.#wakeNext(line));
    line.opening.ringBy(time);
  }

  #wakeNext(line: Line): void {
    const time = now();
    let left = line.waiters.size <= FRONT ? FRONT : line.batch;
    for (const [name, waiter] of line.waiters) {
      if (waiter.until > time && left-- <= 0) break;
      this.#remove(line, name);
      if (waiter.until > time) waiter.wake();
    }
    endWave(line);
    if (line.waiters.size === 0) return;
    line.batch = Math.min(2 * line.batch, MAX_BATCH);
    line.wave = new Alarm(() => this.#wakeNext(line));
    line.wave.ringBy(time + this.timeToAsk());
  }

  #remove(line: Line, name: string): void {
    if (line.waiters.delete(name)) this.#size--;
  }

  #sweep(): void {
    const time = now();
    for (const [account, line] of this.#lines) {
      for (const [name, { until }] of line.waiters) if (until < time) this.#remove(line, name);
      if (line.waiters.size === 0) this.#lines.delete(account);
    }
    if (this.#lines.size > 0) this.#sweeps.ringBy(time + SWEEP_EVERY);
  }
}
