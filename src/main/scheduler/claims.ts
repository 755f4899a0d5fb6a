import { now } from '../../shared/clock.js';
import { sizeOf } from '../../shared/codec/payload.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { weightFor } from '../executors/batching.js';
import type { Executor } from '../executors/executor.js';
import type { Handler, Registry } from '../registry/registry.js';
import { BATCH_BYTES } from '../store/batches.js';
import type { Connection } from '../store/connection.js';
import { History } from '../store/history.js';
import type { Batcher } from './batches/batcher.js';
import { LEAST_BYTES } from './claim-size.js';
import { type Claim, ClaimedJob, type Queue } from './claimed-job.js';
import type { Expiry } from './expiry.js';
import type { Groups } from './groups.js';
import type { JobTable } from './job-table.js';
import { decideComeback } from './lost-leases.js';
import { handedBack } from './outcome.js';
import { State } from './states.js';
import type { Supervisor } from './supervisor.js';
import type { LastTenants } from './tenant-turns.js';

/** How much one claim asks for. */
export interface ClaimSize {
  readonly count: number;
  readonly bytes: number | undefined;
  /** By job name: the most jobs to take from each of its groups. */
  readonly caps: ReadonlyMap<string, number>;
  readonly after: LastTenants | undefined;
}

/** The most bytes of large jobs that wait in a connection's queues, or may be on their way there. */
const MAX_WAITING = 4 * BATCH_BYTES;

/** Among large jobs, a claim is reckoned to bring this many bytes at least. */
const LARGE_CLAIM = BATCH_BYTES / 2;

/** Claims jobs from one store, and enters them in its table. */
export class Claims {
  /** The handler of the job that was claimed last. */
  latest: Handler | undefined;
  /** How many have brought nothing. */
  empty = 0;
  #underWay = new Map<Queue, Promise<void>>();
  /** About the largest data that has lately come. Any claim may bring one such job, whatever it asks for. */
  #largest = LEAST_BYTES;

  /** `answered` hears of each claim's end, and of whether it brought as many jobs as it asked for. */
  constructor(
    private readonly connection: Connection,
    private readonly table: JobTable,
    private readonly supervisor: Supervisor,
    private readonly groups: Groups,
    private readonly expiry: Expiry,
    private readonly batcher: Pick<Batcher, 'answered'>,
    private readonly registry: Registry,
    private readonly executors: Pick<Executor<ClaimedJob>, 'takeBack'>,
    private readonly answered: (queue: Queue, full: boolean) => void,
  ) {}

  /** Resolves when the claims that are under way have been taken in. */
  caughtUp(): Promise<unknown> {
    return Promise.all(this.#underWay.values());
  }

  /** Large jobs have come lately, or none has come yet. */
  get areRationed(): boolean {
    return this.#largest >= LEAST_BYTES;
  }

  /** Whether there is memory for one more claim. If not, only one at a time may go, for jobs that are `needed` now. */
  affords(queue: Queue, needed: boolean): boolean {
    // While a backlog is being cancelled, each claim brings only jobs that leave its queue as hungry as before.
    if (queue.blockedBytes >= MAX_WAITING) return false;
    if (!this.areRationed) return true;
    const { size } = this.#underWay;
    return (
      this.table.bytes + size * Math.max(this.#largest, LARGE_CLAIM) < MAX_WAITING || (size === 0 && needed)
    );
  }

  begin(queue: Queue, size: ClaimSize): void {
    queue.claiming = true;
    this.#underWay.set(queue, this.#claim(queue, size));
  }

  async #claim(queue: Queue, { count, bytes, caps, after }: ClaimSize): Promise<void> {
    const { connection } = this;
    const { durable, driver, lease } = connection;
    const names = queue.target?.names ?? this.registry.names;
    const askedAt = durable ? now() : 0;
    // In memory a better job is a moment away, and worth waiting for. From a store it overtakes on arrival.
    if (!durable) queue.ceiling = Math.max(queue.ceiling, queue.hinted);
    queue.hinted = -Infinity;
    queue.throttling.shed = -Infinity;
    let jobs: StoredJob[] = [];
    try {
      const except = connection.pauses.tenants;
      jobs = await driver.claim({ queue: queue.name, names, count, bytes, caps, after, except, lease });
      if (durable) this.#dropEarlier(jobs);
      const resuming = durable && driver.journals ? jobs.filter(mayResume) : [];
      if (resuming.length > 0) await connection.journals.readAhead(resuming, lease / 8);
    } catch (error) {
      // The next poll finds the queue again.
      connection.failed(error);
    }
    const last = jobs.at(-1);
    if (!last) this.empty++;
    const full = jobs.length >= count;
    const cutShort = bytes !== undefined && mayReach(bytes, jobs);
    if (!cutShort) queue.throttling.largeRefusals = 0;
    queue.claiming = false;
    queue.ceiling = -Infinity;
    if (last && (full || cutShort || (caps.size > 0 && jobs.some(isGrouped)))) {
      // What is left under a limit may not start for long, so it holds back no job that is in hand.
      const isLimited = !(full || cutShort) || (durable && caps.has(last.name));
      queue.ceiling = Math.min(last.priority, isLimited && queue.size > 0 ? queue.floor : Infinity);
    }
    // Emptying an old `Map` allocates in V8's old space, and beside large buffers that sets off a full collection.
    if (this.#underWay.size > 1) this.#underWay.delete(queue);
    else this.#underWay = new Map();
    const claim = { queue, askedAt, answeredAt: durable ? now() : 0, cutShort, caps };
    const { members, held } = last ? this.#receive(jobs, claim) : { members: [], held: 0 };
    this.batcher.answered({ claim, count, after, jobs }, members);
    if (held > 0) queue.dealTurns(members.filter(({ state }) => state === State.Gathering));
    this.answered(queue, full);
  }

  /** A job's lease may have run out while this very process was still at work on it. */
  #dropEarlier(jobs: readonly StoredJob[]): void {
    for (const job of jobs) {
      const earlier = this.table.get(job);
      if (earlier) this.supervisor.drop([earlier]);
    }
  }

  /** Returns those that run in batches, and how many jobs the queue held before. */
  #receive(jobs: StoredJob[], claim: Claim): { members: ClaimedJob[]; held: number } {
    const { connection, table, supervisor } = this;
    const { queue } = claim;
    const { priority: top, name } = jobs[0] as StoredJob;
    if (top > queue.floor && queue.counts[State.Handed] > 0) {
      for (const job of this.executors.takeBack((each) => each.queue === queue && each.job.priority < top))
        supervisor.requeue(job);
    }
    // Whatever is still in a lane is at least as high as `top`.
    queue.floor = queue.size > 0 ? Math.min(top, queue.floor) : top;
    const isOutOfOrder = this.groups.noteClaim(jobs, claim);
    const works = connection.works(queue.name);
    let handler = this.registry.get(name);
    const members: ClaimedJob[] = [];
    const held = queue.size;
    queue.tenantTurns.claimed(jobs);
    this.#largest *= 0.9;
    for (const stored of jobs) {
      if (stored.name !== handler.definition.name) handler = this.registry.get(stored.name);
      const job = new ClaimedJob(stored, claim, handler, queue.policyFor(stored, handler));
      this.#largest = Math.max(this.#largest, job.size);
      queue.tenantTurns.seat(job);
      if (stored.expiresAt) this.expiry.watch(job);
      if (job.policy.child && connection.durable) connection.families.check(stored.parent);
      if (connection.cancellations.covers(stored)) {
        table.add(job, State.Blocked);
        continue;
      }
      if (handler.definition.batch) {
        table.add(job, State.Gathering);
        members.push(job);
      } else table.add(job, queue.needsPermit(handler) ? State.Claimed : State.Ready);
      if (!works || isOutOfOrder(stored)) this.groups.giveBack(job, stored.group);
      else if (stored.lost > 0) this.#comeBack(job);
    }
    this.latest = handler;
    queue.latest = { handler, size: weightFor(handler, (jobs.at(-1) as StoredJob).data) };
    return { members, held };
  }

  #comeBack(claimed: ClaimedJob): void {
    const { history, job } = claimed;
    const comeback = decideComeback(job.lost, history, this.connection.lease, Math.random());
    if (comeback.kind === 'wait') {
      history.waitedOut = job.lost;
      this.supervisor.settle(claimed, handedBack(claimed).after(comeback.delay));
    } else if (comeback.kind === 'give up') {
      const error = new WorkerCrashedError(
        `Job "${job.name}" was given up: its process died ${job.lost} times holding it.`,
      );
      this.supervisor.fail(claimed, error, now(), comeback);
    }
  }
}

const mayResume = ({ lost, trail }: StoredJob): boolean => lost > 0 || History.showsSteps(trail);

const isGrouped = (job: StoredJob): boolean => job.group !== '';

/** A store counts bytes, and a character takes up to three. */
function mayReach(bytes: number, jobs: readonly StoredJob[]): boolean {
  let length = 0;
  for (const { data, trail, error } of jobs) length += sizeOf(data) + trail.length + error.length;
  return 3 * length >= bytes;
}
