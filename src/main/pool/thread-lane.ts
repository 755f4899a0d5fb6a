import { Alarm, now } from '../../shared/clock.js';
import { holdsMovedBuffers } from '../../shared/codec/payload.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import { codeOf, decodeError } from '../../shared/failure.js';
import type { FromLane } from '../../shared/lane/protocol.js';
import { Status } from '../../shared/lane/slots.js';
import type { Attempt } from '../dispatch/attempt.js';
import type { Lane, LaneListener } from '../dispatch/lane.js';
import { BATCH_TIME, capacity, isOverdue } from './batching.js';
import { HandedJobs } from './handed-jobs.js';
import { print } from './print.js';
import { stuckStack } from './stuck-stack.js';
import type { Thread, ThreadListener } from './thread.js';

/** A lane that does not even pick up its next job is busy with something that an earlier job left behind. */
const SLOW_TO_PICK_UP = 250;
const NEVER_PICKS_UP = 30_000;

/** Loading and `setup` are outside a job's timeout, but must not hold a thread for good. */
const LONGEST_PREPARATION = 600_000;

/** A lane for one life of its thread: whether it takes jobs, when it is ended, and who is to blame if it dies. */
export class ThreadLane implements Lane, ThreadListener {
  readonly thread: Thread;
  readonly jobs: HandedJobs;
  /** It takes jobs only while `open`. A `stalled` lane opens again when it gets past its current job. */
  state: 'opening' | 'open' | 'stalled' | 'ending' = 'opening';
  readonly #grace = new Alarm(() => this.#endIfStillStopping());
  #stopping: Attempt | undefined;
  #ending: { error: Error; blameless: boolean } | undefined;
  #onClosed: (() => void) | undefined;

  constructor(
    start: (listener: ThreadListener) => Thread,
    private readonly listener: LaneListener,
    private readonly onExit: () => void,
  ) {
    this.thread = start(this);
    this.jobs = new HandedJobs(this.thread, listener);
  }

  /** How many more jobs of this expected cost it would take. */
  room(cost: number): number {
    return this.state === 'open' ? capacity(this.jobs.depth, this.jobs.load, cost) : 0;
  }

  hand(attempt: Attempt, flags: number): void {
    this.jobs.add(attempt, flags);
    attempt.lane = this;
  }

  /** Returns whether room was made. */
  collect(): boolean {
    const movedOn = this.jobs.collect();
    if (movedOn && this.state === 'stalled') this.state = 'open';
    return movedOn;
  }

  revoke(attempt: Attempt): boolean {
    return this.jobs.revoke(attempt);
  }

  /** Takes back what waits behind a slow job. Returns how soon the lane should be looked at again. */
  inspect(time: number): number {
    const { jobs } = this;
    if (jobs.depth === 0 || this.state === 'ending') return Infinity;
    const status = jobs.firstStatus;
    const waited = time - jobs.movedAt;
    const pickedUp = status >= Status.Preparing;
    if (pickedUp ? isOverdue(waited, jobs.first?.cost) : waited > SLOW_TO_PICK_UP) {
      this.state = 'stalled';
      jobs.recall();
    }
    if (status === Status.Preparing && waited > LONGEST_PREPARATION) {
      this.#end(new Error('loading its file and its setup took over 10 minutes'));
    } else if (!pickedUp && waited > NEVER_PICKS_UP) {
      this.listener.stray(
        new Error('A thread was replaced: code that a finished job left behind kept it busy.'),
      );
      this.#end();
    }
    // Once a start has been reported, the job's deadline takes over. It may have started just now.
    const watched = status === Status.Running && jobs.first?.phase !== 'handed';
    if (watched && (jobs.depth === 1 || this.state === 'stalled')) return Infinity;
    return this.state === 'stalled' ? 5 * BATCH_TIME : BATCH_TIME;
  }

  stop(attempt: Attempt, reason: number): void {
    const status = this.jobs.statusOf(attempt);
    // The job after it may be the one that is stopping now.
    if (status === Status.Free || status >= Status.Returned) return;
    if (this.state === 'open') this.state = 'stalled';
    this.jobs.recall();
    this.thread.slots.setStop(attempt.position, reason);
    this.thread.post({ type: 'stop' });
    this.#stopping = attempt;
    this.#grace.clear();
    this.#grace.ringBy(now() + attempt.policy.grace);
  }

  async stackOf(attempt: Attempt): Promise<string[]> {
    const frames = await stuckStack(this.thread.id);
    return this.jobs.statusOf(attempt) === Status.Running ? frames : [];
  }

  #endIfStillStopping(): void {
    this.collect();
    if (this.#stopping && this.jobs.first === this.#stopping) this.#end();
    this.#stopping = undefined;
    this.listener.wake();
  }

  #end(error?: Error): void {
    this.state = 'ending';
    this.jobs.recall();
    if (error) this.#ending = { error, blameless: false };
    this.thread.end();
  }

  /** Resolves when the thread has run its teardowns, or has ended. */
  close(): Promise<void> {
    return new Promise((resolve) => {
      this.#onClosed = resolve;
      this.thread.post({ type: 'close' });
    });
  }

  rang(): void {
    this.listener.wake();
  }

  message(message: FromLane): void {
    if (message.type === 'cargo') this.jobs.cargo.set(message.position, message.payload);
    else if (message.type === 'output') print(process[message.stream], message.chunk);
    else if (message.type === 'stray') this.listener.stray(decodeError(message.error));
    else if (message.type === 'ending') this.#ending ??= { ...message, error: decodeError(message.error) };
    else if (message.type === 'closed') this.#onClosed?.();
    else {
      // What a finished job's leftovers report belongs to no attempt.
      const attempt = this.jobs.at(message.position);
      if (!attempt) return;
      this.listener.started(attempt, this.thread.slots.startedAt(message.position));
      if (message.type === 'log') this.listener.logged(attempt, message.level, message.values);
      else this.listener.progressed(attempt, message.percent);
    }
  }

  exited(failure: Error | undefined): void {
    const expected = this.state === 'ending' || this.state === 'opening' || this.#onClosed !== undefined;
    this.state = 'ending';
    this.#grace.clear();
    const cause = failure ?? this.#ending?.error ?? new Error('it was ended');
    let blamed = false;
    for (const attempt of this.jobs.strand()) {
      if (this.#ending?.blameless && !holdsMovedBuffers(attempt.job.data)) {
        this.listener.returned([attempt]);
        continue;
      }
      blamed = true;
      const { slots } = this.thread;
      const { position, job } = attempt;
      const startedAt = slots.status(position) === Status.Running ? slots.startedAt(position) : now();
      this.listener.ended(attempt, startedAt, now(), crash(`Job "${job.name}" ended its thread`, cause));
    }
    if (!blamed && !expected) this.listener.stray(crash('A thread ended between jobs', cause));
    this.#onClosed?.();
    this.onExit();
    this.listener.wake();
  }
}

function crash(what: string, cause: Error): Error {
  const outOfMemory = codeOf(cause) === 'ERR_WORKER_OUT_OF_MEMORY';
  const reason = outOfMemory ? 'it ran out of memory (see the option maxMemory)' : cause.message;
  return new WorkerCrashedError(`${what}: ${reason}`, { cause });
}
