import { queueMicrotask } from '../../shared/clock.js';
import { type Payload, sizeOf } from '../../shared/codec/payload.js';
import type { Suspension } from '../../shared/steps/protocol.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Children } from '../executors/children/children.js';
import type { Lane, Task } from '../executors/executor.js';
import { FEEDS, type Feed } from '../executors/feed.js';
import type { Request } from '../permits/limit-store.js';
import type { Permit } from '../permits/permit.js';
import type { Handler } from '../registry/registry.js';
import type { Policy } from '../runtime/policy.js';
import { capturedInData } from '../store/captured-in-data.js';
import type { Connection } from '../store/connection.js';
import { History } from '../store/history.js';
import type { PrefetchQueue } from './prefetch-queue.js';
import { State } from './states.js';
import type { LastTenants } from './tenant-turns.js';

export type Queue = PrefetchQueue<ClaimedJob>;

/** What the jobs of one claim have in common. Times are readings of `now`, or 0 in memory. */
export interface Claim {
  readonly queue: Queue;
  /** Its leases began no earlier. */
  readonly askedAt: number;
  readonly answeredAt: number;
  /** It may have stopped for its bytes. */
  readonly cutShort: boolean;
  /** By job name: the most jobs that it could take from each group. */
  readonly caps: ReadonlyMap<string, number>;
}

/** What a claim asked for, and what it brought. */
export interface Answer {
  readonly claim: Claim;
  readonly count: number;
  readonly after: LastTenants | undefined;
  readonly jobs: readonly StoredJob[];
}

/** One claim of one job, until its code has ended. A job that is claimed again is another of these. */
export class ClaimedJob implements Task {
  /** Written by `JobTable` alone. */
  state: State = State.Done;
  /** Where it stands among the table's running jobs. */
  bagIndex = -1;
  startedAt = 0;
  /** From when it asks until it has ended. `JobTable` releases it. */
  permit: Permit | undefined = undefined;
  /** It has started, logged or progressed since the store last heard of it. */
  hasNews = false;
  lane: Lane | undefined = undefined;
  position = 0;
  cost = 0;
  size: number;

  // Most jobs never set these, and read them from the prototype.
  declare restarts: number;
  declare turn: number;
  /** Its start uses its tenant's turn. Not so for a batch that later claims have passed, or they would repeat tenants. */
  declare isInTurn: boolean;
  /** While it is `Gathering`, once it is known which jobs it may join. */
  declare gathering: { remove(job: ClaimedJob): void } | undefined;
  /** While it is `Batched`. */
  declare batch: ClaimedJob | undefined;
  declare feed: Feed | undefined;
  declare children: Children | undefined;
  /** A reading of `now`: when the last renewal of its lease was sent, or 0. */
  declare renewedAt: number;
  /** The permits of its throttled calls, by the ids that the job gave them. `JobTable` releases these too. */
  declare callPermits: Map<string, Permit> | undefined;
  /** Called when it is told to stop, and when it leaves its lane. */
  declare watchers: Set<() => void> | undefined;
  /** Its code has ended only to wait for this. */
  declare suspension: Suspension | undefined;
  /** Its outcome is fixed, though it may keep its lease until it has stopped. */
  declare hasTimedOut: boolean;
  declare private ownHistory: History | undefined;
  static {
    Object.assign(ClaimedJob.prototype, {
      restarts: 0,
      turn: 0,
      isInTurn: true,
      gathering: undefined,
      batch: undefined,
      feed: undefined,
      children: undefined,
      renewedAt: 0,
      callPermits: undefined,
      watchers: undefined,
      suspension: undefined,
      hasTimedOut: false,
      ownHistory: undefined,
    });
  }

  constructor(
    readonly job: StoredJob,
    readonly claim: Claim,
    readonly handler: Handler,
    readonly policy: Policy,
  ) {
    this.size = sizeOf(job.data);
    const captured = job.key && capturedInData(job.data);
    if (captured) this.policy = { ...policy, captured };
    if (policy.streamed) this.feed = FEEDS.get(job.id);
  }

  get connection(): Connection {
    return this.claim.queue.connection;
  }

  get queue(): Queue {
    return this.claim.queue;
  }

  get data(): Payload {
    return this.job.data;
  }

  /** For a batch: the jobs that it serves. */
  get members(): ClaimedJob[] | undefined {
    return undefined;
  }

  /** For a batch: what it asks of limits. */
  get request(): Request | undefined {
    return undefined;
  }

  get holdsOrderKey(): boolean {
    return Boolean(this.job.ordered);
  }

  get durable(): boolean {
    return this.claim.queue.connection.durable;
  }

  get bounded(): boolean {
    return this.claim.queue.isBounded;
  }

  /** A worker that lost its lease may have stored steps, and not yet said so in the job's history. */
  get resumes(): boolean {
    const { job, ownHistory } = this;
    if (ownHistory ? ownHistory.steps : History.showsSteps(job.trail)) return true;
    if (job.lost === 0 || this.handler.definition.batch) return false;
    const { driver, journals } = this.connection;
    return driver.journals !== undefined && !journals.hadNone(job);
  }

  get limited(): boolean {
    return this.permit !== undefined;
  }

  get waiting(): number {
    return this.claim.queue.size;
  }

  get isOver(): boolean {
    return this.state > State.Running;
  }

  /** The milliseconds that it has from its start: its timeout, and its waits for the reader of its stream. */
  get timeAllowed(): number {
    return this.policy.timeout + (this.feed?.waited ?? 0);
  }

  /** Its code is running, or is about to. */
  get isInLane(): boolean {
    return this.state >= State.Handed && this.state < State.Done;
  }

  /** A reading of `now`. Its lease lasts from no earlier than this. */
  get leasedAt(): number {
    return this.renewedAt || this.claim.askedAt;
  }

  /** Read on first use. Most jobs never need it. */
  get history(): History {
    this.ownHistory ??= new History(this.job.trail);
    return this.ownHistory;
  }

  get encodedHistory(): string {
    return this.ownHistory ? this.ownHistory.encode() : this.job.trail;
  }

  /** For a batch: one of its members has moved on. */
  remove(_member: ClaimedJob): void {}

  /** For `JobTable`: it is no longer gathering, or no longer in its batch. */
  leave(): void {
    const company = this.gathering ?? this.batch;
    this.gathering = this.batch = undefined;
    company?.remove(this);
  }

  /** It is to begin again, or has not begun after all. */
  unstart(): void {
    this.startedAt = 0;
    this.children = undefined;
    if (this.suspension) this.suspension = undefined;
  }

  /** Tells the breakers of a failure by the job with this id. A throttled call that is still under way has hung or crashed. */
  judgeFailed(id: string): void {
    for (const permit of [this.permit, ...(this.callPermits?.values() ?? [])]) permit?.judge(id);
  }

  /** Calls `then` once `holds` is true, which is checked now and as the job ends. Returns a function that stops it. */
  when(holds: () => boolean, then: () => void): () => void {
    const stop = () => void this.watchers?.delete(check);
    const check = () => {
      if (!holds()) return;
      stop();
      then();
    };
    this.watchers = (this.watchers ?? new Set()).add(check);
    queueMicrotask(() => this.watchers?.has(check) && check());
    return stop;
  }
}
