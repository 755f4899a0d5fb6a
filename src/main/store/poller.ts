import { Alarm, now } from '../../shared/clock.js';
import { RESERVED_QUEUES } from '../../shared/job-options.js';
import type { Outlook } from '../drivers/driver.js';
import { Serial } from '../runtime/serial.js';
import type { Cancellations } from './cancellations.js';
import type { ClaimHolder } from './claim-holder.js';
import type { JobStore } from './job-store.js';

/** The most time that other workers get to renew their leases once the store is back. */
const LONGEST_RENEWAL_WAIT = 3000;

/**
 * Each queue that a poll names may cost an empty claim. When those come quicker than one in this many milliseconds, the
 * next timed poll makes up for it by a rest, and serves all that has come due meanwhile.
 */
const EMPTY_CLAIM_EVERY = 1;
const LONGEST_REST = 50;

/**
 * A poll costs the store more with each queue that has work. So after a slow one, the next that nothing is due for waits
 * this many times as long as it took, but no more than this many milliseconds for each such queue.
 */
const [REST_AFTER_SLOW, REST_FOR_A_QUEUE] = [10, 0.5];

interface PollerHost extends JobStore {
  readonly holder: Pick<ClaimHolder, 'leasesHoldUntil' | 'emptyClaims'>;
  readonly cancellations: Pick<Cancellations, 'expire'>;
}

/** Asks the store where there is work: when something is due, and now and then in case a hint was lost. */
export class Poller {
  readonly #serial = new Serial(() => this.#poll());
  readonly #alarm = new Alarm(() => void this.#serial.request());
  #active = false;
  /**
   * Readings of `now`: when a poll was last answered, when taking back leases resumes, and by when a lease must
   * have ended to be taken back.
   */
  #answeredAt = Infinity;
  #reapFrom = 0;
  #reapBy = 0;
  /** When the last poll ended, how many claims had been empty by then, and when the next timed one may go. */
  #last = { at: 0, emptyClaims: 0, restUntil: 0 };

  constructor(private readonly connection: PollerHost) {}

  start(): Promise<void> {
    this.#active = true;
    return this.#serial.request();
  }

  stop(): void {
    this.#active = false;
    this.#alarm.clear();
  }

  pollIn(delay: number): void {
    if (!this.#active) return;
    if (delay > 0) this.#alarm.ringBy(Math.max(now() + delay, this.#last.restUntil));
    else void this.#serial.request();
  }

  /**
   * Brings the store up to its clock. While the store was out of reach nobody could renew a lease, so this takes
   * back none of this process's own, and after such a gap it leaves other workers a moment to renew theirs.
   */
  async poll(): Promise<Outlook> {
    const { driver, durable, holder, lease, time } = this.connection;
    if (!durable) return driver.poll();
    const asked = now();
    const isInTouch = (at: number) => !this.#active || at - this.#answeredAt < 0.75 * lease;
    if (isInTouch(asked) && asked >= this.#reapFrom) this.#reapBy = asked;
    const outlook = await driver.poll(time.noLaterThan(Math.min(this.#reapBy, holder.leasesHoldUntil)));
    if (!isInTouch(now())) this.#reapFrom = now() + Math.min(lease / 2, LONGEST_RENEWAL_WAIT);
    this.#answeredAt = now();
    return outlook;
  }

  /** Notes the end of a poll, and returns how many milliseconds must pass before a timed one. */
  #rest(): number {
    const [at, { emptyClaims }] = [now(), this.connection.holder];
    const owed = (emptyClaims - this.#last.emptyClaims) * EMPTY_CLAIM_EVERY - (at - this.#last.at);
    const rest = Math.min(Math.max(owed, 0), LONGEST_REST);
    this.#last = { at, emptyClaims, restUntil: at + rest };
    return rest;
  }

  async #poll(): Promise<void> {
    if (!this.#active) return;
    const { connection } = this;
    const began = now();
    const latest = connection.durable ? connection.lease / 2 : Infinity;
    let next = Math.min(connection.driver.traits.pollEvery, latest);
    try {
      const [{ ready, dueIn, expired = [] }] = await Promise.all([this.poll(), connection.pauses.refresh()]);
      const worked = ready.filter(({ queue }) => !queue.startsWith(RESERVED_QUEUES));
      connection.hints.tell(worked.map(({ queue, priority }) => ({ kind: 'ready', queue, priority })));
      next = Math.max(
        next,
        Math.min(REST_AFTER_SLOW * (now() - began), REST_FOR_A_QUEUE * ready.length, latest),
      );
      next = Math.min(next, Math.max(dueIn, connection.durable ? this.#rest() : 0));
      if (expired.length > 0) {
        await connection.cancellations.expire(expired);
        next = 0;
      }
    } catch (error) {
      connection.failed(error);
    }
    if (this.#active) this.#alarm.ringBy(now() + next);
  }
}
