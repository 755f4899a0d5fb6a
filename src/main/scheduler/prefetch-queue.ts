import type { StoredJob } from '../drivers/stored-job.js';
import type { Handler, Target } from '../registry/registry.js';
import { mergeOptions, type Policy, policyOf, type StoredOptions } from '../runtime/policy.js';
import type { Connection } from '../store/connection.js';
import { Pace } from './pace.js';
import type { QueueSettings } from './settings.js';
import { countOf, isQueued, noCounts, State } from './states.js';
import { type Seated, TenantTurns } from './tenant-turns.js';
import { Throttling } from './throttling.js';
import type { Contender, Rotation } from './turns.js';

/** The most jobs in one claim. */
export const MAX_CLAIM = 2048;

const inOrder = (a: Seated, b: Seated): number =>
  b.job.priority - a.job.priority || a.turn - b.turn || a.job.position - b.job.position;

/**
 * The claimed jobs of one queue, in the order in which they start, and what is known of the rest in the store.
 * A queue has one for each executor, so that I/O does not wait behind CPU work. With `concurrency` or `rate` it
 * has one for all, so that its order holds.
 */
export class PrefetchQueue<Job extends Seated> implements Contender<PrefetchQueue<Job>> {
  /** Kept by `JobTable`. */
  readonly counts = noCounts();
  /** Of the data of its queued jobs. Kept by `JobTable`. */
  bytes = 0;
  /** The same for its jobs that are `Blocked`. */
  blockedBytes = 0;

  /** A claim is under way. */
  claiming = false;
  /** No waiting job in the store has a higher priority, as far as is known. `-Infinity` if none is waiting. */
  ceiling = -Infinity;
  /** The highest priority hinted at since the last claim began. */
  hinted = -Infinity;
  /** No unstarted job that it holds has a lower priority. */
  floor = Infinity;
  /** The handler and the weight of the data of its latest job, which stand in for those of the next. */
  latest: { handler: Handler | undefined; size: number } = { handler: undefined, size: 0 };
  readonly pace = new Pace();
  readonly throttling = new Throttling();
  readonly tenantTurns = new TenantTurns();
  rotation: Rotation<PrefetchQueue<Job>> | undefined = undefined;
  served = false;
  turn = 0;

  #jobs: Job[] = [];
  #next = 0;
  /** Some jobs in the list have left it. */
  #stale = false;
  #sorted = true;
  readonly #policies = new Map<Handler, { options: string; policy: Policy }>();

  constructor(
    readonly connection: Connection,
    readonly name: string,
    /** Where its jobs run, or `undefined` if each job says. */
    readonly target: Target | undefined,
    readonly settings: QueueSettings,
    private readonly defaults: StoredOptions,
  ) {}

  get size(): number {
    const { counts } = this;
    return counts[State.Claimed] + counts[State.Asking] + counts[State.Ready];
  }

  get head(): Job | undefined {
    if (this.#stale || !this.#sorted) this.#tidy();
    return this.#jobs[this.#next];
  }

  first(count: number): Job[] {
    return this.head ? this.#jobs.slice(this.#next, this.#next + count) : [];
  }

  /** How many more of its jobs the queue's `concurrency` lets into lanes. Those that are stopping count. */
  get vacancies(): number {
    const { concurrency } = this.settings;
    return concurrency === undefined
      ? Infinity
      : concurrency - countOf(this.counts, State.Handed, State.Stopping);
  }

  /** How many of its queued jobs no job in the store outranks. */
  get usable(): number {
    if (this.floor >= this.ceiling) return this.size;
    return this.first(Infinity).filter(({ job }) => job.priority >= this.ceiling).length;
  }

  /** A job in the store should go ahead of one that was claimed already. */
  get outranked(): boolean {
    return this.hinted > this.floor && this.size + this.counts[State.Handed] > 0;
  }

  /** Its first job waits for a permit, and a job of a lower priority that is otherwise free to go waits behind it. */
  get holdsUpLower(): boolean {
    const { head } = this;
    const last = this.#jobs.at(-1);
    if (head?.state !== State.Asking || !last) return false;
    return last.job.priority < head.job.priority && last.job.priority >= this.ceiling;
  }

  /** The store may have jobs to claim. */
  get hasWork(): boolean {
    return this.ceiling > -Infinity || this.hinted > -Infinity;
  }

  /** Its jobs on the main thread are bounded by its own `concurrency`, or not at all. */
  get isBounded(): boolean {
    return this.settings.concurrency !== undefined || this.connection.inline;
  }

  /** Whether it may claim jobs and ask for permits. */
  isOpen(time: number): boolean {
    return this.throttling.heldUntil <= time && this.connection.works(this.name);
  }

  /** Where a job of this kind would run. `undefined` stands for the main thread too. */
  targetOf(handler: Handler | undefined): Target | undefined {
    return this.target ?? (this.connection.inline ? undefined : handler?.target);
  }

  needsPermit(handler: Handler): boolean {
    return (
      !this.connection.inline && (this.settings.rate !== undefined || handler.definition.limit !== undefined)
    );
  }

  policyFor(job: StoredJob, handler: Handler): Policy {
    const known = this.#policies.get(handler);
    if (known?.options === job.options) return known.policy;
    const policy = policyOf(job.options, mergeOptions(this.defaults, this.settings, handler.definition));
    this.#policies.set(handler, { options: job.options, policy });
    return policy;
  }

  /** Lets the tenants in hand take turns. Jobs that have yet to get a permit stay behind those that have one. */
  dealTurns(gathering: readonly Job[]): void {
    if (!this.tenantTurns.areTaken || this.counts[State.Ready] < this.size) return;
    this.#jobs = this.tenantTurns.deal(this.first(Infinity), gathering);
    this.#next = 0;
  }

  /** For `JobTable`, before the job's state changes. */
  insert(job: Job): void {
    if (this.#stale) this.#tidy();
    const last = this.#jobs.at(-1);
    if (last && inOrder(last, job) > 0) this.#sorted = false;
    this.#jobs.push(job);
    if (job.job.priority < this.floor) this.floor = job.job.priority;
  }

  /** For `JobTable`. Any job but the first stays in the list until that is next read. */
  remove(job: Job): void {
    if (this.#jobs[this.#next] !== job) this.#stale = true;
    else if (2 * ++this.#next >= this.#jobs.length) {
      // Dropping the front of the list once it is half of it frees finished jobs at little cost.
      this.#jobs = this.#jobs.slice(this.#next);
      this.#next = 0;
    }
  }

  #tidy(): void {
    this.#jobs = this.#jobs.slice(this.#next).filter(({ state }) => isQueued(state));
    if (!this.#sorted) this.#jobs.sort(inOrder);
    this.#next = 0;
    this.#stale = false;
    this.#sorted = true;
  }
}
