import { afterTrial, type Breaker, type Trial } from './breaker.js';
import { allowanceOf, type CheckedAllowance, type Terms } from './limit.js';
import { Window } from './window.js';

/** Sums of fractional costs are not exact. */
export const ROUNDING = 1e-7;

/** How long after its time a reservation waits for its owner. */
const RESERVATION_GRACE = 500;

/** A permit that is booked does not hear of a pause in another process, so it is never far ahead. */
const LONGEST_BOOKING = 200;

/** One charge counts for at most this many times `max`. A larger one would leave the window's sum inexact. */
const LARGEST_SURCHARGE = 1000;

/** How much lateness a spread makes up for. Timers and stores are always a little late, and that would add up. */
export const catchUp = (spacing: number): number => Math.max(spacing / 10, 5);

/** How many starts of this cost an allowance lets through at one moment. */
export function startsAtOnce({ spacing, max, concurrency }: CheckedAllowance, cost = 1): number {
  return Math.min(concurrency, Math.ceil((spacing > 0 ? catchUp(spacing) / spacing : max) / cost));
}

/** Room that is kept for a costly start, which cheap ones would otherwise take as fast as it comes. */
interface Reservation {
  readonly owner: string;
  readonly cost: number;
  readonly until: number;
}

/**
 * The use of one key of one limit. It has no clock: times are passed in.
 *
 * A permit is first `pending`, and counts against every window as if it began at that very moment. It enters
 * the window with the time at which it really did.
 */
export class Ledger extends Window {
  /** The cost of the permits that are granted and not in the window yet. */
  pending = 0;
  /** The places under `concurrency` that are taken. */
  running = 0;
  /** By `RetryAfter`. */
  pausedUntil = 0;
  pausedByHand = false;
  breaker: Breaker | undefined = undefined;
  /** Until then nothing is booked. */
  contestedUntil = 0;
  /** Under `spread`: when the next start is due. */
  dueAt = 0;
  reservation: Reservation | undefined = undefined;
  /** Where the key's allowance differs from the limit's. */
  ownTerms: Terms | undefined = undefined;
  allowance: CheckedAllowance;

  constructor(private readonly usual: CheckedAllowance) {
    super();
    this.allowance = usual;
  }

  /** Gives the key an allowance of its own, or with `undefined` the limit's again. */
  allow(terms: Terms | undefined): void {
    this.ownTerms = terms;
    this.allowance = terms ? allowanceOf({ ...this.usual.terms, ...terms }) : this.usual;
  }

  /** Once its breaker has opened: when the next job may probe. */
  get probeAt(): number | undefined {
    return this.breaker?.probeAt;
  }

  /** A probe has the only place. */
  get concurrency(): number {
    return this.probeAt === undefined ? this.allowance.concurrency : 1;
  }

  get isFull(): boolean {
    return this.running >= this.concurrency;
  }

  /** Whether nothing may start, not even on a permit that was given before. */
  isHalted(time: number): boolean {
    return this.pausedByHand || (this.probeAt ?? 0) > time;
  }

  /** Milliseconds until a permit may be granted: 0 for now, `Infinity` for when a place is freed. */
  wait(cost: number, places: number, owner: string, time: number): number {
    const { allowance, reservation } = this;
    this.dropThrough(time - allowance.window);
    let wait = Math.max(this.pausedUntil, this.probeAt ?? 0, time) - time;
    if (cost > 0) {
      wait = Math.max(wait, this.#untilRoomFor(cost, time), this.#untilDue(time));
      if (reservation && reservation.owner !== owner) {
        const behind = this.#untilRoomFor(cost + reservation.cost, time);
        wait = Math.max(wait, Math.min(behind, reservation.until - time));
      }
    }
    return wait === 0 && places > 0 && this.isFull ? Infinity : wait;
  }

  /** How far ahead a permit may be booked. It is 0 unless the end of the `wait` is sure to bring room. */
  horizonFor(cost: number, owner: string, time: number): number {
    const { max, spacing, window } = this.allowance;
    if (this.probeAt !== undefined) return 0;
    const contested =
      this.isFull || this.contestedUntil > time || (this.reservation?.owner ?? owner) !== owner;
    return spacing > 0 || contested || this.pending + cost > max ? 0 : Math.min(window / 10, LONGEST_BOOKING);
  }

  /** Stops bookings, which would always come before a refused start that cannot book. Returns whether that is new. */
  contest(wait: number, time: number): boolean {
    if (wait === Infinity || this.contestedUntil >= time + wait + RESERVATION_GRACE / 2) return false;
    this.contestedUntil = time + wait + RESERVATION_GRACE;
    return true;
  }

  /** Keeps room for a refused start, if it is costly and the first to ask. Returns whether it did. */
  reserve(cost: number, owner: string, time: number): boolean {
    const { reservation } = this;
    if (cost <= 1 || (reservation && reservation.until > time && reservation.owner !== owner)) return false;
    // One that only another reservation holds back makes none, or two could block each other for ever.
    const wait = this.#untilRoomFor(cost, time);
    if (wait > 0) this.reservation = { owner, cost, until: time + wait + RESERVATION_GRACE };
    return wait > 0;
  }

  grant(cost: number, places: number, owner: string): void {
    this.pending += cost;
    this.running += places;
    if (this.reservation?.owner === owner) this.reservation = undefined;
  }

  /** Enters a start that was no earlier than `earliest` and no later than `latest`. */
  enter(cost: number, earliest: number, latest: number): void {
    const { window, margin, spacing } = this.allowance;
    if (window === 0 || cost === 0) return;
    // The window's margin already allows for a start that was this much later than it was seen.
    this.add(Math.max(earliest, latest - margin + 1), cost, window);
    if (spacing === 0) return;
    const late = earliest - this.dueAt;
    const wasIdle = late > spacing + 4 * catchUp(spacing);
    this.dueAt = earliest - (wasIdle ? 0 : Math.min(late, catchUp(spacing))) + cost * spacing;
  }

  /** Counts more cost from now on. However much that is, it holds the key for one window at most. */
  surcharge(cost: number, time: number): void {
    const { max, window } = this.allowance;
    this.enter(Math.min(cost, LARGEST_SURCHARGE * max), time, time);
    this.dueAt = Math.min(this.dueAt, time + window);
  }

  pause(until: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, until);
  }

  /** Ends a pause by hand, and closes the breaker. The pause that a server asked for stays. */
  resume(): void {
    this.pausedByHand = false;
    this.breaker = undefined;
    this.contestedUntil = 0;
  }

  /** Gives back part of the cost of a start that has been entered, unless that may have left the window. */
  refund(cost: number, startedAt: number, time: number): void {
    const { window, margin, spacing } = this.allowance;
    // A store's clock is read anew for each change, and may then put the same moment a little later.
    const from = startedAt - margin;
    if (from + window <= time) return;
    this.subtract(cost, from);
    if (spacing > 0) this.dueAt = Math.max(this.dueAt - cost * spacing, Math.min(this.dueAt, time));
  }

  /** Tells the breaker how a job or call ended. Returns whether that closed it. */
  judge(trial: Trial, time: number): boolean {
    const { probeAt, allowance } = this;
    this.breaker = allowance.breaker && afterTrial(this.breaker, allowance.breaker, trial, time);
    return probeAt !== undefined && this.probeAt === undefined;
  }

  /** Whether it must be kept for good. */
  get isLasting(): boolean {
    return this.ownTerms !== undefined || this.pausedByHand;
  }

  /** Whether a new ledger would do as well. */
  isIdle(time: number): boolean {
    return !this.isLasting && this.pending <= ROUNDING && this.running === 0 && this.quietAt <= time;
  }

  /** When its past stops mattering. */
  get quietAt(): number {
    return Math.max(
      this.latest + this.allowance.window,
      this.pausedUntil,
      this.dueAt,
      this.reservation?.until ?? 0,
      this.breaker?.forgetAt ?? 0,
    );
  }

  #untilRoomFor(cost: number, time: number): number {
    const { max, window } = this.allowance;
    const excess = this.used + this.pending + cost - max - ROUNDING;
    if (excess <= 0) return 0;
    const freeing = this.timeOfFreeing(excess);
    // Pending permits are in the way. They may have begun a moment ago, so it is worth asking again early.
    return freeing === undefined ? window / 2 : freeing + window - time;
  }

  #untilDue(time: number): number {
    const { spacing } = this.allowance;
    if (spacing === 0) return 0;
    return Math.max(this.dueAt - time, -catchUp(spacing)) + this.pending * spacing;
  }
}
