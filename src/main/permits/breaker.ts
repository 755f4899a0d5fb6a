import { type Check, check, refuse, shape } from '../../shared/checks.js';
import { aPeriod, type Duration } from '../../shared/duration.js';

/** Pauses a key whose jobs keep failing. */
export interface BreakerOptions {
  /** How many different jobs must fail in a row, from 1 to 1,000. */
  failures: number;
  /** How long the key then pauses, before one job probes it. */
  for: Duration;
}

export interface BreakerTerms {
  readonly failures: number;
  readonly for: number;
}

const MOST_FAILURES = 1000;

/** A key that has had no job for this long starts afresh, so that one which is never used again takes no room. */
const REMEMBERED = 3_600_000;

const aFailureCount = check(
  `a whole number from 1 to ${MOST_FAILURES}`,
  (value): value is number => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MOST_FAILURES,
);

const aShape = shape({ failures: aFailureCount, for: aPeriod });

export const aBreaker: Check<BreakerTerms> = (value, what) => {
  const { failures, for: duration } = aShape(value, what);
  return failures && duration
    ? { failures, for: duration }
    : refuse(what, 'given both "failures" and "for"', value);
};

/** The breaker of a key whose last job failed. Any other key has none. */
export interface Breaker {
  /** While it is closed: the different jobs that have failed in a row. */
  readonly failed: readonly string[];
  /** Once it has opened: when the next job may probe. */
  readonly probeAt: number | undefined;
  readonly forgetAt: number;
}

/** How one job or call ended. */
export interface Trial {
  readonly startedAt: number;
  /** Stands for the job or call, if it failed. */
  readonly failed: string | undefined;
}

/** The different jobs that have failed in a row, with one more. It is the same list if that is among them. */
export const withFailure = (inARow: readonly string[], failed: string): readonly string[] =>
  inARow.includes(failed) ? inARow : [...inARow, failed];

/** The breaker after a trial. To hear of the same trial again changes nothing. */
export function afterTrial(
  breaker: Breaker | undefined,
  terms: BreakerTerms,
  { startedAt, failed }: Trial,
  time: number,
): Breaker | undefined {
  const probeAt = breaker?.probeAt;
  // A job that was under way when it opened says nothing about the time since.
  if (probeAt !== undefined && startedAt < probeAt) return breaker;
  if (failed === undefined) return undefined;
  const all = withFailure(breaker?.failed ?? [], failed);
  return probeAt === undefined && all.length < terms.failures
    ? { failed: all, probeAt, forgetAt: time + REMEMBERED }
    : { failed: [], probeAt: time + terms.for, forgetAt: time + terms.for + REMEMBERED };
}
