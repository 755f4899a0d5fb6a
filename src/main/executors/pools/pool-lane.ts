import { Alarm, now } from '../../../shared/clock.js';
import { formatDuration } from '../../../shared/duration.js';
import { decodeError } from '../../../shared/failure.js';
import type { FromLane } from '../../../shared/lane/protocol.js';
import { SLOTS } from '../../../shared/lane/slots.js';
import { Countdown } from '../../runtime/countdown.js';
import { capacity } from '../batching.js';
import type { ExecutorEvents, Lane, Task } from '../executor.js';
import { crash, type Ending, isSheltered, strand } from './blame.js';
import { HandedJobs } from './handed-jobs.js';
import type { Isolate, IsolateListener } from './isolate.js';
import { LaneChildren } from './lane-children.js';
import type { PoolSettings } from './options.js';
import { print } from './print.js';
import { Watchdog } from './watchdog.js';

/** A thread that takes longer than this to end is in a native call. */
const SLOW_TO_END = 1000;

const LONGEST_TEARDOWN = 5000;

/** Shares of a thread are fractions, whose sum may be this far off. */
const ROUNDING = 1e-6;

/**
 * The main thread's side of a lane, for one life of its thread or process: whether it takes jobs, and how it ends.
 *
 *     opening ─► open ─► retiring ─► ending         Any state may go straight to `ending`.
 */
export class PoolLane<T extends Task> implements Lane, IsolateListener {
  readonly jobs: HandedJobs<T>;
  /** It takes jobs only while `open`. While `retiring` it finishes those that have begun, and then tears down. */
  state: 'opening' | 'open' | 'retiring' | 'ending' = 'opening';
  hasOpened = false;
  retiredFor: 'wear' | 'idleness' | undefined;
  /** Resolves when its thread or process has ended, and its jobs have left. */
  readonly gone: Promise<void>;
  readonly #isolate: Isolate;
  readonly #watchdog: Watchdog<T>;
  readonly #children: LaneChildren;
  readonly #age = new Alarm(() => this.retire('wear'));
  readonly #slowTeardown = new Countdown(() => this.#giveUpTeardown());
  readonly #slowEnd = new Alarm(() => this.#letOthersGo());
  #shelters = false;
  #ending: Ending | undefined;
  #tornDown: Promise<void> | undefined;
  #onTornDown = () => {};
  #onGone = () => {};

  constructor(
    start: (listener: IsolateListener) => Isolate,
    private readonly listener: ExecutorEvents<T>,
    private readonly recycle: PoolSettings['recycle'],
  ) {
    this.#isolate = start(this);
    this.jobs = new HandedJobs(this.#isolate, listener, (task) => this.#watchdog.ranLate(task));
    this.#watchdog = new Watchdog(this, this.#isolate, this.jobs, listener);
    this.#children = new LaneChildren(this.jobs);
    this.gone = new Promise((resolve) => {
      this.#onGone = resolve;
    });
  }

  async open(): Promise<void> {
    await this.#isolate.opened.catch((error) => {
      this.#isolate.end();
      throw error;
    });
    this.hasOpened = true;
    this.jobs.movedAt = now();
    if (this.state === 'opening') this.state = 'open';
  }

  /** No job has run here, so none has left anything behind. */
  get isFresh(): boolean {
    return this.jobs.fresh && this.state !== 'ending';
  }

  /** How many more jobs of this expected cost it would take, if `perLane` of them may run at once. */
  room(cost: number, perLane: number): number {
    const { jobs } = this;
    if (this.#watchdog.isHeldUp || this.#isolate.isSilent) return 0;
    const shares = jobs.shared.size > 0;
    if (perLane > 1 ? !shares && !jobs.isEmpty : shares) return 0;
    const room = perLane > 1 ? this.#shareLeft(perLane) : capacity(jobs.depth, jobs.load, cost);
    return Math.min(room, SLOTS - jobs.depth, this.#jobsLeft);
  }

  /** Whether this job may share it with those that are here. */
  admits(task: T): boolean {
    return this.jobs.shared.size === 0 || this.#shelters === isSheltered(task);
  }

  /** Jobs share it, and there is room for another, though it may be held up for now. */
  hasShareLeft(perLane: number): boolean {
    return this.jobs.shared.size > 0 && this.#shareLeft(perLane) > 0 && this.#jobsLeft > 0;
  }

  #shareLeft(perLane: number): number {
    return Math.floor((1 - this.jobs.load) * perLane + ROUNDING);
  }

  /** How many more it may take in its life. */
  get #jobsLeft(): number {
    return this.state === 'open' ? (this.recycle.jobs ?? Infinity) - this.jobs.taken : 0;
  }

  get isRevoking(): boolean {
    return this.#isolate.isRevoking;
  }

  get hasAnyRoom(): boolean {
    return this.room(0, this.jobs.shared.size > 0 ? SLOTS : 1) > 0;
  }

  hand(task: T, flags: number): void {
    this.#shelters = isSheltered(task);
    if (this.recycle.age && this.jobs.fresh) this.#age.ringBy(now() + this.recycle.age);
    this.jobs.add(task, flags);
    task.lane = this;
  }

  /** Returns whether room was made. */
  collect(): boolean {
    const movedOn = this.jobs.collect();
    if (movedOn) {
      this.#watchdog.movedOn();
      this.#review();
    }
    return movedOn;
  }

  /** Called when jobs have left. An empty lane may be due to retire, or to tear down. */
  #review(): void {
    this.#watchdog.forgetStopped();
    if (!this.jobs.isEmpty) return;
    if (this.state === 'open' && this.#jobsLeft <= 0) this.retire('wear');
    else if (this.state === 'retiring' && !this.#tornDown) {
      this.#slowTeardown.start(LONGEST_TEARDOWN);
      void this.tearDown().then(() => this.end());
    }
  }

  #giveUpTeardown(): void {
    const { kind } = this.#isolate;
    const limit = formatDuration(LONGEST_TEARDOWN);
    this.listener.stray(new Error(`A retiring ${kind} was ended, because its teardown took over ${limit}.`));
    this.end();
  }

  /** Takes no more jobs, and ends once those that have begun are over and their teardowns have run. */
  retire(reason: 'wear' | 'idleness'): void {
    if (this.state !== 'open') return;
    this.state = 'retiring';
    this.retiredFor = reason;
    this.jobs.recall();
    this.#review();
  }

  /** Takes back what waits behind a slow job. Returns how soon the lane should be looked at again. */
  inspect(time: number): number {
    return this.#watchdog.inspect(time);
  }

  stop(task: Task, reason: number): void {
    this.#watchdog.stop(task, reason);
  }

  recall(task: Task): void {
    this.jobs.recallPreparing(task);
  }

  timeLost(task: Task): number {
    return this.#watchdog.timeLost(task);
  }

  overdue(task: Task): Promise<string[] | undefined> {
    return this.#watchdog.overdue(task);
  }

  /** Without an `ending`, it has no jobs. */
  end(ending?: Ending): void {
    if (this.state === 'ending') return;
    this.state = 'ending';
    this.#slowTeardown.clear();
    this.#ending = ending ?? this.#ending;
    this.jobs.recall();
    this.jobs.collect();
    // Sharing jobs run on while their child processes are ended, and would fail for that.
    if (this.jobs.shared.size > 0 && this.#children.exist) this.jobs.ignoreOutcomes();
    this.#afterChildren(() => this.#isolate.end());
    if (ending) this.#slowEnd.ringBy(now() + SLOW_TO_END);
  }

  /** The jobs that are not to blame need not wait for a native call to return. */
  #letOthersGo(): void {
    this.#afterChildren(() => strand(this.jobs, this.#isolate, this.#ending as Ending, this.listener, true));
  }

  #afterChildren(then: () => void): void {
    this.jobs.collect();
    if (this.#children.exist) void this.#children.end().then(then);
    else then();
  }

  /** Resolves when its teardowns have run, or it has ended. */
  tearDown(): Promise<void> {
    // A job file may require an ES module, and Node 20 aborts the process if its thread is ended just then.
    if (this.state === 'opening') return this.#isolate.opened.catch(() => {});
    this.#tornDown ??= new Promise((resolve) => {
      this.#onTornDown = resolve;
      if (this.state === 'ending') resolve();
      else this.#isolate.post({ type: 'close' });
    });
    return this.#tornDown;
  }

  /** Its pool is about to end it. */
  abandon(): Promise<void> {
    this.state = 'ending';
    this.#age.clear();
    this.#slowTeardown.clear();
    return this.#children.end();
  }

  rang(): void {
    this.listener.wake();
  }

  message(message: FromLane): void {
    if (message.type === 'output') print(process[message.stream], message.chunk);
    else if (message.type === 'stray') this.listener.stray(decodeError(message.error));
    else if (message.type === 'spawned') this.#children.spawned(message.position, message.child);
    else if (message.type === 'exited') this.#children.exited(message.position, message.pid);
    else if (message.type === 'closed') this.#onTornDown();
    else if (message.type === 'retire') {
      this.retire('wear');
      this.#isolate.post({ type: 'resume' });
    } else if (message.type === 'ending') {
      this.#ending ??= { error: decodeError(message.error), by: message.by };
      this.#afterChildren(() => this.#isolate.slots.dismissals.ring());
    } else if (this.jobs.receive(message)) {
      this.#review();
      this.listener.wake();
    }
  }

  exited(failure: Error | undefined): void {
    const expected = this.state === 'ending' || this.state === 'opening';
    const cause = this.#tornDown ? 'during its teardown' : 'by code of no running job';
    const { slots, kind } = this.#isolate;
    this.state = 'ending';
    this.#watchdog.close();
    for (const alarm of [this.#age, this.#slowTeardown, this.#slowEnd]) alarm.clear();
    const by = this.#ending
      ? this.#ending.by
      : failure && slots.straySince
        ? 'stray'
        : this.jobs.shared.holder?.position;
    const ending = { error: this.#ending?.error ?? failure ?? new Error('it was ended'), by };
    this.#afterChildren(() => {
      const blamed = strand(this.jobs, this.#isolate, ending, this.listener);
      if (!expected && (!blamed || by === 'stray'))
        this.listener.stray(crash(`A ${kind} was ended ${cause}`, ending.error));
      this.#onTornDown();
      this.#onGone();
      this.listener.wake();
    });
  }
}
