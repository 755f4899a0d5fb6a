import { type Account, type Charge, tooCostly } from './charge.js';
import type { Ledger } from './ledger.js';
import type { Limit } from './limit.js';

/** Asks for one permit: all its charges, or none. */
export interface Request {
  readonly charges: readonly Charge[];
  /** The requests of one owner are granted in order. */
  readonly owner: string;
}

export interface Refusal {
  /** The charge that is in the way. */
  readonly charge: Charge;
  /** Milliseconds until it is worth asking again; `Infinity` for when a place is freed. */
  readonly wait: number;
}

/** An error is for a request that can never be granted. */
export type Answer = 'granted' | Refusal | Error;

/** Ledgers as they stood at `time`, by key. They are only to be read. */
export interface Reading {
  readonly time: number;
  readonly ledgers: ReadonlyMap<string, Ledger>;
}

/** Where the ledgers of one connection are kept. Times that are passed in are readings of `now`. */
export interface Keeper {
  take(requests: readonly Request[]): Answer[] | Promise<Answer[]>;
  /** A pending charge began between these times. */
  enter(charge: Charge, earliest: number, latest: number): void;
  /** Frees a charge's place, and if it is `unused` its cost. */
  release(charge: Charge, unused: boolean): void;
  /** The change comes before any later `take`. It gets the time on the ledger's clock, and may be repeated. */
  amend(account: Account, change: (ledger: Ledger, time: number) => void): Promise<void>;
  /** The ledgers of a limit that are not idle, or of one key alone. */
  read(limit: Limit, key?: string): Promise<Reading>;
  close(): Promise<void>;
}

/** Told when an account has room sooner than its refusals said. */
export type Freed = (account: Account) => void;

/** Gives `decide` its ledgers. */
export interface Ledgers {
  of(account: Account): Ledger;
  changed?(account: Account): void;
}

/** Answers requests in order, and books what it grants. */
export function decide(requests: readonly Request[], ledgers: Ledgers, time: number): Answer[] {
  let refused: Map<string, Refusal> | undefined;
  return requests.map((request) => {
    const answer = refused?.get(request.owner) ?? decideOne(request, ledgers, time);
    if (answer === 'granted' || answer instanceof Error) return answer;
    refused ??= new Map();
    refused.set(request.owner, answer);
    return answer;
  });
}

function decideOne({ charges, owner }: Request, ledgers: Ledgers, time: number): Answer {
  let refusal: Refusal | undefined;
  for (const charge of charges) {
    const ledger = ledgers.of(charge);
    if (charge.cost > ledger.rule.max) return tooCostly(charge, ledger.rule.max);
    const wait = ledger.wait(charge.cost, charge.places, owner, time);
    if (wait === 0) continue;
    // A queue's rate comes first, and holds all the jobs behind this one too.
    if (charge.limit.kind === 'rate') return { charge, wait };
    if (ledger.reserve(charge.cost, owner, time)) ledgers.changed?.(charge);
    if (!refusal || outlasts(wait, refusal.wait)) refusal = { charge, wait };
  }
  if (refusal) return refusal;
  for (const charge of charges) {
    ledgers.of(charge).grant(charge.cost, charge.places, owner);
    ledgers.changed?.(charge);
  }
  return 'granted';
}

/** A place may be freed at any moment, so a known wait says more. */
export const outlasts = (wait: number, other: number): boolean =>
  wait < Infinity && (wait > other || other === Infinity);
