import { detached } from '../../shared/async-context.js';
import { alignClocks, now } from '../../shared/clock.js';
import type { Payload } from '../../shared/codec/payload.js';
import type { Link } from '../../shared/job/link.js';
import type { LogLevel } from '../../shared/record.js';
import type { JobIdentity } from '../drivers/stored-job.js';
import { weightFor } from '../executors/batching.js';
import type { Executor, ExecutorEvents } from '../executors/executor.js';
import { MainExecutor } from '../executors/main-executor.js';
import { MainLink } from '../executors/main-link.js';
import type { Pool } from '../executors/pools/pool.js';
import { Pools } from '../executors/pools/pools.js';
import type { Workers } from '../executors/threads/workers.js';
import type { PermitLine } from '../permits/permit-line.js';
import type { Handler, Registry } from '../registry/registry.js';
import type { BackgroundTasks } from '../runtime/background-tasks.js';
import type { Events } from '../runtime/events.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import type { Connection } from '../store/connection.js';
import type { JobStore } from '../store/job-store.js';
import type { ClaimedJob, Queue } from './claimed-job.js';
import { Consumer, type ConsumerHost } from './consumer.js';
import type { JobCalls } from './job-calls.js';
import { SUSPECT_AFTER } from './lost-leases.js';
import { MAX_CLAIM } from './prefetch-queue.js';
import { noteLog, noteProgress } from './progress.js';
import { Pump } from './pump.js';
import type { Observer } from './recorder.js';
import type { WorkSettings } from './settings.js';
import { Shortfalls } from './shortfalls.js';
import { State } from './states.js';
import { Turns } from './turns.js';

const NONE = [] as const;

/**
 * Decides which job starts next. Every event, from a store, an executor or a timer, moves jobs in their table and
 * asks for a step. A step claims, asks for permits and starts jobs, queue by queue in turn. Neither ever waits.
 */
export class Scheduler implements ExecutorEvents<ClaimedJob>, ConsumerHost {
  readonly observers: Observer[] = [];
  readonly pools: Pools<ClaimedJob>;
  readonly executors: ConsumerHost['executors'];
  /** How many jobs it has handed to executors. */
  starts = 0;
  #turnsUsed = 0;
  readonly #main: MainExecutor<ClaimedJob>;
  readonly #consumers = new Map<JobStore, Consumer>();
  readonly #turns = new Turns<Queue>();
  readonly #pump = new Pump(() => this.#step());
  /** What is reported at the start of a step needs no other. */
  #collecting = false;
  /**
   * The pools that have refused a job in this round, and take none of those after it in turn. Short jobs could
   * otherwise keep every lane too full for a long one.
   */
  #reserved: readonly Pool<ClaimedJob>[] = NONE;
  readonly #shortfalls: Shortfalls;

  /** `early` has started a thread. */
  constructor(
    readonly settings: WorkSettings,
    readonly registry: Registry,
    readonly events: Events,
    readonly background: BackgroundTasks,
    readonly keepAlive: KeepAlive,
    private readonly calls: JobCalls,
    early: Workers | undefined,
  ) {
    const endpointFor = (lane: object) => calls.endpoint((id) => this.#callerIn(lane, id));
    const pools = new Pools<ClaimedJob>(settings.pools, { nodeId: calls.nodeId, endpointFor }, this, early);
    if (registry.usesPools) registry.checks.push((definition) => pools.check(definition));
    this.pools = pools;
    this.#main = new MainExecutor(this, calls);
    this.#shortfalls = new Shortfalls(events.log);
    const all = (): Executor<ClaimedJob>[] => [...pools.all, this.#main];
    this.executors = {
      takeBack: (which, forGood) => all().flatMap((executor) => executor.takeBack(which, forGood)),
      collect: () => detached(() => all().forEach((executor) => void executor.collect())),
    };
  }

  /** Begins to follow a connection's hints. */
  consume(connection: Connection): void {
    const consumer = new Consumer(connection, this);
    this.#consumers.set(connection, consumer);
    connection.holder = consumer;
    connection.hints.listen((hint) => {
      if (hint.kind !== 'ready' || !connection.works(hint.queue)) return;
      for (const queue of consumer.queues.open(hint.queue, this.#turnsUsed - 1)) {
        queue.hinted = Math.max(queue.hinted, hint.priority);
        this.attend(queue);
      }
    });
  }

  consumerOf(connection: JobStore): Consumer {
    return this.#consumers.get(connection) as Consumer;
  }

  permitsOf(connection: JobStore): PermitLine {
    return this.consumerOf(connection).permits;
  }

  /** This process's claim of a job, or the batch that serves it, if it has one. */
  claimOf(connection: JobStore, job: JobIdentity): ClaimedJob | undefined {
    const claimed = this.consumerOf(connection).table.get(job);
    return claimed?.batch ?? claimed;
  }

  /** Whether jobs of a queue, or of any, are yet to get an outcome here. */
  isBusy(connection: JobStore, queue?: string): boolean {
    return this.consumerOf(connection).isBusy(queue);
  }

  get running(): number {
    return this.count(State.Running);
  }

  /** How many jobs are in a state, over all connections. */
  count(state: State): number {
    return [...this.#consumers.values()].reduce((sum, { table }) => sum + table.counts[state], 0);
  }

  attend(queue: Queue): void {
    if (!queue.rotation) this.#turns.enter(queue, this.consumerOf(queue.connection).queues.rotationOf(queue));
    if (!this.#collecting) this.#pump.request();
  }

  wake(): void {
    this.#pump.request();
  }

  #step(): void {
    alignClocks();
    this.#collecting = true;
    for (const pool of this.pools.all) pool.collect();
    this.#collecting = false;
    const time = now();
    const { starts } = this;
    const queues = this.#turns.seated;
    this.#refill(queues, time);
    for (const queue of queues) if (queue.counts[State.Claimed] > 0) this.#askForPermits(queue, time);
    // One job from each queue in turn, until none can start another.
    let open = queues;
    while (open.length > 1) {
      open = open.filter((queue) => this.#startNext(queue, time));
      this.#reserved = NONE;
    }
    for (const queue of open) while (this.#startNext(queue, time));
    this.#reserved = NONE;
    for (const pool of this.pools.all) pool.knock(time);
    // A queue may have left some of its share of the room unused.
    if (this.starts !== starts) this.#refill(queues, time);
    for (const queue of queues) this.#reseat(queue, time);
  }

  /** Shares the executors' room among queues. Those that come first have waited longest for their turn. */
  #refill(queues: readonly Queue[], time: number): void {
    const hungry = queues.filter(
      (queue) => queue.hasWork && queue.isOpen(time) && !this.consumerOf(queue.connection).settler.isBehind,
    );
    if (hungry.length === 0) return;
    // Each queue counts room in its own jobs, so what is left for the others is kept as a fraction.
    const left = new Map<Pool<ClaimedJob> | undefined, number>();
    let rivals = hungry.length;
    for (const queue of hungry) {
      const pool = this.#poolFor(queue, queue.latest.handler);
      const room = this.#roomFor(queue, queue.latest);
      const part = left.get(pool) ?? 1;
      const share = Math.min(Math.ceil((room * Math.max(part, 0)) / rivals--), queue.vacancies);
      if (rivals > 0 && room > 0 && (pool || !queue.isBounded)) left.set(pool, part - share / room);
      // Its jobs do not fit the room that rivals can use. With one in hand, it can reserve a lane.
      const outsized = room === 0 && hungry.length > 1 && queue.vacancies > 0 && pool?.hasAnyRoom;
      this.consumerOf(queue.connection).topUp(queue, outsized ? 1 : share, hungry.length, time);
    }
  }

  /** `undefined` for the main thread. A job that has `lost` leases may be what kills its workers. */
  #poolFor(queue: Queue, handler: Handler | undefined, lost = 0): Pool<ClaimedJob> | undefined {
    const target = queue.targetOf(handler);
    return (
      target && (handler && lost >= SUSPECT_AFTER ? this.pools.forSuspects(handler) : this.pools.of(target))
    );
  }

  /** How many more jobs like this one would be handed to a lane now. */
  #roomFor(queue: Queue, { handler, size }: Queue['latest'], lost = 0): number {
    const pool = this.#poolFor(queue, handler, lost);
    if (pool) return pool.room(handler, size);
    return queue.isBounded ? MAX_CLAIM : this.#main.room(handler, queue.connection.durable ? size : 0);
  }

  #askForPermits(queue: Queue, time: number): void {
    if (!queue.isOpen(time)) return;
    const head = queue.head as ClaimedJob;
    const consumer = this.consumerOf(queue.connection);
    const room = Math.min(this.#roomFor(queue, head, head.job.lost), queue.vacancies);
    // Asking ahead only saves trips to a store, and a job without room could keep a place from a running job's call.
    const reach = room + (queue.connection.durable ? consumer.ahead(queue, time) : 0);
    if (reach > 0) consumer.gate.ask(queue, reach, room);
  }

  /** Deals with the job at the head of a queue. Returns false if it has to stay there. */
  #startNext(queue: Queue, time: number): boolean {
    const job = queue.head;
    if (!job || queue.vacancies <= 0 || job.job.priority < queue.ceiling) return false;
    const pool = this.#poolFor(queue, job.handler, job.job.lost);
    if (pool ? this.#reserved.includes(pool) : this.#pump.mustYield()) return false;
    if (job.state !== State.Ready) {
      if (pool && queue.isOpen(time) && pool.room(job.handler, weightFor(job.handler, job.data)) === 0)
        this.#reserve(pool);
      return false;
    }
    if (this.consumerOf(queue.connection).holdback.holdsBack(job, time)) return true;
    if (!pool) return this.#main.offer(job);
    if (queue.isBounded) this.#shortfalls.check(job, pool);
    const isWatched = queue.connection.onlooker?.follows(job.job.id) === true;
    const taken = pool.offer(job, job.limited || isWatched || this.events.wants('started'));
    if (!taken) this.#reserve(pool);
    return taken;
  }

  #reserve(pool: Pool<ClaimedJob>): void {
    this.#reserved = [...this.#reserved, pool];
  }

  /** A queue gives up its seat when only an event of its own can give it more to do, or when it has had its turn. */
  #reseat(queue: Queue, time: number): void {
    if (queue.claiming) return;
    const { queues } = this.consumerOf(queue.connection);
    const mayStart = queue.head?.state === State.Ready;
    const isActive =
      queue.vacancies > 0 && (mayStart || (queue.isOpen(time) && (queue.hasWork || queue.size > 0)));
    const makesWay =
      queue.rotation?.isCrowded &&
      (queue.size === 0 ? queue.served : queue.rotation !== queues.rotationOf(queue));
    if (isActive && !makesWay) return;
    if (this.#turns.leave(queue)) this.wake();
    if (isActive) this.attend(queue);
    else queues.forgetIfAtRest(queue);
  }

  useTurn(queue: Queue): void {
    queue.turn = ++this.#turnsUsed;
  }

  handed(job: ClaimedJob): void {
    this.starts++;
    this.useTurn(job.queue);
    job.queue.tenantTurns.used(job);
    this.consumerOf(job.connection).table.move(job, State.Handed);
  }

  started(job: ClaimedJob, at: number): void {
    this.consumerOf(job.connection).supervisor.started(job, at);
  }

  progressed(job: ClaimedJob, percent: number, detail: string): void {
    noteProgress(job, percent, detail, this.events);
  }

  logged(job: ClaimedJob, level: LogLevel, values: string): void {
    noteLog(job, level, values, this.events);
  }

  told(job: ClaimedJob, method: string, value: unknown): void {
    this.calls.call(job, method, [value]).catch((error) => this.events.report(error));
  }

  ended(job: ClaimedJob, startedAt: number, endedAt: number, result: Payload | Error): void {
    this.consumerOf(job.connection).supervisor.ended(job, startedAt, endedAt, result);
  }

  returned(job: ClaimedJob): void {
    this.consumerOf(job.connection).supervisor.returned(job);
  }

  stray(error: Error): void {
    this.events.report(error);
  }

  linkFor(job: ClaimedJob, attempt: number): Link {
    return new MainLink(job, this.calls, this, attempt);
  }

  /** The job behind a call from a thread. If two stores have its id, the first in the lane is meant. */
  #callerIn(lane: object, id: string): ClaimedJob | undefined {
    const found = [...this.#consumers.values()].flatMap(({ table }) => table.get(id) ?? []);
    return found.filter((job) => job.lane === lane).sort((a, b) => a.position - b.position)[0];
  }

  /** From now on no job waits for others to be added to its batch. */
  flushBatches(): void {
    for (const { batcher } of this.#consumers.values()) batcher.flush();
  }

  close(): void {
    this.#pump.close();
    this.#main.close();
    for (const consumer of this.#consumers.values()) consumer.close();
  }
}
