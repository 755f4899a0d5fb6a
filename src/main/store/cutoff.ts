import { Alarm, now, setImmediate } from '../../shared/clock.js';
import { MillClosedError } from '../../shared/errors.js';
import type { Driver } from '../drivers/driver.js';
import { Latch } from '../runtime/latch.js';
import { isTransient } from '../runtime/retry-transient.js';

/**
 * How long a closing mill waits for a store that does not answer: while its timeout lasts, and once that has
 * passed.
 */
const [PATIENCE, PATIENCE_WHEN_LATE] = [5000, 1000];

const PARTS = new Set<PropertyKey>(['records', 'cells', 'flow', 'journals']);

const closed = () => new MillClosedError('The mill is closed.');

/**
 * Lets a closing mill give up on a store that has stopped answering. Every call that is under way then fails,
 * and every later one, so that no step of closing needs a timeout of its own for the store.
 */
export class Cutoff {
  /** The driver, with calls that fail at the cut. */
  readonly driver: Driver;
  readonly #latch = new Latch();
  readonly passed = this.#latch.next();
  readonly #abandon = new AbortController();
  /** Aborted at the cut. */
  readonly signal: AbortSignal = this.#abandon.signal;
  readonly #pending = new Set<(error: Error) => void>();
  /** After this process was stalled, an answer may be there already: sockets are read before immediates. */
  readonly #alarm = new Alarm(() => setImmediate(() => this.#review(true)));
  /** Since when a call has been waiting for the store. A transient failure does not count as an answer. */
  #silentSince = Infinity;
  #armedAt = Infinity;
  #deadline = Infinity;
  #error: Error | undefined;
  /** The driver was told to close. A call that fails after that has failed for that reason. */
  #closed = false;

  constructor(private readonly store: Driver) {
    // Memory always answers.
    this.driver = store.traits.durable ? this.#guard(store) : store;
  }

  /** Called before the mill's last calls to the store. The time without an answer is counted from now. */
  arm(): void {
    this.#armedAt = now();
    this.#review();
  }

  /** The timeout of `close` has passed. */
  hurry(): void {
    this.#deadline = now();
    this.#review();
  }

  #guard<Target extends object>(target: Target): Target {
    return new Proxy(target, {
      get: (_, key) => {
        const member: unknown = Reflect.get(target, key);
        if (member && PARTS.has(key)) return this.#guard(member);
        if (typeof member !== 'function') return member;
        return (...args: unknown[]) => {
          if (this.#error && key !== 'close') return Promise.reject(this.#error);
          if (this.#closed) return Promise.reject(closed());
          this.#closed = key === 'close';
          const reply: unknown = member.apply(target, args);
          return reply instanceof Promise ? this.#await(reply, key === 'close') : reply;
        };
      },
    });
  }

  #await(reply: Promise<unknown>, isClose: boolean): Promise<unknown> {
    if (this.#silentSince === Infinity) {
      this.#silentSince = now();
      this.#review();
    }
    return new Promise((resolve, reject) => {
      if (this.#error) reject(this.#error);
      else this.#pending.add(reject);
      const ended = (answered: boolean) => {
        this.#pending.delete(reject);
        if (answered) this.#silentSince = this.#pending.size > 0 ? now() : Infinity;
      };
      reply.then(
        (answer) => {
          ended(true);
          resolve(answer);
        },
        (error) => {
          ended(!isTransient(error));
          reject(this.#closed && !isClose ? closed() : error);
        },
      );
    });
  }

  #review(mayCut = false): void {
    if (this.#error || this.#armedAt === Infinity) return;
    const since = Math.max(this.#silentSince, this.#armedAt);
    const cutAt = Math.min(since + PATIENCE, Math.max(since + PATIENCE_WHEN_LATE, this.#deadline));
    if (mayCut && cutAt <= now()) this.#cut();
    else this.#alarm.ringBy(cutAt);
  }

  #cut(): void {
    this.#error = new MillClosedError(`The mill closed while ${this.store.traits.label} was not answering.`);
    for (const reject of this.#pending) reject(this.#error);
    this.#pending.clear();
    this.#latch.open();
    this.#abandon.abort();
  }
}
