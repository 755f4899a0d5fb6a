import { toError } from '../../shared/failure.js';
import { Stop } from '../../shared/lane/slots.js';
import type { Park, Refusal } from '../drivers/driver.js';
import { has } from '../drivers/features.js';
import type { JobIdentity } from '../drivers/stored-job.js';
import { PermitLine } from '../permits/permit-line.js';
import type { Registry } from '../registry/registry.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import type { ClaimHolder } from '../store/claim-holder.js';
import type { Connection } from '../store/connection.js';
import { Settler } from '../store/settler.js';
import { type Audience, announce } from './announce.js';
import { Batch } from './batches/batch.js';
import { BatchRecorder } from './batches/batch-recorder.js';
import { Batcher } from './batches/batcher.js';
import { bytesFor, countToClaim, jobsInOneTurn, surplusFor, timeForPermits } from './claim-size.js';
import type { Queue } from './claimed-job.js';
import { Claims } from './claims.js';
import { Expiry } from './expiry.js';
import { Gate } from './gate.js';
import { Groups } from './groups.js';
import { Holdback } from './holdback.js';
import { JobRequests, NO_CAPS } from './job-requests.js';
import { JobTable } from './job-table.js';
import { Leases } from './leases.js';
import { handedBack, handedBackToChange, type Outcome, rerun } from './outcome.js';
import { MAX_CLAIM } from './prefetch-queue.js';
import { Queues } from './queues.js';
import { JobRecorder } from './recorder.js';
import type { WorkSettings } from './settings.js';
import { countOf, isLeased, State } from './states.js';
import { Supervisor, type Surroundings } from './supervisor.js';

/** What a consumer needs of its scheduler. */
export interface ConsumerHost extends Surroundings, Audience {
  readonly settings: WorkSettings;
  readonly registry: Registry;
  readonly keepAlive: KeepAlive;
  /** Puts a queue last in turn. */
  useTurn(queue: Queue): void;
  /** Has a queue looked at in the next step. */
  attend(queue: Queue): void;
  wake(): void;
}

/** The scheduler's side of one connection: its table of claimed jobs, and the parts that move them. */
export class Consumer implements ClaimHolder {
  readonly table: JobTable;
  readonly queues: Queues;
  readonly supervisor: Supervisor;
  readonly permits: PermitLine;
  readonly gate: Gate;
  readonly settler: Settler<Outcome>;
  readonly batcher: Batcher;
  readonly holdback: Holdback;
  /** How many running jobs have gone back at a step, because the mill is closing. */
  handedBackAtStep = 0;
  readonly #groups: Groups;
  readonly #claims: Claims;
  readonly #expiry: Expiry;
  readonly #leases: Leases;
  readonly #requests: JobRequests;

  constructor(
    readonly connection: Connection,
    private readonly host: ConsumerHost,
  ) {
    const { settings, registry, events } = host;
    const attend = (queue: Queue) => host.attend(queue);
    const table = new JobTable(attend);
    const settler = new Settler<Outcome>(connection, events.log, (...batch) => this.#settled(...batch));
    const ofJobs = new JobRecorder(settler, host, (outcome) => this.#defer(outcome));
    const ofBatches = new BatchRecorder(table, ofJobs, {
      outlasts: (batch, members) => this.supervisor.outlasts(batch, members),
      follow: (batch, group) => this.batcher.follow(batch, group),
    });
    const supervisor = new Supervisor(
      table,
      host,
      (job) => (job instanceof Batch ? ofBatches : ofJobs),
      (job) => this.batcher.regather(job),
    );
    const groups = new Groups(supervisor, settler, registry, attend);
    this.table = table;
    this.#groups = groups;
    this.settler = settler;
    this.supervisor = supervisor;
    this.queues = new Queues(connection, settings, registry);
    this.permits = new PermitLine(connection, host.keepAlive, (isHalted) =>
      groups.giveBackAll(({ permit }) => permit?.charges.some(isHalted) === true),
    );
    this.#requests = new JobRequests(settings, registry, this.permits.limits.widest);
    this.batcher = new Batcher(connection, table, supervisor, this.#requests, groups, attend);
    this.gate = new Gate(
      connection,
      table,
      supervisor,
      this.permits,
      this.#requests,
      groups,
      this.batcher,
      attend,
    );
    this.#leases = new Leases(connection, table, settler, supervisor, groups, this.permits, host, (time) =>
      this.holdback.handBackStale(time),
    );
    this.#expiry = new Expiry(connection, table, supervisor, host);
    this.holdback = new Holdback(
      connection,
      table,
      supervisor,
      groups,
      this.permits.limits,
      this.#leases,
      this.#expiry,
    );
    this.#claims = new Claims(
      connection,
      table,
      supervisor,
      groups,
      this.#expiry,
      this.batcher,
      registry,
      host.executors,
      (queue, full) => {
        queue.throttling.claimWasFull = full;
        // While claims are rationed, one that finds nothing uses up the turn, or its queue would always be first.
        if (this.#claims.areRationed && queue.size === 0 && !queue.throttling.claimFollowsRefusal)
          host.useTurn(queue);
        groups.review(queue);
        attend(queue);
      },
    );
  }

  /** Claims for a queue, if `share` of its jobs could start now and it holds too few. */
  topUp(queue: Queue, share: number, rivals: number, time: number): void {
    const { throttling } = queue;
    if (queue.claiming || !throttling.mayClaim || this.batcher.isBehind(queue)) return;
    const { durable, inline } = this.connection;
    const blind = queue.vacancies > 0 && this.queues.isBlind(queue);
    const bytes = durable ? bytesFor(rivals) : Infinity;
    const permitTime = timeForPermits(queue, this.permits.limits);
    const count = countToClaim(queue, { share, ahead: this.ahead(queue, time), permitTime, blind, bytes });
    if (count === 0) return;
    const needed = queue.outranked || (share > 0 && !blind && queue.usable === 0);
    if (durable && !this.#claims.affords(queue, needed)) return;
    const surplus = surplusFor(queue, count);
    throttling.claimBegins(surplus);
    queue.served = true;
    const caps = inline ? NO_CAPS : this.#requests.caps(surplus > 0 ? 1 : MAX_CLAIM, throttling.uncapped);
    const { count: jobs, after = queue.tenantTurns.after(queue) } = this.batcher.toClaim(
      queue,
      count + surplus,
    );
    this.#claims.begin(queue, { count: jobs, bytes: durable ? bytes : undefined, caps, after });
  }

  /** How many jobs a queue holds beyond what the lanes take. */
  ahead(queue: Queue, time: number): number {
    const { durable, driver } = this.connection;
    // A lease that cannot be renewed is only long enough for a job that starts at once.
    if (!has(driver.traits, 'renewal')) return 0;
    if (queue.rotation?.isCrowded)
      return jobsInOneTurn((queue.latest.handler ?? this.#claims.latest)?.runTime ?? Infinity);
    return durable
      ? Math.min(queue.pace.expected(timeForPermits(queue, this.permits.limits), time), 4 * MAX_CLAIM)
      : 0;
  }

  #defer(outcome: Outcome): void {
    try {
      this.gate.defer(outcome);
    } catch (error) {
      this.host.events.report(toError(error));
    }
  }

  #settled(outcomes: Outcome[], refusals: Refusal[], parks: Park[]): void {
    const stored = refusals.length > 0 ? this.#withoutRefused(outcomes, refusals) : outcomes;
    if (this.connection.state === 'closing')
      this.handedBackAtStep += stored.filter(
        ({ state, claimed }) => state === 'waiting' && claimed.suspension,
      ).length;
    announce(stored, parks, this.connection, this.host);
    this.connection.progressed();
    // Claims wait while the settler is behind.
    if (this.connection.durable || stored.length >= MAX_CLAIM) this.host.wake();
  }

  #withoutRefused(outcomes: Outcome[], refusals: Refusal[]): Outcome[] {
    const reasons = new Map(refusals.map(({ id, reason }) => [id, reason]));
    for (const outcome of outcomes) {
      const { job, startedAt } = outcome.claimed;
      const reason = reasons.get(job.id);
      if (reason === 'rerun') this.settler.add(rerun(outcome));
      else if (reason && startedAt) this.connection.lateStarts.note(job, startedAt);
    }
    return outcomes.filter(({ job }) => !reasons.has(job.id));
  }

  /** Whether jobs of a queue, or of any, are yet to get an outcome here. */
  isBusy(queue?: string): boolean {
    const holders = queue === undefined ? [this.table] : this.queues.find(queue);
    return holders.some(({ counts }) => countOf(counts, State.Claimed, State.Interrupted) > 0);
  }

  /** Stops all jobs and hands them back. Resolves, once they have had their grace, to how many had started. */
  async interrupt(): Promise<number> {
    this.host.executors.collect();
    const jobs = this.table.filter(({ state }) => isLeased(state));
    const served = jobs.flatMap((job) => job.members ?? job);
    this.supervisor.interrupt(jobs, Stop.Closed);
    const waits = jobs.map(
      (job) => new Promise<void>((resolve) => job.when(() => !isLeased(job.state), resolve)),
    );
    await Promise.all(waits);
    return served.filter(({ startedAt }) => startedAt > 0).length;
  }

  start(): void {
    this.#leases.start();
  }

  close(): void {
    this.#leases.stop();
    this.supervisor.close();
    this.gate.close();
    this.#expiry.close();
  }

  get leasesHoldUntil(): number {
    return this.#leases.holdUntil;
  }

  get emptyClaims(): number {
    return this.#claims.empty;
  }

  holds(job: JobIdentity): boolean {
    return this.table.get(job)?.isOver === false;
  }

  unsettledIds(): Set<string> {
    return new Set(this.settler.unsettled.map(({ job }) => job.id));
  }

  async reported(): Promise<void> {
    await this.#leases.reported();
    await this.settler.flushed();
  }

  claimsAnswered(): Promise<unknown> {
    return this.#claims.caughtUp();
  }

  recheck(ids: readonly string[] | undefined): void {
    this.#leases.recheck(ids);
  }

  async drop(ids: readonly string[]): Promise<void> {
    this.host.executors.collect();
    const jobs = ids.flatMap((id) => this.table.get(id) ?? []);
    const running = jobs.filter((job) => (job.batch ?? job).state === State.Running);
    for (const job of jobs) {
      const { state, startedAt } = job.batch ?? job;
      // Its outcome, which would have told of its start, is never stored.
      if (state === State.Interrupted && startedAt) this.connection.lateStarts.note(job.job, startedAt);
    }
    this.supervisor.drop(jobs);
    if (running.length > 0) await this.#leases.renew(running);
  }

  handBack(ids: readonly string[], toChange = false): void {
    const jobs = new Set(
      ids.flatMap((id) => this.table.get(id) ?? []).filter(({ state }) => state <= State.Handed),
    );
    if (jobs.size > 0)
      this.supervisor.handBack((job) => jobs.has(job), toChange ? handedBackToChange : handedBack);
  }

  handBackUnworked(): void {
    const { connection } = this;
    this.#groups.giveBackAll(
      ({ queue, job }) => !connection.works(queue.name) || connection.pauses.hasTenant(job.tenant),
    );
  }
}
