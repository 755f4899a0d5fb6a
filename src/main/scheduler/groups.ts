import { now } from '../../shared/clock.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { groupFor } from '../permits/charge.js';
import type { Registry } from '../registry/registry.js';
import { groupKey, type Settler } from '../store/settler.js';
import type { Claim, ClaimedJob, Queue } from './claimed-job.js';
import { handedBack, type Outcome } from './outcome.js';
import { State } from './states.js';
import type { Supervisor } from './supervisor.js';

/** How long after its park a group is taken to have jobs in the store still. */
const REMEMBER = 60_000;

/**
 * Sends unstarted jobs back to the store, and parks throttled groups there, in such a way that the jobs of one group
 * still start in order.
 */
export class Groups {
  /**
   * A producer without the definition adds jobs without a group, and no park stops those. While their group has
   * been parked or added to lately, they must go back in it, behind its earlier jobs. By queue and group: until when.
   */
  readonly #backlogged = new Map<string, number>();
  #forgetAt = 1024;

  /** `wake` has a queue looked at again. */
  constructor(
    private readonly supervisor: Supervisor,
    private readonly settler: Settler<Outcome>,
    private readonly registry: Registry,
    private readonly wake: (queue: Queue) => void,
  ) {}

  /** Whether an earlier job of its group is in the store or on its way there. */
  wouldOvertake({ job, queue, claim }: ClaimedJob, group: string): boolean {
    if (group === '') return false;
    if (queue.throttling.mustFollow(job, group)) return true;
    if (job.group === group) return false;
    // A job without a group has no cap, so it may have been claimed past those that have one.
    return claim.caps.get(job.name) === 0 || (this.#backlogged.get(groupKey(queue.name, group)) ?? 0) > now();
  }

  /** Takes note of what a claim has brought. Returns a test for its jobs that are out of order, and must go back. */
  noteClaim(jobs: readonly StoredJob[], claim: Claim): (job: StoredJob) => boolean {
    const { throttling } = claim.queue;
    if (throttling.uncapped.size > 0) throttling.uncapped.clear();
    const passing = claim.caps.size > 0 ? this.#noteCapped(jobs, claim) : undefined;
    return (job) =>
      job.priority <= throttling.shed || throttling.mustFollow(job, job.group) || passing?.has(job) === true;
  }

  /**
   * For a claim that brought limited jobs without their keys. It remembers the groups of which it took all that it
   * could, and returns the jobs that it reached only by passing over others, whose keys may be the same.
   */
  #noteCapped(jobs: readonly StoredJob[], { queue, caps }: Claim): ReadonlySet<StoredJob> | undefined {
    const isKeyless = (job: StoredJob) => caps.has(job.name) && this.#lacksKeys(job);
    if (!jobs.some(isKeyless)) return undefined;
    const passing = new Set<StoredJob>();
    const counts = new Map<string, number>();
    const passed = new Set<string>();
    for (const job of jobs) {
      const { group, name, tenant } = job;
      if (group === '') continue;
      if (passed.has(groupFor(name, [], tenant))) passing.add(job);
      if (isKeyless(job)) queue.throttling.uncapped.add(name);
      const count = (counts.get(group) ?? 0) + 1;
      counts.set(group, count);
      if (count !== caps.get(name)) continue;
      if (isKeyless(job)) passed.add(group);
      else this.#remember(queue, group, 0);
    }
    return passing;
  }

  /** A producer without the definition gives a job no group, or one that stands for all of its tenant's keys. */
  #lacksKeys({ group, name, tenant }: StoredJob): boolean {
    if (!tenant) return group === '';
    const { limit = [] } = this.registry.get(name).definition;
    return limit.some(({ key }) => key) && group === groupFor(name, [], tenant);
  }

  giveBack(job: ClaimedJob, group: string): void {
    this.supervisor.settle(job, this.keepPlace(handedBack(job), group));
  }

  /** Gives back the unstarted jobs that `which` picks. */
  giveBackAll(which: (job: ClaimedJob) => boolean): void {
    this.supervisor.handBack(which, (job) =>
      this.keepPlace(handedBack(job), job.permit?.owner ?? job.job.group),
    );
  }

  /** Makes an outcome return its job to its place in a group. The caller gives it to the settler in this same turn. */
  keepPlace(outcome: Outcome, group: string): Outcome {
    const { queue, job } = outcome.claimed;
    const { throttling } = queue;
    if (job.group !== group) this.#remember(queue, group, 0);
    if (!throttling.mustFollow(job, group)) throttling.returning.set(group, job);
    throttling.sent++;
    if (!throttling.unsettled) void this.#whenSettled(queue);
    return outcome.inGroup(group);
  }

  park(queue: Queue, group: string, duration: number): void {
    this.#remember(queue, group, duration);
    this.settler.park({ queue: queue.name, group, duration: Math.max(duration, 1) });
  }

  lift({ name }: Queue, group: string): void {
    this.settler.park({ queue: name, group, duration: 0 });
  }

  /** Lets a queue claim again, once all the jobs of its returning groups are in the store. */
  review(queue: Queue): void {
    const { throttling } = queue;
    const { returning } = throttling;
    if (returning.size === 0 || throttling.unsettled || queue.claiming) return;
    for (const job of queue.first(Infinity)) {
      const group = job.permit?.owner ?? job.job.group;
      if (job.state !== State.Ready && throttling.mustFollow(job.job, group)) this.giveBack(job, group);
    }
    if (throttling.unsettled) return;
    returning.clear();
    this.wake(queue);
  }

  async #whenSettled(queue: Queue): Promise<void> {
    const { throttling } = queue;
    throttling.unsettled = true;
    // More may be sent back while these are being stored.
    for (let sent = -1; sent !== throttling.sent; ) {
      await undefined;
      sent = throttling.sent;
      await this.settler.flushed();
    }
    throttling.unsettled = false;
    this.review(queue);
  }

  #remember({ name }: Queue, group: string, parkedFor: number): void {
    const time = now();
    const id = groupKey(name, group);
    this.#backlogged.set(id, Math.max(this.#backlogged.get(id) ?? 0, time + parkedFor + REMEMBER));
    if (this.#backlogged.size < this.#forgetAt) return;
    for (const [each, until] of this.#backlogged) if (until <= time) this.#backlogged.delete(each);
    this.#forgetAt = 2 * this.#backlogged.size + 1024;
  }
}
