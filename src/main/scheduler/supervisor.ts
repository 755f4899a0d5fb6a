import { Alarm, now } from '../../shared/clock.js';
import type { Payload } from '../../shared/codec/payload.js';
import { formatDuration } from '../../shared/duration.js';
import { JobTimeoutError } from '../../shared/errors.js';
import { Stop } from '../../shared/lane/slots.js';
import { nextRunTime } from '../executors/batching.js';
import type { Executor } from '../executors/executor.js';
import type { ClaimedJob } from './claimed-job.js';
import type { JobTable } from './job-table.js';
import { handedBack, type Outcome } from './outcome.js';
import type { Recorder, Witnesses } from './recorder.js';
import type { Decision } from './retry.js';
import { isLeased, State } from './states.js';
import { StoppingJobs } from './stopping-jobs.js';

/** What all the supervisors of a mill share. */
export interface Surroundings extends Witnesses {
  readonly executors: Pick<Executor<ClaimedJob>, 'takeBack' | 'collect'>;
}

/** A thread is ended at its job's grace, and this is how long that takes to be seen. */
const ENDING = 20;

/** Follows each job of one table from its claim to its outcome, and stops those that run too long or are unwanted. */
export class Supervisor {
  readonly #stopping: StoppingJobs;
  readonly #deadlines = new Alarm(() => this.#stopOverdue());
  /** The running jobs that are out of time, while their lanes look for the cause. */
  readonly #overdue = new WeakSet<ClaimedJob>();
  /** Gives the outcome of an interrupted job, once it has stopped or its grace is over. */
  readonly #interruptions = new WeakMap<ClaimedJob, () => Outcome>();
  /** The jobs that go back to the store if their lanes return them unstarted, as a process does a moment later. */
  readonly #unwanted = new WeakMap<ClaimedJob, typeof handedBack>();

  /** `regather` hears of a job that is `Gathering` again. */
  constructor(
    private readonly table: JobTable,
    private readonly around: Surroundings,
    private readonly recorderOf: (job: ClaimedJob) => Recorder<ClaimedJob>,
    private readonly regather: (job: ClaimedJob) => void,
  ) {
    this.#stopping = new StoppingJobs((error) => around.events.report(error));
  }

  /** Puts a job back in its queue, or in its store if the queue is not worked any more. */
  requeue(job: ClaimedJob): void {
    // It may have started unseen, before another job's leftovers ended its thread.
    if (job.restarts > 0) job.permit?.start(now());
    job.unstart();
    this.#overdue.delete(job);
    const needsPermit = job.queue.needsPermit(job.handler) && job.permit?.state !== 'granted';
    if (!job.connection.works(job.queue.name)) this.settle(job, handedBack(job));
    else if (job.handler.definition.batch && !job.members) {
      this.table.move(job, State.Gathering);
      this.regather(job);
    } else this.table.move(job, needsPermit ? State.Claimed : State.Ready);
  }

  /** Ends the claim of a job that is in no lane. */
  settle(job: ClaimedJob, outcome: Outcome): void {
    this.table.move(job, State.Done);
    this.recorderOf(job).submit(job, outcome);
  }

  /** Gives the unstarted jobs that `which` picks back to the store. */
  handBack(which: (job: ClaimedJob) => boolean, outcomeOf = handedBack): void {
    if (this.table.counts[State.Handed] > 0)
      this.around.executors.takeBack((job) => this.table.get(job.job) === job && which(job));
    for (const job of this.table.filter((each) => each.state <= State.Handed && which(each))) {
      // One that is being prepared goes on. It would come back too late to keep its turn.
      if (job.lane) this.#unwanted.set(job, outcomeOf);
      // One that was gathering may have followed its batch.
      else if (job.state !== State.Done) this.settle(job, outcomeOf(job));
    }
    const members = this.table.filterMembers(which);
    this.#recallBatchesOf(members);
    for (const job of members) if (job.batch && !job.batch.lane) this.settle(job, outcomeOf(job));
  }

  /** Sets a ready job aside while its last attempt has yet to stop. It fails in the end if that never returns. */
  blocks(job: ClaimedJob): boolean {
    const earlier = this.#stopping.before(job);
    if (!earlier) return false;
    this.table.move(job, State.Blocked);
    const alarm = new Alarm(() => {
      const whose =
        earlier.job.id === job.job.id || !job.job.ordered ? 'its last attempt' : 'the job before it';
      const message = `Job "${job.job.name}" timed out unstarted: ${whose} was told to stop and has not.`;
      this.#stopping.endWait(job, earlier);
      this.fail(job, new JobTimeoutError(message));
    });
    // A batch that goes on for its other jobs has not been told to stop, and may take all its time.
    const stopWatching = earlier.when(
      () => earlier.isOver,
      () => alarm.ringBy(this.#stopping.deadlineOf(job, earlier)),
    );
    const stopWaiting = earlier.when(
      () => !earlier.isInLane,
      () => this.requeue(job),
    );
    job.when(
      () => job.state !== State.Blocked,
      () => {
        alarm.clear();
        stopWatching();
        stopWaiting();
      },
    );
    return true;
  }

  started(job: ClaimedJob, at: number): void {
    if (job.state !== State.Handed) return;
    this.#deadlines.ringBy(at + job.policy.timeout);
    this.#begin(job, at);
  }

  #begin(job: ClaimedJob, at: number): void {
    this.table.move(job, State.Running);
    job.startedAt = at;
    job.hasNews = true;
    job.permit?.start(at);
    this.recorderOf(job).started(job);
  }

  ended(job: ClaimedJob, startedAt: number, endedAt: number, result: Payload | Error): void {
    const { handler, policy } = job;
    const runTime = endedAt - startedAt;
    const late = runTime > policy.timeout && runTime > job.timeAllowed + (job.lane?.timeLost(job) ?? 0);
    handler.runTime = nextRunTime(handler.runTime, runTime);
    job.queue.pace.finished(runTime);
    job.lane = undefined;
    if (job.state === State.Handed) this.#begin(job, startedAt);
    if (job.state === State.Running && !late)
      return void this.settle(job, this.recorderOf(job).outcomeOf(job, endedAt, result));
    if (job.state === State.Running) this.#timeOut(job, [], endedAt);
    // One that was told to stop may have begun unseen.
    job.permit?.start(endedAt);
    if (!job.startedAt) this.recorderOf(job).startedUnseen(job, startedAt);
    // It keeps its permit, and its next attempt waits, until its processes have ended too.
    if (job.children) void job.children.end(policy.grace).then(() => this.#stopped(job));
    else this.#stopped(job);
  }

  returned(job: ClaimedJob): void {
    const outcomeOf = job.restarts === 0 && this.#unwanted.get(job);
    if (job.isOver) this.#stopped(job);
    else if (outcomeOf) this.settle(job, outcomeOf(job));
    else this.requeue(job);
  }

  /** Fails a job that is in no lane. Without a `decision`, its retry policy says what follows. */
  fail(job: ClaimedJob, error: Error, endedAt = now(), decision?: Decision): void {
    this.settle(job, this.recorderOf(job).outcomeOf(job, endedAt, error, decision));
  }

  /** Fails a job for whose data no permit can be asked. Only a timeout could go otherwise the next time. */
  refuse(job: ClaimedJob, error: Error): void {
    this.fail(job, error, now(), error instanceof JobTimeoutError ? undefined : { kind: 'give up' });
  }

  /** The next attempts of these jobs must wait for the code of the batch that they were in. */
  outlasts(batch: ClaimedJob, members: readonly ClaimedJob[]): void {
    this.#stopping.addMembers(batch, members);
  }

  /** Stops jobs that are not this process's to settle: they were cancelled, or their leases are lost. */
  drop(jobs: readonly ClaimedJob[]): void {
    this.#takeBack(jobs, true);
    this.#recallBatchesOf(jobs);
    for (const job of jobs) {
      if (job.state === State.Interrupted) this.table.move(job, State.Stopping);
      else if (!isLeased(job.state)) continue;
      else if (job.lane) this.#stop(job, State.Stopping, Stop.Cancelled);
      else this.table.move(job, State.Done);
    }
  }

  /**
   * Stops jobs and hands them back, at no cost to them. Another process may start them at once, so those that
   * are running get their grace first. `reason` is one of `Stop`.
   */
  interrupt(jobs: readonly ClaimedJob[], reason: number): void {
    this.#takeBack(jobs, reason === Stop.Closed);
    for (const job of jobs) {
      if (job.isOver) continue;
      const outcomeOf = () => this.recorderOf(job).interrupted(job, reason);
      if (job.lane) this.#stopThenSettle(job, reason, outcomeOf);
      else this.settle(job, handedBack(job));
    }
  }

  #stopThenSettle(job: ClaimedJob, reason: number, outcomeOf: () => Outcome): void {
    this.#interruptions.set(job, outcomeOf);
    const grace = new Alarm(() => this.#endInterruption(job));
    grace.ringBy(now() + job.policy.grace + ENDING);
    job.when(
      () => job.state !== State.Interrupted,
      () => grace.clear(),
    );
    this.#stop(job, State.Interrupted, reason);
  }

  /** All at once and first, so that a lane cannot move on from a stopped job to one that is about to be stopped. */
  #takeBack(jobs: readonly ClaimedJob[], forGood: boolean): void {
    const handed = new Set(jobs.filter(({ state }) => state === State.Handed));
    if (handed.size > 0) this.around.executors.takeBack((job) => handed.has(job), forGood);
  }

  /** Puts the batches of these jobs back in their queues if they have not begun, so that they can go without them. */
  #recallBatchesOf(jobs: readonly ClaimedJob[]): void {
    const handed = new Set(jobs.flatMap(({ batch }) => (batch?.state === State.Handed ? batch : [])));
    if (handed.size === 0) return;
    for (const batch of this.around.executors.takeBack((job) => handed.has(job))) this.requeue(batch);
    for (const batch of handed) if (batch.state === State.Handed) batch.lane?.recall(batch);
  }

  #stop(job: ClaimedJob, state: State, reason: number): void {
    this.#stopping.add(job);
    this.table.move(job, state);
    job.lane?.stop(job, reason);
    void job.children?.end(job.policy.grace);
  }

  #endInterruption(job: ClaimedJob): void {
    this.table.move(job, State.Stopping);
    this.recorderOf(job).submit(job, (this.#interruptions.get(job) as () => Outcome)());
  }

  #stopped(job: ClaimedJob): void {
    if (job.state === State.Interrupted) this.#endInterruption(job);
    this.#stopping.delete(job);
    this.table.move(job, State.Done);
  }

  #stopOverdue(): void {
    this.around.executors.collect();
    const time = now();
    for (const job of this.table.running.toArray()) {
      const { timeout } = job.policy;
      const lost = job.lane?.timeLost(job) ?? 0;
      const deadline = job.startedAt + job.timeAllowed + (lost < timeout ? lost : 0);
      if (deadline > time) this.#deadlines.ringBy(deadline);
      else if (!this.#overdue.has(job)) void this.#findCause(job);
    }
  }

  /** The stack is read first: a job that is told to stop may leave the place where it was stuck. */
  async #findCause(job: ClaimedJob): Promise<void> {
    this.#overdue.add(job);
    const frames = await job.lane?.overdue(job);
    if (!frames || job.state !== State.Running || !this.#overdue.has(job)) return;
    if (!job.feed || now() >= job.startedAt + job.timeAllowed) return void this.#timeOut(job, frames, now());
    // The news that it was waiting for the reader of its stream has come only now.
    this.#overdue.delete(job);
    this.#deadlines.ringBy(job.startedAt + job.timeAllowed);
  }

  /** Its caller is told on time, however long its code takes to stop. */
  #timeOut(job: ClaimedJob, frames: string[], at: number): void {
    const { name } = job.job;
    const error = new JobTimeoutError(
      `Job "${name}" ran past its timeout of ${formatDuration(job.policy.timeout)}.`,
    );
    error.stack = [String(error), ...frames].join('\n');
    const outcome = this.recorderOf(job).outcomeOf(job, at, error);
    job.hasTimedOut = true;
    // The outcome passes on its order key, and another process could start the next job while this one stops.
    if (job.durable && job.holdsOrderKey) return void this.#stopThenSettle(job, Stop.Timeout, () => outcome);
    this.recorderOf(job).submit(job, outcome);
    this.#stop(job, State.Stopping, Stop.Timeout);
  }

  close(): void {
    this.#deadlines.clear();
    this.#stopping.close();
  }
}
