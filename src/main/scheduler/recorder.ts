import { now } from '../../shared/clock.js';
import { holdsMovedBuffers, type Payload } from '../../shared/codec/payload.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import { isError, toError } from '../../shared/failure.js';
import { stopError } from '../../shared/lane/protocol.js';
import { Stop } from '../../shared/lane/slots.js';
import {
  asksForPause,
  isRetryAfter,
  lengthened,
  MAX_DEFERRALS,
  overdrawn,
} from '../../shared/retry-after.js';
import { MAX_LOST } from '../drivers/stored-job.js';
import type { Events } from '../runtime/events.js';
import type { Settler } from '../store/settler.js';
import type { ClaimedJob } from './claimed-job.js';
import { countLapse, timeApart } from './lost-leases.js';
import { completed, failed, interrupted, type Outcome, suspended } from './outcome.js';
import { runningRecord, runningStanding } from './progress.js';
import { type Decision, decideRetry } from './retry.js';

/** For monitoring and tracing. It is told of every attempt whose code began, so it must be quick. */
export interface Observer {
  /** Times are readings of `now`; the start is `job.startedAt`. */
  ended(job: ClaimedJob, endedAt: number, error: Error | undefined): void;
  /** In place of `ended`, for a job whose code has stopped to wait. */
  suspended?(job: ClaimedJob, endedAt: number): void;
  /** The call that served a batch has ended. `ended` is told of each of its jobs. */
  batchEnded?(batch: ClaimedJob, endedAt: number, error: Error | undefined): void;
}

export interface Witnesses {
  readonly events: Events;
  readonly observers: readonly Observer[];
}

/** Turns what becomes of one call of users' code into events and outcomes. Times are readings of `now`. */
export interface Recorder<Call extends ClaimedJob> {
  started(call: Call): void;
  /** It was told to stop before its start was seen. */
  startedUnseen(call: Call, at: number): void;
  /** Asked while it still has its permit. Without a `decision`, the retry policy says what follows an error. */
  outcomeOf(call: Call, endedAt: number, result: Payload | Error, decision?: Decision): Outcome;
  /** `reason` is one of `Stop`. */
  interrupted(call: Call, reason: number): Outcome;
  /** Gives an outcome to the settler. */
  submit(call: Call, outcome: Outcome): void;
}

/** Records a call that serves one job. */
export class JobRecorder implements Recorder<ClaimedJob> {
  /** `deferred` hears of a job that threw `RetryAfter`, and may change its outcome. */
  constructor(
    private readonly settler: Settler<Outcome>,
    readonly witnesses: Witnesses,
    readonly deferred: (outcome: Outcome) => void,
  ) {}

  started(job: ClaimedJob): void {
    const { events } = this.witnesses;
    if (events.wants('started')) events.emit('started', runningRecord(job));
    const { onlooker } = job.connection;
    if (onlooker?.follows(job.job.id)) onlooker.moved(job.job, runningStanding(job));
  }

  startedUnseen({ job, connection }: ClaimedJob, at: number): void {
    connection.lateStarts.note(job, at);
  }

  outcomeOf(job: ClaimedJob, endedAt: number, result: Payload | Error, decision?: Decision): Outcome {
    if (job.suspension && !isError(result)) {
      for (const observer of this.witnesses.observers) observer.suspended?.(job, endedAt);
      return suspended(job, endedAt, job.suspension);
    }
    const outcome = this.ownOutcomeOf(job, endedAt, result, decision);
    const { failure } = outcome;
    if (!failure) job.permit?.judge();
    else if (job.startedAt && !isRetryAfter(failure)) job.judgeFailed(job.job.id);
    else if (asksForPause(result)) this.deferred(outcome);
    return outcome;
  }

  /** As `outcomeOf`, but no limit hears of it. */
  ownOutcomeOf(job: ClaimedJob, endedAt: number, given: Payload | Error, decision?: Decision): Outcome {
    const result =
      typeof given === 'string' ? (job.connection.oversize(job.job.name, 'result', given) ?? given) : given;
    if (isError(result))
      return this.#failure(job, endedAt, lengthened(result, job.history.deferrals), decision);
    for (const observer of this.witnesses.observers) observer.ended(job, endedAt, undefined);
    return completed(job, endedAt, result);
  }

  interrupted(job: ClaimedJob, reason: number): Outcome {
    const { name } = job.job;
    const back = () => interrupted(job, now(), stopError(reason, name));
    if (reason !== Stop.Lapsed || !job.startedAt) return back();
    // Jobs that were stopped together come back apart, or all would be given up with the one that is to blame.
    if (countLapse(job.history))
      return back().after(timeApart(job.history.lapses ?? 0, job.connection.lease, Math.random()));
    const cause = `its worker could not renew its place under a limit ${MAX_LOST} times`;
    const error = new WorkerCrashedError(
      `Job "${name}" was given up: ${cause}. Does it block the main thread?`,
    );
    return this.#failure(job, now(), error, { kind: 'give up' });
  }

  submit(_: ClaimedJob, outcome: Outcome): void {
    this.settler.add(outcome);
  }

  #failure(job: ClaimedJob, endedAt: number, error: Error, decision = this.#decide(job, error)): Outcome {
    if (job.startedAt) for (const observer of this.witnesses.observers) observer.ended(job, endedAt, error);
    const spent = isRetryAfter(error) && job.history.deferrals >= MAX_DEFERRALS;
    return failed(job, endedAt, spent ? overdrawn(error) : error, decision);
  }

  #decide({ job, policy, history, feed }: ClaimedJob, error: Error): Decision {
    if (holdsMovedBuffers(job.data) || feed?.hasBegun) return { kind: 'give up' };
    const failure = { error, attempt: job.attempts + 1, deferrals: history.deferrals };
    try {
      return decideRetry(failure, policy, Math.random());
    } catch (thrown) {
      // A fault in the user's backoff function must not cost the job its retry.
      this.witnesses.events.report(toError(thrown));
      return decideRetry(failure, { ...policy, backoff: {} }, Math.random());
    }
  }
}
