import { Alarm, now } from '../../shared/clock.js';
import { digest } from '../../shared/digest.js';
import { Bag } from '../runtime/bag.js';
import type { Charge } from './charge.js';
import type { CheckedAllowance } from './limit.js';
import type { LimitStore, PermitRefusal, Request } from './limit-store.js';

/** A job or a throttled call, which is told what becomes of its request. */
export interface Applicant {
  granted(permit: Permit): void;
  /** It can never be granted or, if `transient`, the store could not be asked. */
  failed(error: Error, transient: boolean): void;
  /** It was released before its turn came. */
  withdrawn?(): void;
  /** It is granted for a moment ahead, and `granted` follows then. */
  booked?(): void;
  /** One that has this leaves the line when a limit has no room for it. Any other waits in line. */
  refused?(refusal: PermitRefusal): void;
  /** One that waits in line and has this does not wait out a halt. It fails with the error that this returns. */
  leaves?(refusal: PermitRefusal): Error;
}

const NONE: readonly Charge[] = [];

/** Enough to tell a breaker's failures apart. */
const DIGEST_LENGTH = 10;

/** The first runs of some work are of cold code, so even the quickest of them may be slower than those to come. */
const COLD_RUNS = 20;

/** The shortest time that one kind of work has taken. */
export class Quickest {
  #runs = 0;
  #time = Infinity;

  /** It is 0 until enough runs have shown it. */
  get time(): number {
    return this.#runs < COLD_RUNS ? 0 : this.#time;
  }

  add(time: number): void {
    this.#runs++;
    this.#time = Math.min(this.#time, time);
  }
}

/** The most by which a start is put later. It is a small part of a long window, and never holds up a spread. */
function uncertaintyUnder({ window, margin, spacing }: CheckedAllowance): number {
  const uncertainty = Math.min(margin + Math.max(window * 0.03, 40), window / 2, 1000);
  return spacing > 0 ? Math.min(uncertainty, spacing / 2) : uncertainty;
}

/**
 * Leave to start one job or call. From its grant until its start is counted, it counts against every window as
 * if it were starting at that very moment. So a job may wait for a lane or for its code, and no window overflows.
 *
 *     asked ─► granted ─► started ─► counted      and from any of them, released
 */
export class Permit implements Request {
  state: 'asked' | 'granted' | 'started' | 'counted' | 'released' = 'asked';
  readonly charges: readonly Charge[];
  readonly owner: string;
  /** Readings of `now`: when a booked permit is due, and then when a started one is counted at the latest. */
  dueAt = 0;
  /** Where it stands among the recent starts. */
  bagIndex = -1;
  #startedAt = 0;
  /** What is given back once its start has been counted. After that it is `undefined`. */
  #refunds: readonly Charge[] | undefined = NONE;

  constructor(
    request: Request,
    readonly books: boolean | undefined,
    readonly applicant: Applicant,
    private readonly quickest: Quickest,
    private readonly starts: RecentStarts,
  ) {
    this.charges = request.charges;
    this.owner = request.owner;
  }

  /** If it is refused it stays in line in this process, as a throttled call does. */
  get waits(): boolean {
    return !this.applicant.refused;
  }

  get isWithdrawn(): boolean {
    return this.state === 'released';
  }

  /** The code began at this reading of `now`. Only a granted permit starts, and only once. */
  start(at: number): void {
    if (this.state !== 'granted') return;
    let uncertainty = 1000;
    for (const { limit } of this.charges)
      if (limit.allowance.window > 0) uncertainty = Math.min(uncertainty, uncertaintyUnder(limit.allowance));
    this.state = 'started';
    this.#startedAt = at;
    this.dueAt = at + uncertainty;
    this.starts.add(this);
  }

  /** Enters its start in the windows. */
  count(time: number): void {
    const latest = Math.max(this.#startedAt, time - this.quickest.time);
    this.state = 'counted';
    this.starts.delete(this);
    for (const charge of this.charges) this.starts.limits.enter(charge, this.#startedAt, latest);
    const refunds = this.#refunds ?? NONE;
    this.#refunds = undefined;
    for (const refund of refunds) this.refund(refund);
  }

  /** Gives back this much of what it has taken from an account. */
  refund(charge: Charge): void {
    if (this.#refunds) this.#refunds = [...this.#refunds, charge];
    else this.starts.limits.refund(charge, charge.cost, this.#startedAt);
  }

  /** Tells the breakers of its limits that the code has ended: well, or as the failure of the job or call with this id. */
  judge(failed?: string): void {
    if (this.state === 'asked' || this.state === 'released') return;
    for (const charge of this.charges) {
      // A call that shares its job's place is judged by how the job ends.
      if (!charge.limit.allowance.breaker || charge.places === 0) continue;
      this.starts.limits.judge(charge, {
        startedAt: this.#startedAt || now(),
        failed: failed && digest(failed).slice(0, DIGEST_LENGTH),
      });
    }
  }

  /** As `release`, but it counts as used: a thread may have made its call and failed to report it. */
  spend(): void {
    this.start(now());
    this.release();
  }

  /** The code has ended, or will not begin. It may be called in any state, and more than once. */
  release(): void {
    const { state } = this;
    if (state === 'started' || state === 'counted') {
      const time = now();
      if (state === 'started') this.count(time);
      this.quickest.add(time - this.#startedAt);
    }
    this.state = 'released';
    if (state === 'asked') this.applicant.withdrawn?.();
    else if (state !== 'released')
      for (const charge of this.charges) this.starts.limits.release(charge, state === 'granted');
  }
}

/**
 * The permits that have started and are not counted yet.
 *
 * A start is timed just before the code begins, and then its thread may be descheduled, or its request held
 * up. Work that takes longer than the quickest of its kind may have lost that time before it was seen from
 * outside, so its start is counted that much later.
 */
export class RecentStarts {
  readonly #permits = new Bag<Permit>();
  readonly #alarm = new Alarm(() => this.#countDue(now()));

  constructor(readonly limits: LimitStore) {}

  add(permit: Permit): void {
    this.#permits.add(permit);
    this.#alarm.ringBy(permit.dueAt);
  }

  delete(permit: Permit): void {
    this.#permits.delete(permit);
  }

  close(): void {
    this.#alarm.clear();
    this.#countDue(Infinity);
  }

  #countDue(by: number): void {
    const time = now();
    for (const permit of this.#permits.toArray()) {
      if (permit.dueAt <= by) permit.count(time);
      else this.#alarm.ringBy(permit.dueAt);
    }
  }
}
