import { Alarm, now, sleep } from '../../../shared/clock.js';
import { Status } from '../../../shared/lane/slots.js';
import { LONGEST_GAP } from '../../runtime/countdown.js';
import { BATCH_TIME, isOverdue } from '../batching.js';
import type { ExecutorEvents, Lane, Task } from '../executor.js';
import { LONGEST_PREPARATION } from '../executor.js';
import { type Ending, mayRestart } from './blame.js';
import type { HandedJobs } from './handed-jobs.js';
import type { Isolate } from './isolate.js';
import { type Culprit, Strays } from './strays.js';
import { stuckStack } from './stuck-stack.js';

/** A lane that does not even pick up its next job is busy with something that an earlier job left behind. */
const SLOW_TO_PICK_UP = 250;
const NEVER_PICKS_UP = 30_000;

/** How long a stray may keep a job from starting. Once it has started, its timeout is the measure. */
const LONGEST_STRAY = 2000;

/** What a watchdog needs of its lane. */
interface Watched {
  readonly state: string;
  collect(): boolean;
  end(ending: Ending): void;
}

/** Finds out what holds a lane up: a slow job, one that does not stop, a `setup` or a stray. It may end the lane. */
export class Watchdog<T extends Task> implements Omit<Lane, 'recall'> {
  readonly #strays: Strays;
  /** The current job is slow. */
  #stalled = false;
  /** A reading of `now`: when a stray was last looked for. */
  #searchedAt = 0;
  /** A reading of `now`. */
  #inspectedAt = 0;
  /** For how long the lane has not moved, counted as a `Countdown` does. */
  #waited = 0;
  /** The jobs that were told to stop, each with a reading of `now`: when its grace ends. */
  readonly #stopping = new Map<Task, number>();
  readonly #grace = new Alarm(() => this.#endIfStillStopping());

  constructor(
    private readonly lane: Watched,
    private readonly isolate: Isolate,
    private readonly jobs: HandedJobs<T>,
    private readonly listener: ExecutorEvents<T>,
  ) {
    this.#strays = new Strays(isolate, jobs.introduced);
  }

  /** The lane should get no job until it has got past one that is slow, or was told to stop. */
  get isHeldUp(): boolean {
    return this.#stalled || this.#stopping.size > 0;
  }

  /** The job at the head has left its slot. */
  movedOn(): void {
    this.#stalled = false;
  }

  forgetStopped(): void {
    if (this.#stopping.size === 0) return;
    for (const task of this.#stopping.keys()) if (!this.jobs.holds(task)) this.#stopping.delete(task);
  }

  /** Reports the strays that made a job end after its timeout. */
  ranLate(task: Task): void {
    const delay = this.#strays.delayOf(task);
    if (delay) this.listener.stray(delay);
  }

  /** Takes back what waits behind a slow job. Returns how soon the lane should be looked at again. */
  inspect(time: number): number {
    const { jobs } = this;
    if (jobs.depth === 0 || this.lane.state === 'ending') return Infinity;
    const status = jobs.firstStatus;
    const stood = time - jobs.movedAt;
    const pickedUp = status >= Status.Preparing;
    if (pickedUp ? isOverdue(stood, jobs.first?.cost) : stood > SLOW_TO_PICK_UP) {
      this.#stalled = true;
      jobs.recall();
    }
    const before = jobs.movedAt > this.#inspectedAt ? 0 : this.#waited;
    const gap = Math.min(stood, time - this.#inspectedAt, LONGEST_GAP);
    // A sharing job that blocks the thread is left to its own timeout.
    const waited = !pickedUp && jobs.shared.holder ? 0 : before + gap;
    this.#waited = waited;
    this.#inspectedAt = time;
    if (status === Status.Preparing && waited > LONGEST_PREPARATION) {
      this.lane.end({
        error: new Error('loading its file and its setup took over 10 minutes'),
        by: jobs.first?.position,
      });
    } else if (!pickedUp && waited > NEVER_PICKS_UP) {
      this.#evict({ frames: [] });
    } else if (status < Status.Running && Math.min(waited, time - this.#searchedAt) > LONGEST_STRAY) {
      this.#searchedAt = time;
      void this.#searchForStray();
    }
    // Once a start has been reported, the job's deadline takes over. It may have started just now.
    const watched = status === Status.Running && (jobs.first?.startedAt !== 0 || jobs.first.isOver);
    if (watched && (jobs.depth === 1 || this.#stalled)) return Infinity;
    return this.#stalled ? 5 * BATCH_TIME : BATCH_TIME;
  }

  stop(task: Task, reason: number): void {
    if (!this.jobs.holds(task)) return;
    const dueAt = now() + task.policy.grace;
    this.#stopping.set(task, dueAt);
    this.#grace.ringBy(dueAt);
    this.jobs.stop(task, reason);
  }

  #endIfStillStopping(): void {
    this.lane.collect();
    const time = now();
    for (const [task, dueAt] of this.#stopping) {
      if (!this.jobs.holds(task) || this.lane.state === 'ending') continue;
      // One that stands behind another has not begun, and is on its way back.
      if (dueAt > time || !this.jobs.begun.includes(task as T)) this.#grace.ringBy(Math.max(dueAt, time + 1));
      else this.lane.end({ error: new Error(`job "${task.job.name}" did not stop`), by: task.position });
    }
    this.listener.wake();
  }

  timeLost(task: Task): number {
    return this.jobs.shared.timeLost(task) ?? this.#strays.timeLost(task.position);
  }

  async overdue(task: Task): Promise<string[] | undefined> {
    if (this.jobs.shared.has(task)) return this.#overdueAmongOthers(task);
    const stack = await stuckStack(this.isolate);
    if (this.lane.collect()) this.listener.wake();
    if (this.jobs.statusOf(task) !== Status.Running) return [];
    const culprit = this.#strays.behindTimeout(task, stack);
    if (!culprit) return typeof stack.whose === 'number' ? [] : stack.frames;
    // A job that cannot be restarted times out. Its lane is still ended, or the stray would block the next job.
    this.#evict(culprit);
    return mayRestart(task) ? undefined : [];
  }

  /** Waits until a sharing job has run for its whole timeout, not counting the time for which others blocked it. */
  async #overdueAmongOthers(task: Task): Promise<string[] | undefined> {
    const { shared } = this.jobs;
    const { timeout } = task.policy;
    for (this.isolate.catchUp(); shared.has(task) && !task.isOver; this.isolate.catchUp()) {
      const left = task.startedAt + task.timeAllowed + this.timeLost(task) - now();
      if (left <= 0) return shared.holder === task ? (await stuckStack(this.isolate)).frames : [];
      const { handler, time } = shared.stray;
      if (time >= timeout) this.#evict({ handler, frames: (await stuckStack(this.isolate)).frames });
      await sleep(Math.max(left, 5 * BATCH_TIME), undefined, { ref: false });
    }
    return undefined;
  }

  async #searchForStray(): Promise<void> {
    const { movedAt } = this.jobs;
    const culprit = this.#strays.blocking(await stuckStack(this.isolate), LONGEST_STRAY / 2);
    if (this.lane.collect()) this.listener.wake();
    if (culprit && this.jobs.movedAt === movedAt && this.jobs.firstStatus < Status.Running)
      this.#evict(culprit);
  }

  /** Ends a lane that a stray holds, at no cost to the jobs that are there. */
  #evict(culprit: Culprit): void {
    if (this.lane.state === 'ending') return;
    const error = this.#strays.eviction(culprit);
    this.listener.stray(error);
    this.lane.end({ error, by: 'stray' });
  }

  close(): void {
    this.#grace.clear();
  }
}
