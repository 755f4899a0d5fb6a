import { now } from '../../../shared/clock.js';
import { isError } from '../../../shared/failure.js';
import { has } from '../../drivers/features.js';
import type { Request } from '../../permits/limit-store.js';
import { BATCH_BYTES } from '../../store/batches.js';
import type { Connection } from '../../store/connection.js';
import type { Answer, ClaimedJob, Queue } from '../claimed-job.js';
import type { Groups } from '../groups.js';
import type { JobRequests } from '../job-requests.js';
import type { JobTable } from '../job-table.js';
import { MAX_CLAIM } from '../prefetch-queue.js';
import { State } from '../states.js';
import type { Supervisor } from '../supervisor.js';
import type { LastTenants } from '../tenant-turns.js';
import { inTime } from '../validation.js';
import { Batch } from './batch.js';
import { Gathering, type GatheringEvents } from './gathering.js';
import { MAX_GATHERING, Supply } from './supply.js';
import { type Terms, termsOf } from './terms.js';

/** The most bytes from a durable store that gather on one connection. */
const MAX_BYTES = 2 * BATCH_BYTES;

/** A lease that cannot be renewed has little to spare. */
const WAIT_WITHOUT_RENEWAL = 250;

/** Gathers the claimed jobs of one connection into batches, and puts those in their queues. */
export class Batcher implements GatheringEvents {
  readonly #supplies = new WeakMap<Queue, Supply>();
  /** The oldest first. */
  readonly #gatherings = new Set<Gathering>();
  #bytes = 0;
  #longestWait: number;

  /** `wake` has a queue looked at again. */
  constructor(
    private readonly connection: Connection,
    private readonly table: JobTable,
    private readonly supervisor: Supervisor,
    private readonly requests: JobRequests,
    private readonly groups: Groups,
    private readonly wake: (queue: Queue) => void,
  ) {
    const isRenewed = has(connection.driver.traits, 'renewal');
    // On `sync` the caller waits for its job, and so could add no other.
    this.#longestWait = connection.inline ? 0 : isRenewed ? Infinity : WAIT_WITHOUT_RENEWAL;
  }

  /** Jobs that wait for their schemas stand in no queue, so nothing else keeps claims from taking the whole backlog. */
  isBehind(queue: Queue): boolean {
    const validating = this.#supplies.get(queue)?.validating;
    return validating !== undefined && (validating.count >= MAX_CLAIM || validating.bytes >= BATCH_BYTES);
  }

  /** What a queue should claim for this many starts. Without `after`, the turns go on as usual. */
  toClaim(queue: Queue, starts: number): { count: number; after?: LastTenants } {
    return this.#supplies.get(queue)?.next(starts) ?? { count: starts };
  }

  /** Hears of every claim. `members` are those of its jobs that run in batches. */
  answered(answer: Answer, members: readonly ClaimedJob[]): void {
    const { queue } = answer.claim;
    const supply = members.length > 0 ? this.#supplyOf(queue) : this.#supplies.get(queue);
    if (!supply) return;
    supply.answered(answer, members);
    const time = now();
    for (const job of members) this.#gather(job, time);
    for (const gathering of supply.fed)
      if (!supply.overdue.has(gathering)) this.#review(gathering, time, true);
    for (const gathering of supply.overdue) this.#review(gathering, time, true);
    this.#keepBounds();
  }

  /** For a job that was set aside, and is `Gathering` again. */
  regather(job: ClaimedJob): void {
    const gathering = this.#gather(job, now());
    gathering?.alarm.ringBy(gathering.dueAt);
  }

  /** Makes two batches of one that no permit could ever cover. Returns false for a single job. */
  split(batch: ClaimedJob): boolean {
    if (!(batch instanceof Batch) || batch.count < 2) return false;
    const members = [...batch.disband()];
    this.table.move(batch, State.Done);
    for (const half of [members.splice(0, members.length >> 1), members])
      this.#form(new Map(half), batch.key);
    return true;
  }

  /** A batch is going back to the store. The jobs that gather behind it would overtake it, so they follow. */
  follow(batch: Batch, group: string): void {
    const gathering = this.#supplies.get(batch.queue)?.gatherings.get(batch.key);
    for (const job of [...(gathering?.members.keys() ?? [])]) this.groups.giveBack(job, group);
  }

  /** From now on no job waits for others to be added. */
  flush(): void {
    this.#longestWait = 0;
    for (const gathering of this.#gatherings) {
      gathering.dueAt = 0;
      gathering.alarm.ringBy(0);
    }
  }

  due(gathering: Gathering): void {
    this.#review(gathering, now(), false);
  }

  left(member: ClaimedJob, gathering: Gathering): void {
    this.#bytes -= member.size;
    if (gathering.members.size === 0) this.#forget(gathering);
  }

  #supplyOf(queue: Queue): Supply {
    const supply = this.#supplies.get(queue) ?? new Supply();
    this.#supplies.set(queue, supply);
    return supply;
  }

  /** Returns the gathering that the job now waits in, if any. */
  #gather(job: ClaimedJob, time: number): Gathering | undefined {
    if (job.state !== State.Gathering) return undefined;
    const terms = termsOf(job, this.requests);
    if (!(terms instanceof Promise)) return this.#join(job, terms, time);
    const { validating } = this.#supplyOf(job.queue);
    validating.count++;
    validating.bytes += job.size;
    void inTime(job, terms).then((known) => {
      if (this.isBehind(job.queue)) this.wake(job.queue);
      validating.count--;
      validating.bytes -= job.size;
      const gathering = job.state === State.Gathering && !job.gathering && this.#join(job, known, now());
      if (gathering) gathering.alarm.ringBy(gathering.dueAt);
      this.#keepBounds();
    });
    return undefined;
  }

  #join(job: ClaimedJob, terms: Terms | Error, time: number): Gathering | undefined {
    if (isError(terms)) return void this.supervisor.refuse(job, terms);
    const supply = this.#supplyOf(job.queue);
    let gathering = supply.gatherings.get(terms.key);
    if (gathering && !gathering.fits(job, terms.request)) gathering = void this.#fill(gathering, supply);
    if (!gathering) {
      gathering = new Gathering(job.queue, terms, time, supply.claims, this);
      supply.gatherings.set(terms.key, gathering);
      this.#gatherings.add(gathering);
    }
    gathering.add(job, terms.request);
    this.#bytes += job.size;
    // The time that it has spent in the store counts, or a job that was handed back would begin its wait again.
    const waited = this.connection.time.toEpoch(time) - Math.max(job.job.addedAt, job.job.dueAt);
    gathering.dueAt = Math.min(gathering.dueAt, time + this.#waitOf(job) - Math.max(waited, 0));
    gathering.fedAt = time;
    gathering.fedBy = supply.claims;
    supply.fed.add(gathering);
    return gathering.missing > 0 ? gathering : void this.#fill(gathering, supply);
  }

  #waitOf({ handler }: ClaimedJob): number {
    return Math.min(handler.definition.batch?.wait ?? 0, this.#longestWait);
  }

  #fill(gathering: Gathering, supply: Supply): void {
    supply.startable = supply.claims;
    this.#close(gathering);
  }

  #review(gathering: Gathering, time: number, isAnswer: boolean): void {
    if (gathering.dueAt > time) return void gathering.alarm.ringBy(gathering.dueAt);
    const supply = this.#supplyOf(gathering.queue);
    const [first] = gathering.members.keys();
    const deadline = supply.deadlineOf(gathering, this.#waitOf(first as ClaimedJob), isAnswer);
    if (deadline <= time) return void this.#close(gathering);
    supply.overdue.add(gathering);
    gathering.alarm.ringBy(deadline);
  }

  /** The oldest go as they are. Claims then wait for them, as for any jobs in hand. */
  #keepBounds(): void {
    for (const gathering of this.#gatherings) {
      const isHeavy = this.connection.durable && this.#bytes > MAX_BYTES;
      if (!isHeavy && this.table.counts[State.Gathering] <= MAX_GATHERING) return;
      this.#close(gathering);
    }
  }

  #close(gathering: Gathering): void {
    const members = new Map(gathering.members);
    gathering.members.clear();
    this.#bytes -= gathering.bytes;
    this.#forget(gathering);
    const batch = this.#form(members, gathering.terms.key);
    batch.isInTurn = gathering.fedBy === this.#supplyOf(gathering.queue).claims;
  }

  #forget(gathering: Gathering): void {
    const supply = this.#supplyOf(gathering.queue);
    gathering.alarm.clear();
    supply.gatherings.delete(gathering.terms.key);
    supply.overdue.delete(gathering);
    supply.fed.delete(gathering);
    this.#gatherings.delete(gathering);
  }

  #form(members: ReadonlyMap<ClaimedJob, Request>, key: string): Batch {
    const batch = new Batch(members, key, this.#leftBatch);
    for (const member of members.keys()) {
      if (member.state === State.Gathering) this.table.move(member, State.Batched);
      member.batch = batch;
    }
    this.table.add(batch, batch.queue.needsPermit(batch.handler) ? State.Claimed : State.Ready);
    return batch;
  }

  /** The call goes on for the others, and is stopped only when none is left. */
  readonly #leftBatch = (member: ClaimedJob, batch: Batch): void => {
    if (batch.isInLane) this.supervisor.outlasts(batch, [member]);
    if (batch.count === 0) this.supervisor.drop([batch]);
  };
}
