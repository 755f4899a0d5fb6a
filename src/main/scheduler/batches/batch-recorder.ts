import { unbundle } from '../../../shared/codec/bundle.js';
import type { Payload } from '../../../shared/codec/payload.js';
import { isError } from '../../../shared/failure.js';
import { asksForPause, isRetryAfter } from '../../../shared/retry-after.js';
import { groupBy } from '../../runtime/group-by.js';
import type { ClaimedJob } from '../claimed-job.js';
import type { JobTable } from '../job-table.js';
import { handedBack, Outcome } from '../outcome.js';
import type { JobRecorder, Recorder } from '../recorder.js';
import type { Decision } from '../retry.js';
import { State } from '../states.js';
import type { Batch } from './batch.js';

/** The outcomes of a batch's members. Any other outcome of a batch hands them all back. */
class BatchOutcome extends Outcome {
  constructor(
    batch: Batch,
    readonly parts: readonly Outcome[],
  ) {
    super(batch);
  }
}

/** What a recorder needs of the parts that form and follow batches. */
export interface BatchHost {
  outlasts(batch: Batch, members: readonly ClaimedJob[]): void;
  follow(batch: Batch, group: string): void;
}

/** Records a call that serves many jobs. Each gets its own events and outcome, and limits hear of the call once. */
export class BatchRecorder implements Recorder<Batch> {
  constructor(
    private readonly table: JobTable,
    private readonly jobs: JobRecorder,
    private readonly host: BatchHost,
  ) {}

  started(batch: Batch): void {
    const { startedAt, items } = batch;
    const members = batch.members;
    for (const member of members) Object.assign(member, { startedAt, hasNews: true });
    for (const item of items) if (item.batch !== batch) this.jobs.startedUnseen(item, startedAt);
    for (const member of members) this.jobs.started(member);
  }

  startedUnseen(batch: Batch, at: number): void {
    for (const item of batch.items) this.jobs.startedUnseen(item, at);
  }

  outcomeOf(batch: Batch, endedAt: number, result: Payload | Error, decision?: Decision): Outcome {
    batch.shareNews();
    const jobs = isError(result) ? batch.members : batch.items;
    const results = isError(result) ? jobs.map(() => result) : unbundle(result);
    const parts: Outcome[] = [];
    const pauses: Outcome[] = [];
    for (const [index, job] of jobs.entries()) {
      if (job.batch !== batch) continue;
      const own = results[index] as Payload | Error;
      const part = this.jobs.ownOutcomeOf(job, endedAt, own, decision);
      parts.push(part);
      if (asksForPause(own)) pauses.push(part);
    }
    if (batch.startedAt) this.#judge(batch, endedAt, result, parts);
    for (const same of groupBy(pauses, ({ failure }) => isRetryAfter(failure) && failure.limit).values())
      this.#defer(same);
    return new BatchOutcome(batch, parts);
  }

  /** To a breaker the call has worked if any job has. It goes by its first job, so that a retry counts once. */
  #judge(batch: Batch, endedAt: number, result: Payload | Error, parts: readonly Outcome[]): void {
    for (const observer of this.jobs.witnesses.observers)
      observer.batchEnded?.(batch, endedAt, isError(result) ? result : undefined);
    const failed = parts.find(({ failure }) => !isRetryAfter(failure));
    if (parts.some(({ failure }) => !failure)) batch.permit?.judge();
    else if (failed) batch.judgeFailed(failed.job.id);
  }

  /** The limit is paused once, for the longest time that was asked. If its group is parked, all wait there. */
  #defer(outcomes: readonly Outcome[]): void {
    const waiting = outcomes.filter(({ finishedAt }) => !finishedAt);
    const delayOf = ({ failure }: Outcome) => (isRetryAfter(failure) ? failure.delay : 0);
    const longest = (waiting.length > 0 ? waiting : outcomes).reduce((a, b) =>
      delayOf(b) > delayOf(a) ? b : a,
    );
    this.jobs.deferred(longest);
    if (longest.state === 'waiting') for (const outcome of waiting) outcome.inGroup(longest.group);
  }

  interrupted(batch: Batch, reason: number): Outcome {
    batch.shareNews();
    return new BatchOutcome(
      batch,
      batch.members.map((member) => this.jobs.interrupted(member, reason)),
    );
  }

  submit(batch: Batch, outcome: Outcome): void {
    const members = batch.disband();
    const isOwn = outcome instanceof BatchOutcome;
    const parts = isOwn
      ? outcome.parts
      : Array.from(members.keys(), (job) => handedBack(job).inGroup(outcome.group));
    if (batch.isInLane) this.host.outlasts(batch, [...members.keys()]);
    for (const part of parts) {
      if (!members.has(part.claimed)) continue;
      this.table.move(part.claimed, State.Done);
      this.jobs.submit(part.claimed, part);
    }
    const group = isOwn ? parts.find(({ state }) => state === 'waiting')?.group : outcome.group;
    if (group && batch.queue.throttling.returning.has(group)) this.host.follow(batch, group);
  }
}
