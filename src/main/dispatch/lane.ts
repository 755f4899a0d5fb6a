import type { Payload } from '../../shared/codec/payload.js';
import type { LogLevel } from '../../shared/record.js';
import type { Attempt } from './attempt.js';

/** What lanes tell the dispatcher. Times are readings of `now`. */
export interface LaneListener {
  /** May be left out for a job that is seen only once it has ended. */
  started(attempt: Attempt, at: number): void;
  progressed(attempt: Attempt, percent: number): void;
  logged(attempt: Attempt, level: LogLevel, values: string): void;
  /** The job's code has returned, thrown or died with its thread, and its place in the lane is free. */
  ended(attempt: Attempt, startedAt: number, endedAt: number, outcome: Payload | Error): void;
  /** These were handed to a lane, and come back at no cost to them. */
  returned(attempts: Attempt[]): void;
  /** There may be results to collect, or room for more jobs. */
  wake(): void;
  /** An error that no attempt is to blame for. */
  stray(error: Error): void;
}

/** The lane that holds an attempt. */
export interface Lane {
  /** Takes back an attempt, unless it has started. The listener is not told. */
  revoke(attempt: Attempt): boolean;
  /** Tells a started attempt to stop. `reason` is one of `Stop`. */
  stop(attempt: Attempt, reason: number): void;
  /** The frames at which a started attempt is now, as far as they can be read. */
  stackOf(attempt: Attempt): Promise<string[]>;
}
