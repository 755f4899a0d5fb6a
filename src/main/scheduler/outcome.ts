import type { Payload } from '../../shared/codec/payload.js';
import { LONGEST_DURATION } from '../../shared/duration.js';
import { encodeError } from '../../shared/failure.js';
import type { Suspension } from '../../shared/steps/protocol.js';
import type { Settlement } from '../drivers/driver.js';
import type { Wake } from '../drivers/journal.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { stampOf } from '../store/captured-in-data.js';
import type { ClaimedJob } from './claimed-job.js';
import type { Decision } from './retry.js';

const MAX_STORED_ERROR = 256 * 1024;

/**
 * How a claim ended, in the form that a driver stores. A new one leaves the job as it was claimed.
 * Once V8 has seen a batch of object literals survive a collection, it makes all later ones in its old space,
 * where a million would cost 300 MB. It never does that with instances of a class.
 */
export class Outcome implements Settlement {
  readonly job: StoredJob;
  /** The error itself, for a caller in this process. */
  failure: Error | undefined = undefined;
  state: Settlement['state'] = 'waiting';
  /** How long until its next attempt. If it is `waiting`, its group is parked for that long. */
  delay = 0;
  group: string;
  attempts: number;
  startedAt = 0;
  finishedAt = 0;
  result: Payload = '';
  error: string;
  trail: string;
  discard = false;
  declare wake: Wake | undefined;

  constructor(readonly claimed: ClaimedJob) {
    const { job } = claimed;
    this.job = job;
    this.group = job.group;
    this.attempts = job.attempts;
    this.error = job.error;
    this.trail = claimed.encodedHistory;
  }

  get started(): boolean {
    return this.claimed.startedAt > 0;
  }

  get leasedAt(): number {
    return this.claimed.leasedAt;
  }

  /** Makes the job wait this long before its next attempt. */
  after(delay: number): this {
    this.state = delay > 0 ? 'retrying' : 'waiting';
    this.delay = delay;
    return this;
  }

  /** Puts the job in a group. One that is `retrying` keeps its place there, and the group must be parked. */
  inGroup(group: string): this {
    this.state = 'waiting';
    this.group = group;
    return this;
  }
}

/** Leaves the job as it was claimed, at no cost to it. */
export const handedBack = (claimed: ClaimedJob): Outcome => new Outcome(claimed);

/** A job that gathers needs no room, and would be claimed again at once. So it stays away for a few round trips. */
export function handedBackToChange(claimed: ClaimedJob): Outcome {
  const { askedAt, answeredAt } = claimed.claim;
  const away = claimed.handler.definition.batch ? Math.ceil(100 + 3 * (answeredAt - askedAt)) : 0;
  return handedBack(claimed).after(away);
}

/** As `handedBack`, for a job that was stopped. If it had started, its record says so. */
export function interrupted(claimed: ClaimedJob, endedAt: number, reason: Error): Outcome {
  const { time } = claimed.connection;
  if (claimed.startedAt)
    claimed.history.addAttempt(time.toEpoch(claimed.startedAt), time.toEpoch(endedAt), reason);
  return new Outcome(claimed);
}

/** A stretch that ends in a wait is no attempt, and leaves no mark in the job's record. */
export function suspended(claimed: ClaimedJob, endedAt: number, suspension: Suspension): Outcome {
  const { until, events = Infinity, children = Infinity, waitingFor } = suspension;
  if (waitingFor.length === 0) return handedBack(claimed);
  claimed.history.waitingFor = waitingFor;
  claimed.history.suspendedWith = (claimed.job.key && stampOf(claimed.job.data)) || undefined;
  const outcome = new Outcome(claimed);
  const delay = (until ?? Infinity) - claimed.connection.time.toEpoch(endedAt);
  outcome.state = 'delayed';
  outcome.delay = Math.min(Math.max(delay, 1), LONGEST_DURATION);
  outcome.wake = { events, children };
  return outcome;
}

export function completed(claimed: ClaimedJob, endedAt: number, result: Payload): Outcome {
  const { job, policy, connection } = claimed;
  const outcome = new Outcome(claimed);
  outcome.state = 'completed';
  outcome.attempts++;
  outcome.startedAt = connection.time.toEpoch(claimed.startedAt);
  outcome.finishedAt = connection.time.toEpoch(endedAt);
  outcome.result = result;
  outcome.error = '';
  outcome.discard =
    connection.discards && !policy.awaited && !policy.named && !job.parent && !claimed.resumes;
  return outcome;
}

export function failed(claimed: ClaimedJob, endedAt: number, failure: Error, decision: Decision): Outcome {
  const { policy, history, connection } = claimed;
  const { time } = connection;
  history.addAttempt(time.toEpoch(claimed.startedAt || endedAt), time.toEpoch(endedAt), failure);
  if (decision.kind === 'defer') history.deferrals++;
  else if (decision.kind === 'give up' && claimed.resumes) history.steps = 'dead';
  const outcome = new Outcome(claimed);
  outcome.failure = failure;
  outcome.error = encodeError(failure, MAX_STORED_ERROR);
  if (decision.kind !== 'defer') outcome.attempts++;
  if (decision.kind !== 'give up') return outcome.after(connection.inline ? 0 : decision.delay);
  outcome.state = policy.awaited ? 'failed' : 'dead';
  outcome.finishedAt = time.toEpoch(endedAt);
  return outcome;
}

/** The job has new data, and starts afresh instead of ending or waiting as the outcome says. */
export function rerun({ claimed, state, failure, startedAt, finishedAt }: Outcome): Outcome {
  if (state === 'delayed') claimed.history.waitingFor = undefined;
  else if (!failure) claimed.history.addAttempt(startedAt, finishedAt, undefined);
  claimed.history.deferrals = 0;
  return Object.assign(new Outcome(claimed), { attempts: 0, error: '' });
}
