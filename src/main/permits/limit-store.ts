import { isError } from '../../shared/failure.js';
import type { Trial } from './breaker.js';
import { type Account, type Charge, tooCostly, wholeOf } from './charge.js';
import { type Ledger, startsAtOnce } from './ledger.js';
import type { CheckedAllowance, Limit } from './limit.js';

/** Asks for one permit: all its charges, or none. */
export interface Request {
  readonly charges: readonly Charge[];
  /** The requests of one owner are granted in order. */
  readonly owner: string;
  /**
   * Whether it takes a permit for a moment ahead, so that the trips to a store are made while the window is
   * still full, and not while its room lies unused. Left out by an owner that never does.
   */
  readonly books?: boolean | undefined;
  /** Nobody waits for its answer any more. */
  readonly isWithdrawn?: boolean;
}

export interface PermitRefusal {
  /** The charge that is in the way. */
  readonly charge: Charge;
  /** Milliseconds until it is worth asking again; `Infinity` for when a place is freed. */
  readonly wait: number;
  /** What stands in the way is a pause by hand or a breaker, which may last for any time. */
  readonly halt?: 'paused' | 'breaker';
}

/** The end of a pause by hand is announced. In case that is missed, it is asked about again after this long. */
const RECHECK_PAUSE = 5000;

/** A number grants the request, from that time on. An error is for one that can never be granted. */
export type Answer = number | PermitRefusal | Error;

export const AT_ONCE = 0;

/** Granting a request that nobody waits for could take the last permit from the next, round after round. */
const WITHDRAWN = new Error('The request was withdrawn.');

export const isRefusal = (answer: Answer): answer is PermitRefusal =>
  typeof answer !== 'number' && !isError(answer);

/** Ledgers as they stood at `time`. They are only to be read. */
export interface Reading {
  readonly time: number;
  readonly ledgers: ReadonlyMap<string, Ledger>;
}

/** By limit, the widest of its own allowance and those of the keys that this process has had permits from. */
export class Widest {
  readonly #raised = new Map<Limit, CheckedAllowance>();

  of(limit: Limit): CheckedAllowance {
    return this.#raised.get(limit) ?? limit.allowance;
  }

  note(limit: Limit, { ownTerms, allowance }: Ledger): void {
    if (ownTerms && startsAtOnce(allowance) > startsAtOnce(this.of(limit)))
      this.#raised.set(limit, allowance);
  }
}

/** Where the ledgers of one connection are kept. Times that are passed in are readings of `now`. */
export interface LimitStore {
  /** About how many milliseconds `take` needs. */
  readonly latency: number;
  /** A reading of `now`. Unless the store hears from this process, others may have its places and permits from then on. */
  readonly holdUntil: number;
  readonly widest: Widest;
  /** Whether a granted request has a place that other processes could be waiting for. */
  holdsPlace(request: Request): boolean;
  take(requests: readonly Request[]): Answer[] | Promise<Answer[]>;
  /** A pending charge began between these times. */
  enter(charge: Charge, earliest: number, latest: number): void;
  /** Frees a charge's place, and if it is `unused` its cost. */
  release(charge: Charge, unused: boolean): void;
  /** Counts more cost, from now on. */
  surcharge(account: Account, cost: number): void;
  /** Gives back part of the cost of a charge that has been entered. */
  refund(account: Account, cost: number, startedAt: number): void;
  /** Tells an account's breaker of a trial, before that gives up its place. */
  judge(account: Account, trial: Trial): void;
  /** The change comes before any later `take`. It gets the time on the ledger's clock, and may be repeated. */
  amend(account: Account, change: (ledger: Ledger, time: number) => void): Promise<void>;
  /** The ledgers of a limit that are not idle, by key. */
  read(limit: Limit): Promise<Reading>;
  /** The ledgers of these accounts, by `idOf`. An idle one may be missing. */
  readAccounts(accounts: readonly Account[]): Promise<Reading>;
  /** Resolves when all that was asked so far has its answer. */
  caughtUp(): Promise<void>;
  close(): Promise<void>;
  /** After `close`, if code that could not be ended still has places: resolves when they have been freed. */
  readonly draining: Promise<void> | undefined;
}

export interface LimitListener {
  /** An account has room sooner than its refusals said. */
  freed(account: Account): void;
  /** The permits that were given on these accounts must not be used. */
  halted(which: (account: Account) => boolean): void;
}

/** Gives `decide` its ledgers. */
interface Ledgers {
  readonly widest: Widest;
  of(account: Account): Ledger;
  changed?(account: Account): void;
}

/** Answers requests in order, and books what it grants. `refused` has the owners whose earlier requests were refused. */
export function decide(
  requests: readonly Request[],
  ledgers: Ledgers,
  time: number,
  refused?: Map<string, PermitRefusal>,
): Answer[] {
  return requests.map((request) => {
    if (request.isWithdrawn) return WITHDRAWN;
    const answer = refused?.get(request.owner) ?? decideOne(request, ledgers, time);
    if (holdsOwner(answer)) refused = (refused ?? new Map()).set(request.owner, answer);
    return answer;
  });
}

/** An owner may have jobs in several queues, and the rate of one does not concern the others. */
export const holdsOwner = (answer: Answer): answer is PermitRefusal =>
  isRefusal(answer) && answer.charge.limit.kind !== 'rate';

function decideOne({ charges, owner, books }: Request, ledgers: Ledgers, time: number): Answer {
  let dueAt = AT_ONCE;
  let refusal: PermitRefusal | undefined;
  for (const charge of charges) {
    const ledger = ledgers.of(charge);
    const whole = wholeOf(charge.limit);
    if (ledger.pausedByHand) return { charge, wait: RECHECK_PAUSE, halt: 'paused' };
    if (charge.limit.kind === 'limit' && ledgers.of(whole).pausedByHand)
      return { charge: { ...charge, ...whole }, wait: RECHECK_PAUSE, halt: 'paused' };
    if (charge.cost > ledger.allowance.max) return tooCostly(charge, ledger.allowance.max);
    let wait = ledger.wait(charge.cost, charge.places, owner, time);
    if (wait === 0) continue;
    if (ledger.isHalted(time) || (ledger.probeAt !== undefined && wait === Infinity))
      return { charge, wait, halt: 'breaker' };
    const horizon = books ? ledger.horizonFor(charge.cost, owner, time) : 0;
    if (wait <= horizon) {
      dueAt = time + wait;
      continue;
    }
    wait -= horizon / 2;
    // A queue's rate comes first, and holds all the jobs behind this one too.
    if (charge.limit.kind === 'rate') return { charge, wait };
    if (books === undefined && ledger.contest(wait, time)) ledgers.changed?.(charge);
    if (ledger.reserve(charge.cost, owner, time)) ledgers.changed?.(charge);
    if (!refusal || outlasts(wait, refusal.wait)) refusal = { charge, wait };
  }
  if (refusal) return refusal;
  for (const charge of charges) {
    const ledger = ledgers.of(charge);
    ledger.grant(charge.cost, charge.places, owner);
    ledgers.widest.note(charge.limit, ledger);
    ledgers.changed?.(charge);
  }
  return dueAt;
}

/** A place may be freed at any moment, so a known wait says more. */
export const outlasts = (wait: number, other: number): boolean =>
  wait < Infinity && (wait > other || other === Infinity);
