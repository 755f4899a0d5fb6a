import { toEpoch } from '../../shared/clock.js';
import type { Payload } from '../../shared/codec/payload.js';
import { encodeError } from '../../shared/failure.js';
import type { Settlement } from '../drivers/driver.js';
import type { Attempt } from './attempt.js';
import type { Decision } from './retry.js';

const MAX_STORED_ERROR = 256 * 1024;

/** How an attempt ended, in the form that a driver stores. */
export interface Verdict extends Settlement {
  readonly attempt: Attempt;
  /** The error itself, for a caller in this process. */
  readonly failure: Error | undefined;
}

/** Leaves the job as it was claimed, at no cost to it. */
export function handedBack(attempt: Attempt, group = attempt.job.group, delay = 0): Verdict {
  const { job } = attempt;
  return {
    attempt,
    failure: undefined,
    job,
    state: delay > 0 ? 'retrying' : 'waiting',
    delay,
    group,
    attempts: job.attempts,
    startedAt: 0,
    finishedAt: 0,
    result: '',
    error: job.error,
    trail: attempt.encodedTrail,
    discard: false,
  };
}

export function completed(attempt: Attempt, endedAt: number, result: Payload): Verdict {
  const { job, policy } = attempt;
  return {
    attempt,
    failure: undefined,
    job,
    state: 'completed',
    delay: 0,
    group: job.group,
    attempts: job.attempts + 1,
    startedAt: toEpoch(attempt.startedAt),
    finishedAt: toEpoch(endedAt),
    result,
    error: '',
    trail: attempt.encodedTrail,
    discard: attempt.feed.connection.discards && !policy.awaited && !policy.named && !job.parent,
  };
}

export function failed(attempt: Attempt, endedAt: number, failure: Error, decision: Decision): Verdict {
  const { job, policy, trail } = attempt;
  trail.addAttempt(toEpoch(attempt.startedAt || endedAt), toEpoch(endedAt), failure);
  if (decision.kind === 'defer') trail.deferrals++;
  const common = {
    ...handedBack(attempt),
    failure,
    attempts: decision.kind === 'defer' ? job.attempts : job.attempts + 1,
    error: encodeError(failure, MAX_STORED_ERROR),
  };
  if (decision.kind === 'give up') {
    return { ...common, state: policy.awaited ? 'failed' : 'dead', finishedAt: toEpoch(endedAt) };
  }
  const delay = attempt.feed.connection.inline ? 0 : decision.delay;
  return { ...common, state: delay > 0 ? 'retrying' : 'waiting', delay };
}

/** The job has new data, and starts afresh instead of ending as `verdict` says. */
export function rerun(verdict: Verdict): Verdict {
  const { attempt } = verdict;
  if (!verdict.failure) attempt.trail.addAttempt(verdict.startedAt, verdict.finishedAt, undefined);
  attempt.trail.deferrals = 0;
  return { ...handedBack(attempt), attempts: 0, error: '' };
}
