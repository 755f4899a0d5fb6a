// The documents that are kept beside the jobs.

import type { StoredState } from '../stored-job.js';
import type { JobDocument } from './document.js';

/** A deleted cell stays for some minutes without a value, so that an older change cannot bring it back. */
export interface CellDocument {
  _id: string;
  value?: string;
  expiresAt?: Date;
  /** The swap that wrote it. */
  version: number;
}

/**
 * Several cells cannot be written atomically, but this one document can. A swap commits by putting its changes
 * here under the next version, and they stand for the cells until they are copied over. Any process may do
 * that, and each does before it commits a swap of its own, so none waits for another and a crash harms none.
 */
export interface HeadDocument {
  _id: 'cells';
  version: number;
  changes: CellDocument[];
}

export interface Entry {
  readonly index: number;
  readonly job: JobDocument;
  readonly rerun?: true;
  /** The job that a try has set out to give this data. */
  holder?: string;
}

/**
 * Without a transaction, only one document is written atomically. So a call with several jobs first stores
 * them here, in parts. Storing the last part commits the call: if its process then dies, another finishes it.
 */
export interface IntakeDocument {
  _id: string;
  call: string;
  last: boolean;
  activeAt: Date;
  /** Format 1's name for `activeAt`. With the new one it leaves alone the parts whose order it would not keep. */
  touchedAt?: Date;
  entries: Entry[];
}

/** `waiting` also counts the leased jobs, so that a claim changes no tally. */
export type Tallied = Exclude<StoredState, 'claimed' | 'running'> | 'added' | 'died' | 'expired';

export type Amounts = Partial<Record<Tallied, number>>;

/** The first and the last position of the jobs that a call adds. */
export type Span = [first: number, last: number];

/** One for each queue, with its name as id. A transaction adds a *loose* one, which is later folded in. */
export interface TallyDocument {
  _id: string;
  queue: string;
  amounts: Amounts;
  /** A loose one has none. */
  revision?: number;
  auditedAt?: Date;
  /** By stamp: the calls that may have changed jobs, and have not saved their amounts. */
  pending?: Record<string, { since: Date; adds?: Span }>;
  /** The loose ones that `amounts` includes, though they may still exist. */
  folded?: string[];
}

export type Run = [first: number, last: number];

/**
 * The origins of jobs that are about to be deleted. An add cannot write a receipt in one step with its jobs, so
 * whoever deletes them first leaves this. An add that is tried again then knows them, though they are gone.
 */
export interface TraceDocument {
  _id: string;
  runs: Run[];
  at: Date;
}

/** An entry or an event of a journal. Whether it counts is up to the head: see entries.ts and events.ts. */
export interface TextDocument {
  _id: string;
  journal: string;
  kind: 'entry' | 'event';
  /** 0 for an event until its number is copied here. */
  number: number;
  /** 0 for an event. */
  revision: number;
  /** `''` for an event, and for an entry that is confirmed. */
  writer: string;
  /** Of the text, in bytes. */
  size: number;
  text: string;
}
