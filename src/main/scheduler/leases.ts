import { Alarm, now } from '../../shared/clock.js';
import { Stop } from '../../shared/lane/slots.js';
import { answerWithin } from '../drivers/deadline.js';
import type { Report } from '../drivers/driver.js';
import type { PermitLine } from '../permits/permit-line.js';
import { Serial } from '../runtime/serial.js';
import { takeBatch } from '../store/batches.js';
import type { Connection } from '../store/connection.js';
import { toRecord } from '../store/record.js';
import type { Settler } from '../store/settler.js';
import { Batch } from './batches/batch.js';
import type { ClaimedJob } from './claimed-job.js';
import type { Groups } from './groups.js';
import type { JobTable } from './job-table.js';
import type { Outcome } from './outcome.js';
import { isLeased, State } from './states.js';
import type { Supervisor, Surroundings } from './supervisor.js';

/** How often starts, progress and logs go to a durable store. */
export const HEARTBEAT = 250;

/** How often a lease is renewed. That is also how a cancellation is noticed when its hint is lost. */
export const RENEWAL = 1000;

/** A renewal that fails is tried again at least this many times in the length of a lease. */
const TRIES_IN_A_LEASE = 20;

/** What is left of a place's time when its job's grace has passed, for the thread to end. */
const MARGIN = 50;

/** Keeps the store informed of the jobs in a table, and stops those that this process no longer holds. */
export class Leases {
  /** A reading of `now`. No lease that this process holds, or will hold, runs out before it. */
  holdUntil = Infinity;
  /** One call at a time, so that older news cannot overwrite newer, nor a reader overtake it. */
  readonly #calls = new Serial(() => this.#call());
  readonly #heart = new Alarm(() => this.#beat());
  /** A lease older than this many milliseconds is renewed by the next call. */
  #renewAfter = Infinity;
  #isBeating = false;

  /** `beat` is called at each heartbeat. */
  constructor(
    private readonly connection: Connection,
    private readonly table: JobTable,
    private readonly settler: Settler<Outcome>,
    private readonly supervisor: Supervisor,
    private readonly groups: Groups,
    private readonly permits: PermitLine,
    private readonly around: Surroundings,
    private readonly beat: (time: number) => void,
  ) {}

  start(): void {
    this.#isBeating = this.connection.durable;
    if (this.#isBeating) this.#beat();
  }

  stop(): void {
    this.#isBeating = false;
    this.#heart.clear();
  }

  /** Resolves when the store knows which jobs are running here, with their progress and logs. */
  reported(): Promise<void> {
    return this.#calls.request();
  }

  /** These jobs, or without ids any, may have been cancelled elsewhere. */
  recheck(ids: readonly string[] | undefined): void {
    if (ids?.every((id) => !this.table.get(id))) return;
    this.#renewAfter = -1;
    void this.#calls.request();
  }

  #beat(): void {
    const { lease } = this.connection;
    const time = now();
    this.#heart.ringBy(time + Math.min(HEARTBEAT, lease / 4));
    this.around.executors.collect();
    this.beat(time);
    const leased = this.table.filter(({ state }) => isLeased(state));
    this.#stopBeforePlacesLapse(leased, time);
    // A claim that is under way may have begun its leases a while ago.
    let since = time - lease / 2;
    for (const { leasedAt } of [...leased, ...this.settler.unsettled]) since = Math.min(since, leasedAt);
    this.holdUntil = since + lease;
    if (leased.length === 0 && this.#backedUp().length === 0) return;
    this.#renewAfter = Math.min(this.#renewAfter, RENEWAL, lease / 4);
    void this.#calls.request();
  }

  /**
   * A place or a lease that is not renewed goes to another process, so a job with a place must have stopped by then.
   * Returns whether it is time for that. If not, a heartbeat comes when it is.
   */
  mustStop(job: ClaimedJob, time: number): boolean {
    const { limits } = this.permits;
    const { lease } = this.connection;
    const lapsesAt = Math.min(limits.holdUntil, job.leasedAt + lease);
    const stopAt = lapsesAt - Math.min(job.policy.grace + MARGIN, lease / 3);
    if (stopAt > time + HEARTBEAT || job.isOver) return false;
    const permits = [job.permit ?? [], ...(job.callPermits?.values() ?? [])].flat();
    if (!permits.some((permit) => limits.holdsPlace(permit))) return false;
    if (stopAt > time) this.#heart.ringBy(stopAt);
    return stopAt <= time;
  }

  #stopBeforePlacesLapse(jobs: readonly ClaimedJob[], time: number): void {
    const due = new Set(jobs.filter((job) => this.mustStop(job, time)));
    if (due.size === 0) return;
    this.groups.giveBackAll((job) => due.has(job));
    this.supervisor.interrupt([...due], Stop.Lapsed);
  }

  /** A call that hangs must not keep the next from renewing the leases in time. */
  async #call(): Promise<void> {
    const { durable, lease } = this.connection;
    const renewing = this.#renewDue();
    await (durable ? answerWithin(Math.max(lease / 4, RENEWAL), renewing).catch(() => {}) : renewing);
  }

  #renewDue(): Promise<void> {
    const leasedBy = now() - this.#renewAfter;
    this.#renewAfter = Infinity;
    this.around.executors.collect();
    const isDue = (job: ClaimedJob) =>
      (job.hasNews && job.state === State.Running) || job.leasedAt < leasedBy;
    if (leasedBy === -Infinity) return this.renew(this.table.running.toArray().filter(isDue));
    const ended = this.#backedUp();
    // Their news is in their outcomes.
    for (const job of ended) job.hasNews = false;
    return this.renew(this.table.filter((job) => isLeased(job.state) && isDue(job)).concat(ended));
  }

  /** The jobs whose outcomes have waited so long for their turn, as large ones do, that their leases could end first. */
  #backedUp(): ClaimedJob[] {
    const leasedBy = now() - this.connection.lease / 3;
    const isLatestClaim = (claimed: ClaimedJob) => (this.table.get(claimed.job) ?? claimed) === claimed;
    return this.settler.unsent
      .map(({ claimed }) => claimed)
      .filter((claimed) => claimed.leasedAt < leasedBy && isLatestClaim(claimed));
  }

  /** Renews leases and stores news. The jobs whose leases are lost are stopped. */
  async renew(calls: readonly ClaimedJob[]): Promise<void> {
    const { connection } = this;
    const jobs = calls.flatMap(leasesOf);
    const time = now();
    const unsent = jobs.map((claimed) => ({ claimed, report: reportOf(claimed, time) }));
    try {
      while (unsent.length > 0) {
        const batch = takeBatch(unsent, Infinity, ({ report }) => report.trail?.length ?? 0);
        const lostIds = new Set(
          await connection.driver.extend(
            batch.map(({ report }) => report),
            connection.lease,
          ),
        );
        const renewed = batch.map(({ claimed }) => claimed);
        if (connection.durable) for (const job of renewed) job.renewedAt = time;
        if (lostIds.size > 0) await this.#lost(renewed.filter(({ job }) => lostIds.has(job.id)));
      }
    } catch (error) {
      for (const job of jobs) job.hasNews = true;
      if (this.#isBeating) this.#heart.ringBy(now() + connection.lease / TRIES_IN_A_LEASE);
      connection.failed(error);
    }
  }

  async #lost(refused: ClaimedJob[]): Promise<void> {
    const { events } = this.around;
    const { cancellations, driver, lateStarts } = this.connection;
    for (const { job, state, startedAt } of refused)
      if (startedAt && (isLeased(state) || cancellations.covers(job))) lateStarts.note(job, startedAt);
    const jobs = refused.filter(({ state }) => isLeased(state));
    if (jobs.length === 0) return;
    // A cancellation that is under way here announces itself.
    const ids = jobs.flatMap(({ job }) => (cancellations.covers(job) ? [] : job.id));
    this.supervisor.drop(jobs);
    this.connection.progressed();
    if (!events.wants('cancelled')) return;
    await lateStarts.flushed();
    for (const job of await driver.records.get(ids)) {
      if (job.state === 'cancelled') events.emit('cancelled', toRecord(job, this.connection.types));
    }
  }
}

/** A batch has no lease of its own. */
function leasesOf(call: ClaimedJob): ClaimedJob | ClaimedJob[] {
  if (!(call instanceof Batch)) return call;
  call.shareNews();
  call.hasNews = false;
  return call.members;
}

function reportOf(claimed: ClaimedJob, at: number): Report {
  const { job, hasNews, connection } = claimed;
  const startedAt = claimed.startedAt && connection.time.toEpoch(claimed.startedAt);
  claimed.hasNews = false;
  if (!hasNews) return { job, startedAt, trail: undefined };
  const mayBeLost = connection.durable && startedAt > 0;
  const trail = mayBeLost
    ? claimed.history.encodeRunning(startedAt, connection.time.toEpoch(at))
    : claimed.encodedHistory;
  return { job, startedAt, trail };
}
