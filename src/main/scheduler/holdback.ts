import type { LimitStore } from '../permits/limit-store.js';
import type { Connection } from '../store/connection.js';
import { Batch } from './batches/batch.js';
import { timeForPermits } from './claim-size.js';
import type { ClaimedJob } from './claimed-job.js';
import type { Expiry } from './expiry.js';
import type { Groups } from './groups.js';
import type { JobTable } from './job-table.js';
import { HEARTBEAT, type Leases } from './leases.js';
import { countOf, isWaiting, State } from './states.js';
import type { Supervisor } from './supervisor.js';

/** A batch may have taken many claims to gather, so without a permit it is kept this many milliseconds longer. */
const BATCH_KEPT = 5000;

/** Decides which jobs in hand must not start after all, and which have waited here for too long. */
export class Holdback {
  constructor(
    private readonly connection: Connection,
    private readonly table: JobTable,
    private readonly supervisor: Supervisor,
    private readonly groups: Groups,
    private readonly limits: LimitStore,
    private readonly leases: Leases,
    private readonly expiry: Expiry,
  ) {}

  /** Takes a ready job out of the way if it must not start yet. */
  holdsBack(job: ClaimedJob, time: number): boolean {
    const { permit } = job;
    const { tenant, expiresAt } = job.job;
    if (expiresAt && this.expiry.stops(job, time)) return true;
    if (tenant && this.connection.pauses.hasTenant(tenant)) {
      this.groups.giveBack(job, permit?.owner ?? job.job.group);
      return true;
    }
    if (!permit || !this.connection.durable) return this.#blocks(job, time);
    // After this process has stood still, the store may have given its permits to others.
    if (time >= this.limits.holdUntil) this.table.move(job, State.Claimed);
    else if (this.leases.mustStop(job, time)) this.groups.giveBack(job, permit.owner);
    else return this.#blocks(job, time);
    return true;
  }

  /** A batch goes on without the members that must not start, if it has any others. */
  #blocks(job: ClaimedJob, time: number): boolean {
    if (!(job instanceof Batch)) return this.supervisor.blocks(job);
    for (const member of job.members) if (!this.expiry.stops(member, time)) this.supervisor.blocks(member);
    job.load();
    return job.count === 0;
  }

  /** Jobs that have not moved for a whole heartbeat could be running in another process by now. */
  handBackStale(time: number): void {
    if (countOf(this.table.counts, State.Claimed, State.Blocked) === 0) return;
    const isStale = (job: ClaimedJob) => {
      const { queue, claim, permit } = job;
      const kept =
        HEARTBEAT + timeForPermits(queue, this.limits) + (job instanceof Batch && !permit ? BATCH_KEPT : 0);
      return time - Math.max(claim.answeredAt, queue.throttling.grantedAt) > kept;
    };
    const waiting = this.table.filter(({ state }) => isWaiting(state));
    const stale = new Set(waiting.filter((job) => job.state === State.Blocked && isStale(job)));
    for (const queue of new Set(waiting.map((job) => job.queue))) {
      // These jobs wait for a slow store and not for room, so another claim of them would start no sooner.
      if (queue.claiming || queue.counts[State.Asking] > 0) continue;
      const jobs = queue.first(Infinity);
      const first = jobs.findIndex(isStale);
      // Those behind it go too, or they would overtake it.
      if (first >= 0) for (const job of jobs.slice(first)) stale.add(job);
    }
    if (stale.size > 0) this.groups.giveBackAll((job) => stale.has(job));
  }
}
