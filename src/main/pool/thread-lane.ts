import { Alarm, now } from '../../shared/clock.js';
import { holdsMovedBuffers, type Payload } from '../../shared/codec/payload.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import { codeOf, decodeError } from '../../shared/failure.js';
import { type FromLane, movedBy, toLabel } from '../../shared/lane/protocol.js';
import { Flag, SLOTS, Status } from '../../shared/lane/slots.js';
import type { Attempt } from '../dispatch/attempt.js';
import type { Lane, LaneListener } from '../dispatch/lane.js';
import { BATCH_TIME, capacity, isOverdue } from './batching.js';
import { print } from './print.js';
import { stuckStack } from './stuck-stack.js';
import type { Thread, ThreadListener } from './thread.js';

/** A lane that does not even pick up its next job is busy with something that an earlier job left behind. */
const SLOW_TO_PICK_UP = 250;
const NEVER_PICKS_UP = 30_000;

/** Loading and `setup` are outside a job's timeout, but must not hold a thread for good. */
const LONGEST_PREPARATION = 600_000;

/** The main thread's side of a lane, for one life of its thread. */
export class ThreadLane implements Lane, ThreadListener {
  readonly thread: Thread;
  /** The expected milliseconds of work that it holds. */
  load = 0;
  /** It takes jobs only while `open`. A `stalled` lane opens again when it gets past its current job. */
  state: 'opening' | 'open' | 'stalled' | 'ending' = 'opening';
  readonly #attempts = new Array<Attempt | undefined>(SLOTS);
  readonly #handlers: boolean[] = [];
  readonly #cargo = new Map<number, Payload>();
  readonly #grace = new Alarm(() => this.#endIfStillStopping());
  #head = 0;
  #tail = 0;
  #knockedAt = 0;
  #headSince = 0;
  #loadSinceRing = 0;
  #stopping: Attempt | undefined;
  #ending: { error: Error; blameless: boolean } | undefined;
  #onClosed: (() => void) | undefined;

  constructor(
    start: (listener: ThreadListener) => Thread,
    private readonly listener: LaneListener,
    private readonly onExit: () => void,
  ) {
    this.thread = start(this);
  }

  /** Slots in use. */
  get depth(): number {
    return this.#tail - this.#head;
  }

  get hasResident(): boolean {
    return this.depth > 0 && this.#attempts[this.#head % SLOTS]?.policy.resident === true;
  }

  /** The milliseconds since it was last seen to move on. */
  quietFor(time: number): number {
    return time - this.#headSince;
  }

  /** How many more jobs of this expected cost it would take. */
  room(cost: number): number {
    return this.state === 'open' ? capacity(this.depth, this.load, cost) : 0;
  }

  hand(attempt: Attempt, flags: number): void {
    const { job, handler, cost } = attempt;
    const { slots } = this.thread;
    const position = this.#tail++;
    if (handler.source && !this.#handlers[handler.index]) {
      this.#handlers[handler.index] = true;
      this.thread.post({ type: 'handler', source: handler.source });
    }
    // The lane rings halfway through what it holds, so that it is refilled before it runs dry.
    this.#loadSinceRing += Math.max(cost, BATCH_TIME / SLOTS);
    const ring = this.#loadSinceRing >= BATCH_TIME / 2;
    if (ring) this.#loadSinceRing = 0;

    slots.describe(
      position,
      handler.index,
      job.attempts + 1,
      ring ? flags | Flag.RingOnEnd : flags,
      job.serial ?? 0,
    );
    const label = toLabel(job.queue, job.serial ? '' : job.id, attempt.policy.scheduledFor);
    if (!slots.write(position, label, job.data)) {
      this.thread.post({ type: 'cargo', position, label, payload: job.data }, movedBy(job.data));
    }
    slots.setStatus(position, Status.Queued);
    this.#attempts[position % SLOTS] = attempt;
    this.load += cost;
    attempt.lane = this;
    attempt.position = position;
  }

  /** Wakes the thread for the jobs handed since the last call. */
  knock(time: number): void {
    if (this.#knockedAt === this.#tail) return;
    if (this.#knockedAt <= this.#head) this.#headSince = time;
    this.#knockedAt = this.#tail;
    this.thread.slots.knocks.ring();
  }

  /** Reports the jobs that have ended, and the start of the one that is running. Returns whether room was made. */
  collect(): boolean {
    const { slots } = this.thread;
    const from = this.#head;
    while (this.#head < this.#tail) {
      const position = this.#head;
      const status = slots.status(position);
      if (status < Status.Returned) {
        const attempt = this.#attempts[position % SLOTS];
        if (status === Status.Running && attempt) this.listener.started(attempt, slots.startedAt(position));
        break;
      }
      this.thread.catchUp();
      // A listener of those messages may have collected in its turn.
      if (position === this.#head) this.#retire(position, status);
    }
    if (this.#head === from) return false;
    this.#headSince = now();
    if (this.state === 'stalled') this.state = 'open';
    if (this.depth === 0) this.load = this.#loadSinceRing = 0;
    return true;
  }

  #retire(position: number, status: number): void {
    const { slots } = this.thread;
    const attempt = this.#vacate(position);
    this.#head++;
    if (attempt) {
      const byPort = slots.wentByPort(position);
      const payload = byPort ? (this.#cargo.get(position) ?? '') : slots.text(position);
      if (byPort) this.#cargo.delete(position);
      const outcome = status === Status.Threw ? decodeError(String(payload)) : payload;
      this.listener.ended(attempt, slots.startedAt(position), slots.finishedAt(position), outcome);
    }
    slots.setStatus(position, Status.Free);
  }

  #vacate(position: number): Attempt | undefined {
    const attempt = this.#attempts[position % SLOTS];
    this.#attempts[position % SLOTS] = undefined;
    if (attempt) this.load -= attempt.cost;
    return attempt;
  }

  revoke(attempt: Attempt): boolean {
    if (this.thread.slots.leaveQueue(attempt.position, Status.Revoked) !== Status.Queued) return false;
    this.#vacate(attempt.position);
    return true;
  }

  /** Returns the unstarted jobs that `which` picks, leaving the first `keep`. Moved data cannot come back. */
  recall(which: (attempt: Attempt) => boolean, keep = 0): void {
    const recalled: Attempt[] = [];
    // From the back, so that the thread cannot start a job that stands behind a recalled one.
    for (let position = this.#tail - 1; position >= this.#head + keep; position--) {
      const attempt = this.#attempts[position % SLOTS];
      if (!attempt || !which(attempt) || holdsMovedBuffers(attempt.job.data)) continue;
      if (this.revoke(attempt)) recalled.push(attempt);
    }
    if (recalled.length > 0) this.listener.returned(recalled.reverse());
  }

  /** Takes back what waits behind a slow job. Returns how soon the lane should be looked at again. */
  inspect(time: number): number {
    if (this.depth === 0 || this.state === 'ending') return Infinity;
    const status = this.thread.slots.status(this.#head);
    const waited = time - this.#headSince;
    const pickedUp = status >= Status.Preparing;
    if (pickedUp ? isOverdue(waited, this.#attempts[this.#head % SLOTS]?.cost) : waited > SLOW_TO_PICK_UP) {
      this.state = 'stalled';
      this.recall(() => true);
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
    const watched = status === Status.Running && this.#attempts[this.#head % SLOTS]?.phase !== 'handed';
    if (watched && (this.depth === 1 || this.state === 'stalled')) return Infinity;
    return this.state === 'stalled' ? 5 * BATCH_TIME : BATCH_TIME;
  }

  stop(attempt: Attempt, reason: number): void {
    if (this.#attempts[attempt.position % SLOTS] !== attempt) return;
    // The job after it may be the one that is stopping now.
    if (this.thread.slots.status(attempt.position) >= Status.Returned) return;
    if (this.state === 'open') this.state = 'stalled';
    this.recall(() => true);
    this.thread.slots.setStop(attempt.position, reason);
    this.thread.post({ type: 'stop' });
    this.#stopping = attempt;
    this.#grace.clear();
    this.#grace.ringBy(now() + attempt.policy.grace);
  }

  async stackOf(attempt: Attempt): Promise<string[]> {
    const frames = await stuckStack(this.thread.id);
    const stillRunning = this.#attempts[attempt.position % SLOTS] === attempt;
    return stillRunning && this.thread.slots.status(attempt.position) === Status.Running ? frames : [];
  }

  #endIfStillStopping(): void {
    this.collect();
    if (this.#stopping && this.#attempts[this.#head % SLOTS] === this.#stopping) this.#end();
    this.#stopping = undefined;
    this.listener.wake();
  }

  #end(error?: Error): void {
    this.state = 'ending';
    this.recall(() => true);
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
    if (message.type === 'cargo') this.#cargo.set(message.position, message.payload);
    else if (message.type === 'output') print(process[message.stream], message.chunk);
    else if (message.type === 'stray') this.listener.stray(decodeError(message.error));
    else if (message.type === 'ending') this.#ending ??= { ...message, error: decodeError(message.error) };
    else if (message.type === 'closed') this.#onClosed?.();
    else {
      // What a finished job's leftovers report belongs to no attempt.
      const attempt = message.position >= this.#head ? this.#attempts[message.position % SLOTS] : undefined;
      if (!attempt) return;
      this.listener.started(attempt, this.thread.slots.startedAt(message.position));
      if (message.type === 'log') this.listener.logged(attempt, message.level, message.values);
      else this.listener.progressed(attempt, message.percent);
    }
  }

  exited(failure: Error | undefined): void {
    const expected = this.state === 'ending' || this.state === 'opening';
    this.state = 'ending';
    this.#grace.clear();
    this.collect();
    this.recall(() => true);
    const { slots } = this.thread;
    const cause = failure ?? this.#ending?.error ?? new Error('it was ended');
    let blamed = false;
    for (; this.#head < this.#tail; this.#head++) {
      const attempt = this.#vacate(this.#head);
      if (!attempt) continue;
      if (this.#ending?.blameless && !holdsMovedBuffers(attempt.job.data)) {
        this.listener.returned([attempt]);
        continue;
      }
      blamed = true;
      const startedAt = slots.status(this.#head) === Status.Running ? slots.startedAt(this.#head) : now();
      this.listener.ended(
        attempt,
        startedAt,
        now(),
        crash(`Job "${attempt.job.name}" ended its thread`, cause),
      );
    }
    if (!blamed && !expected && !this.#onClosed)
      this.listener.stray(crash('A thread ended between jobs', cause));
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
