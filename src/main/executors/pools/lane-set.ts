import { Alarm, now, sleep } from '../../../shared/clock.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import { codeOf, toError } from '../../../shared/failure.js';
import type { HandlerSource } from '../../../shared/lane/protocol.js';
import type { PoolStats } from '../../../shared/stats.js';
import { BATCH_TIME } from '../batching.js';
import type { ExecutorEvents, Task } from '../executor.js';
import { usableCores } from './cores.js';
import type { Isolate, Isolates } from './isolate.js';
import type { PoolSettings } from './options.js';
import { PoolLane } from './pool-lane.js';

/** The wait after a lane has failed to open. It doubles from the first figure to the second. */
const [FIRST_PAUSE, LONGEST_PAUSE] = [1000, 60_000];

/** The longest that other lanes wait for the first to open, in milliseconds. */
const HEAD_START = 50;

const ignore = () => {};

export interface PoolTarget {
  readonly pool: string;
  readonly runIn: Isolate['kind'];
}

/** The lanes of one pool. It starts them, replaces those that end, and retires those that are idle. */
export class LaneSet<T extends Task> {
  /** Replaced and never changed, so that a loop over it is safe. */
  all: readonly PoolLane<T>[] = [];
  /** Its lanes, with those that are about to start or waiting to try again. */
  #size = 0;
  /** Lanes beyond its settings, for when the others have jobs that never end. */
  #extra = 0;
  #replaced = 0;
  #recycled = 0;
  /** How long the next lane that fails to open will wait, or 0 if the last one opened. */
  #pause = 0;
  readonly #idling = new Alarm(() => this.#shrink());
  #isolates: Promise<Isolates> | undefined;
  #closed = false;

  /** `load` is called when the first lane is needed. */
  constructor(
    private readonly target: PoolTarget,
    private readonly settings: PoolSettings,
    private readonly load: () => Promise<Isolates>,
    private readonly listener: ExecutorEvents<T>,
  ) {}

  get stats(): PoolStats {
    const { min, max } = this.settings.threads;
    return {
      name: this.target.pool,
      runIn: this.target.runIn,
      min,
      max,
      total: this.all.length,
      busy: this.all.filter(({ jobs }) => !jobs.isEmpty).length,
      replaced: this.#replaced,
      recycled: this.#recycled,
    };
  }

  /** Its last try to open a lane failed. */
  get isBroken(): boolean {
    return this.#pause > 0;
  }

  /** How many more lanes it may start. */
  get growth(): number {
    return Math.max(this.settings.threads.max + this.#extra - this.#size, 0);
  }

  /** Starts the lanes that it always keeps, and resolves when the first takes jobs. Rejects if it cannot load these. */
  async open(preload: readonly HandlerSource[]): Promise<void> {
    if (this.#size >= this.settings.threads.min) return;
    const first = this.#start(preload);
    // The host needs a core too. A lane that has none to itself would slow the first, for which the caller waits.
    const atOnce = usableCores() - 1;
    const headStart = Promise.race([first.catch(ignore), sleep(HEAD_START, undefined, { ref: false })]);
    const giveUp = () => void this.#size--;
    while (this.#size < this.settings.threads.min) {
      const next = this.#start(preload, this.#size < atOnce ? undefined : headStart);
      next.catch((error) => first.then(() => this.#tryAgain(preload, error), giveUp));
    }
    await first.catch((cause) => {
      giveUp();
      throw this.#failedStart(preload, cause);
    });
  }

  /** If it rejects, the lane still counts for the pool's size. */
  async #start(preload: readonly HandlerSource[], after?: Promise<void>): Promise<void> {
    this.#size++;
    if (after) await after;
    this.#isolates ??= this.load();
    const isolates = await this.#isolates;
    if (this.#closed) return;
    const lane = new PoolLane(
      (listener) => isolates.start(preload, listener),
      this.listener,
      this.settings.recycle,
    );
    this.all = [...this.all, lane];
    const gone = lane.gone.then(() => {
      this.all = this.all.filter((each) => each !== lane);
    });
    await lane.open();
    this.#pause = 0;
    void gone.then(() => this.#replace(lane));
    this.#shrink();
    this.listener.wake();
  }

  /** Without `preload` it loads no file until a job needs it, so a broken file fails jobs and not every start. */
  #add(preload: readonly HandlerSource[] = []): void {
    this.#start(preload).catch((error) => this.#tryAgain(preload, error));
  }

  /** Called when a lane has gone. It is replaced at once below `min`, and otherwise when a job finds no room. */
  #replace({ retiredFor }: PoolLane<T>): void {
    if (this.#closed) return;
    if (!retiredFor) this.#replaced++;
    else if (retiredFor === 'wear') this.#recycled++;
    this.#extra = Math.max(this.#residents + 1 - this.settings.threads.max, 0);
    if (--this.#size < this.settings.threads.min) this.#add();
    this.listener.wake();
  }

  /** Replaces a lane that failed to open, after a pause. If it took jobs, it would fail most of the pool's. */
  async #tryAgain(preload: readonly HandlerSource[], cause: unknown): Promise<void> {
    if (this.#closed) return;
    this.#pause = Math.min(2 * this.#pause || FIRST_PAUSE, LONGEST_PAUSE);
    this.listener.stray(this.#failedStart(preload, cause));
    this.listener.wake();
    await sleep(this.#pause, undefined, { ref: false });
    if (--this.#size < this.settings.threads.min) this.#add(preload);
    this.listener.wake();
  }

  #failedStart(preload: readonly HandlerSource[], cause: unknown): Error {
    if (codeOf(cause) === 'INVALID_OPTION') return toError(cause);
    const files = [...new Set(preload.map(({ file }) => file))].join(', ');
    const doing = files ? `it loaded ${files}` : 'it started';
    const message = `A ${this.target.runIn} ended while ${doing}: ${toError(cause).message}`;
    return new InvalidOptionError(message, { cause });
  }

  /** How many lanes have a job that may never end. */
  get #residents(): number {
    return this.all.filter(({ jobs }) => jobs.first?.policy.resident).length;
  }

  /** Starts a lane beyond `max` if all the others have jobs that may never end. */
  keepOneFree(): void {
    if (this.growth > 0 || this.#residents < this.all.length) return;
    this.#extra++;
    this.#add();
  }

  /** Starts lanes until this many are on their way. */
  grow(wanted: number): void {
    if (this.growth === 0 || this.#closed) return;
    const coming = this.#size - this.all.filter(({ hasOpened }) => hasOpened).length;
    for (let left = Math.min(wanted - coming, this.growth); left > 0; left--) this.#add();
  }

  /** Retires the lanes beyond `min` that have had nothing to do for long. */
  #shrink(): void {
    const { min, idle } = this.settings.threads;
    const open = this.all.filter(({ state }) => state === 'open');
    const time = now();
    let spare = open.length - min;
    for (const lane of open.reverse()) {
      if (spare <= 0) return;
      // A busy lane is looked at again at the earliest time at which it could be due.
      const dueAt = (lane.jobs.isEmpty ? lane.jobs.movedAt : time) + Math.max(idle, BATCH_TIME);
      if (dueAt > time) this.#idling.ringBy(dueAt);
      else {
        lane.retire('idleness');
        spare--;
      }
    }
  }

  /** Runs teardowns until `deadline` resolves, then ends the lanes. */
  async close(deadline: Promise<unknown>): Promise<void> {
    this.#closed = true;
    this.#idling.clear();
    const lanes = this.all;
    await Promise.race([Promise.all(lanes.map((lane) => lane.tearDown())), deadline]);
    await Promise.all(lanes.map((lane) => lane.abandon()));
    const destroyed = this.#isolates?.then((isolates) => isolates.destroy(), ignore);
    // A thread in a native call ends only when that returns, and closing does not wait for it.
    await Promise.race([destroyed, sleep(1000, undefined, { ref: false })]);
  }
}
