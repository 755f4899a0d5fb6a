import { Alarm, now } from '../../shared/clock.js';
import type { RetryAfter } from '../../shared/errors.js';
import { isError } from '../../shared/failure.js';
import type { Account } from '../permits/charge.js';
import { accountToPause, chargeOfQueue } from '../permits/job-charges.js';
import type { PermitRefusal, Request } from '../permits/limit-store.js';
import type { Applicant } from '../permits/permit.js';
import type { PermitLine } from '../permits/permit-line.js';
import type { Connection } from '../store/connection.js';
import { groupKey } from '../store/settler.js';
import type { Batcher } from './batches/batcher.js';
import type { ClaimedJob, Queue } from './claimed-job.js';
import type { Groups } from './groups.js';
import type { JobRequests } from './job-requests.js';
import type { JobTable } from './job-table.js';
import type { Outcome } from './outcome.js';
import { State } from './states.js';
import type { Supervisor } from './supervisor.js';
import { inTime } from './validation.js';

/** How long a queue rests when the store could not be asked for its permits. */
const REST = 1000;

/** In memory, how long a ready job keeps a permit that it cannot use. A store gets the job itself back. */
const UNUSED_FOR = 250;

/** Its queue then rests this long, or it would have the permit again before those who wait were woken. */
const OTHERS_FIRST = 5;

/** Tells the gate what becomes of one job's request. */
class JobApplicant implements Applicant {
  constructor(
    private readonly gate: Gate,
    private readonly job: ClaimedJob,
    private readonly group: string,
  ) {}

  granted(): void {
    this.gate.granted(this.job, this.group, State.Ready);
  }

  booked(): void {
    this.gate.granted(this.job, this.group, State.Booked);
  }

  refused(refusal: PermitRefusal): void {
    this.gate.refused(this.job, this.group, refusal);
  }

  failed(error: Error, transient: boolean): void {
    if (transient) this.gate.rest(this.job, error);
    else this.gate.giveUp(this.job, error);
  }
}

/** Gets jobs their permits, and holds back the queues and groups that limits refuse. */
export class Gate {
  readonly #unused = new Alarm(() => this.#takeBackUnused());
  /** By job name, for when its claiming reopens. */
  readonly #reopenings = new Map<string, Alarm>();

  /** `wake` has a queue looked at again. */
  constructor(
    private readonly connection: Connection,
    private readonly table: JobTable,
    private readonly supervisor: Supervisor,
    private readonly line: PermitLine,
    private readonly requests: JobRequests,
    private readonly groups: Groups,
    private readonly batcher: Pick<Batcher, 'split'>,
    private readonly wake: (queue: Queue) => void,
  ) {}

  /** Puts those among a queue's first `reach` jobs in line that need a permit. `room` is how many could start now. */
  ask(queue: Queue, reach: number, room: number): void {
    const { throttling } = queue;
    if (throttling.validating) return;
    const jobs = queue.first(reach + throttling.surplus).filter(({ state }) => state === State.Claimed);
    if (jobs.length === 0) return;
    throttling.surplus = 0;
    // A process books about as many as its lanes have room for, and leaves the rest to the others.
    const mayBook = queue.counts[State.Booked] < room;
    const requests = jobs.map((job) => {
      const request = this.requests.of(job);
      return request instanceof Promise ? inTime(job, request) : request;
    });
    const join = (known: (Request | Error)[]) => {
      throttling.validating = false;
      for (const [index, job] of jobs.entries())
        if (job.state === State.Asking) this.#join(job, known[index] as Request | Error, mayBook);
    };
    for (const job of jobs) this.table.move(job, State.Asking);
    throttling.validating = requests.some((request) => request instanceof Promise);
    if (!throttling.validating) join(requests as (Request | Error)[]);
    else
      void Promise.all(requests)
        .then(join)
        .then(() => this.wake(queue));
  }

  #join(job: ClaimedJob, own: Request | Error, mayBook: boolean): void {
    if (isError(own)) return void this.giveUp(job, own);
    const { owner, charges } = own;
    if (this.groups.wouldOvertake(job, owner)) return void this.#throttle(job, owner);
    const rate = chargeOfQueue(this.requests.settings, job.queue.name);
    // A booking would keep the room of a second limit idle, and is kept in order by the job's group.
    const canBook = this.connection.durable && !rate && charges.length === 1 && job.job.group === owner;
    const applicant = new JobApplicant(this, job, owner);
    const request = rate ? { owner, charges: [rate, ...charges] } : own;
    job.permit = this.line.permitFor(request, job.job.name, applicant, canBook ? mayBook : undefined);
    this.line.join(job.permit);
  }

  granted(job: ClaimedJob, group: string, state: State): void {
    const { queue, permit } = job;
    if (job.state === State.Asking && queue.throttling.mustFollow(job.job, group))
      return void this.#throttle(job, group);
    const time = now();
    queue.throttling.granted(time);
    this.table.move(job, state);
    if (!this.connection.durable) this.#unused.ringBy(time + UNUSED_FOR);
    else if (!this.connection.driver.channel && permit && this.line.limits.holdsPlace(permit)) {
      // Another process may park the group for want of a place, and has no way to hear when this one frees it.
      // Those that wait here are woken in their turn, and this group must not get ahead of them.
      const lift = () =>
        queue.throttling.returning.has(group) ||
        this.line.hasWaiters(permit) ||
        this.groups.lift(queue, group);
      job.when(() => job.state === State.Done, lift);
    }
  }

  refused(job: ClaimedJob, group: string, refusal: PermitRefusal): void {
    const { queue, handler } = job;
    if (refusal.charge.limit.kind === 'rate') {
      const reopen = () => {
        queue.throttling.heldUntil = 0;
        this.wake(queue);
      };
      queue.throttling.refusedByRate();
      this.#hold(job, this.line.wait(refusal, queue.name, reopen));
      return void this.#giveBackExcess(job);
    }
    const isFirst = !queue.throttling.returning.has(group);
    this.#throttle(job, group);
    if (!isFirst) return;
    const sleep = this.line.wait(refusal, groupKey(queue.name, group), () => {
      this.requests.reopen(handler);
      this.groups.lift(queue, group);
    });
    // Asking for more cannot get past jobs that fill a claim's bytes, so they must stay away while the next are made.
    const claims = job.claim.cutShort ? Math.min(++queue.throttling.largeRefusals, 8) : 0;
    this.groups.park(queue, group, Math.max(sleep, 2 * claims * this.line.limits.latency));
    const until = now() + Math.min(sleep, refusal.wait);
    if (this.requests.close(job, refusal.charge, until)) this.#pollAt(job.job.name, until);
  }

  #throttle(job: ClaimedJob, group: string): void {
    job.queue.throttling.throttled++;
    this.groups.giveBack(job, group);
  }

  /** The jobs behind one that is refused cannot start, and their permits may be all that is in its way. */
  #hold(refused: ClaimedJob, wait: number): void {
    const { queue } = refused;
    const jobs = queue.first(Infinity);
    queue.throttling.hold(wait, () => this.wake(queue));
    for (const job of jobs.slice(jobs.indexOf(refused))) {
      if (job.state !== State.Claimed && queue.needsPermit(job.handler)) this.table.move(job, State.Claimed);
    }
  }

  /** Jobs that a rate will not reach soon would all start before those of a tenant who comes meanwhile. */
  #giveBackExcess(refused: ClaimedJob): void {
    const { queue } = refused;
    const jobs = queue.first(Infinity);
    const excess = new Set(jobs.slice(jobs.indexOf(refused) + 2 * queue.throttling.ration));
    const [first] = excess;
    if (!first) return;
    queue.throttling.shed = Math.max(queue.throttling.shed, first.job.priority);
    this.groups.giveBackAll((job) => excess.has(job));
  }

  rest(job: ClaimedJob, error: Error): void {
    this.connection.failed(error);
    this.#hold(job, REST);
  }

  giveUp(job: ClaimedJob, error: Error): void {
    if (!this.batcher.split(job)) this.supervisor.refuse(job, error);
  }

  #pollAt(name: string, time: number): void {
    const alarm =
      this.#reopenings.get(name) ?? new Alarm(() => this.connection.hints.tell([{ kind: 'poll' }]));
    this.#reopenings.set(name, alarm);
    alarm.clear();
    alarm.ringBy(time);
  }

  /** A job has thrown `RetryAfter`. Its limit is paused, and the jobs that were let past it must ask again. */
  defer(outcome: Outcome): void {
    const job = outcome.claimed.batch ?? outcome.claimed;
    const { delay, limit } = outcome.failure as RetryAfter;
    const charges = job.permit?.charges.filter((charge) => charge.limit.kind === 'limit') ?? [];
    const paused = accountToPause(this.requests.settings, charges, limit);
    if (!paused) return;
    this.line.pause(paused, delay);
    const isPaused = (account: Account) => account.limit === paused.limit && account.key === paused.key;
    const group = charges.some(isPaused) ? job.permit?.owner : undefined;
    if (group !== undefined && !outcome.finishedAt) {
      // It waits at the head of its group, so that it runs again before the jobs that came after it.
      this.groups.keepPlace(outcome, group);
      this.groups.park(job.queue, group, outcome.delay);
    }
    this.groups.giveBackAll((each) => each !== job && each.permit?.charges.some(isPaused) === true);
  }

  /** A ready job may have the permit that a call waits for, and itself wait for the thread of that call's job. */
  #takeBackUnused(): void {
    const time = now();
    for (const job of this.table.filter(({ permit }) => permit?.state === 'granted')) {
      const dueAt = job.queue.throttling.grantedAt + UNUSED_FOR;
      if (job.state !== State.Ready || dueAt > time)
        this.#unused.ringBy(dueAt > time ? dueAt : time + UNUSED_FOR);
      else if (job.permit && this.line.hasWaiters(job.permit)) this.#hold(job, OTHERS_FIRST);
      else this.table.move(job, State.Claimed);
    }
  }

  close(): void {
    this.#unused.clear();
    for (const alarm of this.#reopenings.values()) alarm.clear();
  }
}
