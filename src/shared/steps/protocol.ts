import type { ChildGroup, ChildOutcome, Entry, SentEvent, StepKind } from './entries.js';

// The calls between a job's steps and the mill that stores them. Times are on the store's clock.

/** The answer to `openSteps`. */
export interface Opened {
  /** In the order in which they were stored. */
  readonly entries: Entry[];
  /** How many of the job's children are known to have ended. */
  readonly ended: number;
  /** The store's time when the mill's `now` read 0. A busy thread may read this answer long after it was given. */
  readonly origin: number;
}

/** The argument of `saveSteps`, which answers whether the mill is closing. */
export interface Changes {
  readonly entries: readonly Entry[];
  /** The keys of entries to delete. */
  readonly drop: readonly string[];
  /** How many events the job has taken in all. */
  readonly taken: number;
}

export interface GroupQuery extends ChildGroup {
  /** The indexes of the children that had failed, if the others' outcomes are known. */
  readonly only?: readonly number[] | undefined;
}

/** The argument of `checkWaits`. */
export interface Question {
  /** Left out, no event is wanted. */
  readonly afterEvent?: number | undefined;
  readonly groups: readonly GroupQuery[];
}

export interface GroupEnd {
  readonly finishedAt: number;
  /** With `only`, one for each of those, which is `undefined` if its record is gone. */
  readonly outcomes: (ChildOutcome | undefined)[];
}

/** The answer to `checkWaits`. */
export interface News {
  /** It has all that happened before this. */
  readonly now: number;
  readonly events: SentEvent[];
  /** How many children have ended in all, or more. */
  readonly ended: number;
  /** For each group, once all its children have ended. */
  readonly groups: (GroupEnd | undefined)[];
}

/** A wait of a suspended job. */
export interface Awaited {
  kind: Exclude<StepKind, 'step'>;
  name: string;
}

/** What `suspend` tells. The job runs again at the first of these that is given and reached. */
export interface Suspension {
  readonly until?: number | undefined;
  /** The number of an event. */
  readonly events?: number | undefined;
  /** A count of ended children. */
  readonly children?: number | undefined;
  /** With none, the job is handed back to run again at once. */
  readonly waitingFor: readonly Awaited[];
}
