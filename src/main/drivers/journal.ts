import type { StoredJob } from './stored-job.js';

/** The most bytes of UTF-8 in the text of one entry or event. */
export const MAX_ENTRY_BYTES = 2 ** 20;

/** No entry or event has a higher number. */
export const NOTHING_AFTER = Number.MAX_SAFE_INTEGER;

/**
 * What a job with steps keeps beside its record: *entries*, which the holder of its lease writes, and *events*, which
 * anyone may post. A job has a journal from its first write or event on, and until then pays nothing for this.
 *
 * - A journal outlasts every change of its job's state, and goes with the record. A later job with the same id has none.
 *   Its room is free again by the next `trim` at the latest.
 * - It counts the job's children that become final, whatever state the job is in: see `JournalPage.ended`.
 * - A job that was settled as `delayed` is *woken* once its `Wake` is met: it becomes `waiting`, and is due now.
 *   That is in the same atomic step as the event or the child's end if the store has such steps, and by the next
 *   `poll` at the latest, also if the caller dies. No other job is woken, though a `Wake` may stay in force
 *   until it has been met or the job is settled as `delayed` again.
 * - New data voids the waits of the old. A duplicate with `rerun` ends its holder's `Wake`, whatever state that is in,
 *   and wakes it if it is `delayed` with one. A `debounce` then puts it off as any other job. The journal stays.
 */
export interface Journals {
  /**
   * Makes each write whole, or not at all if its token does not hold. It renews no lease. The jobs are distinct, and
   * the texts of a call have about 8 MB at most. Resolves to the ids whose token no longer holds.
   */
  write(writes: readonly JournalWrite[]): Promise<string[]>;

  /**
   * Appends events, in order. One is refused as `full` if its job has `most` events beyond those `taken`.
   * Resolves to an answer for each.
   */
  post(posts: readonly Post[], most: number): Promise<Posted[]>;

  /**
   * Resolves to a page for each query, or `undefined` if the job has no journal. A page stops once its texts reach
   * `bytes` of UTF-8, so it goes over by one entry or event at most. Its cost does not grow with what it skips.
   */
  read(queries: readonly JournalQuery[], bytes: number): Promise<(JournalPage | undefined)[]>;
}

export interface JournalEntry {
  /** A safe integer from 1. */
  readonly number: number;
  /** Opaque, without NUL or lone surrogates. */
  readonly text: string;
}

/** The repeat of a write, however late, may bring back entries that a later one dropped. It changes nothing else. */
export interface JournalWrite {
  /** As `claim` returned it, with its token, and with the `attempts` and `lost` of its last write. */
  readonly job: StoredJob;
  /** Their numbers rise, and are above that of every entry that the journal had before the first try of this write. */
  readonly entries: readonly JournalEntry[];
  /** The numbers of entries to delete, from earlier writes. Some may be gone already. */
  readonly drop: readonly number[];
  /** How many events the job has read so far. The journal keeps the highest. */
  readonly taken: number;
  /** Sets the job's `attempts` to 0. It is false if they are 0 already. */
  readonly resetsAttempts: boolean;
  /** Sets the job's `lost` to 0. It is false if that is 0 already. */
  readonly resetsLost: boolean;
}

export interface Post {
  /** The job's. */
  readonly id: string;
  /** Up to 64 characters of ASCII. If the job has an event with this key, the post is a repeat: `posted`, whatever else holds. */
  readonly key: string;
  /** As that of an entry. */
  readonly text: string;
}

/** `finished` is for a job that is final, and `unknown` for one that has no record. */
export type Posted = 'posted' | 'full' | 'finished' | 'unknown';

export interface JournalQuery {
  readonly id: string;
  /** Only entries and events with higher numbers are wanted. `Number.MAX_SAFE_INTEGER` asks for none. */
  readonly afterEntry: number;
  readonly afterEvent: number;
}

export interface JournalPage {
  /** By number. */
  readonly entries: JournalEntry[];
  /** By number, once no entry is left. The store numbers a job's events from 1, without gaps, and shows them in that order. */
  readonly events: JournalEntry[];
  /** There may be more, after the last of these. Such a page is never empty. */
  readonly more: boolean;
  /**
   * Rises by one whenever a child of the job becomes final, or by more if the store cannot count exactly, and never
   * falls. Whoever has read it then finds those children final. It may lag as waking may.
   */
  readonly ended: number;
}

/** What ends a job's wait before it is due: either count reaching this. Each may be `Infinity`. */
export interface Wake {
  /** The number of its last event. */
  readonly events: number;
  /** Its `ended`. */
  readonly children: number;
}

/** For a store that has no `Infinity`: a `Wake`'s `events` as a number, whose presence shows that there is a `Wake`. */
export const storedEvents = (wake: Wake | undefined): number | undefined =>
  wake && Math.min(wake.events, NOTHING_AFTER);
