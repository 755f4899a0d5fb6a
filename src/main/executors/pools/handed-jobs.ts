import { now } from '../../../shared/clock.js';
import { holdsMovedBuffers, type Payload } from '../../../shared/codec/payload.js';
import { decodeError } from '../../../shared/failure.js';
import { type ItemNews, ItemReader } from '../../../shared/lane/item-pipe.js';
import { type JobNews, movedBy, toLabel } from '../../../shared/lane/protocol.js';
import { Flag, SLOTS, Status, Stop } from '../../../shared/lane/slots.js';
import { BATCH_TIME } from '../batching.js';
import type { ExecutorEvents, Task } from '../executor.js';
import type { Feed } from '../feed.js';
import type { Isolate } from './isolate.js';
import { SharedJobs } from './shared-jobs.js';

/**
 * The jobs in one lane's slots. They are written at the tail, and their outcomes are read at the head. A job that
 * shares the thread leaves its slot once it has begun, and its outcome comes as a message.
 */
export class HandedJobs<T extends Task> {
  /** The expected milliseconds of work that they are, or the part of the thread that they share. */
  load = 0;
  /** How many were handed over and not taken back, in all. */
  taken = 0;
  /** A reading of `now`: when one was last seen to leave. */
  movedAt = 0;
  readonly shared: SharedJobs<T>;
  /** By handler index, the names of the jobs whose code the lane has been told where to find. */
  readonly introduced: string[] = [];
  /** Results that came by port, by slot. A `Map` makes a new table in V8's old space each time that it is emptied. */
  readonly #cargo = new Array<Payload | undefined>(SLOTS);
  readonly #tasks = new Array<T | undefined>(SLOTS);
  readonly #items = new ItemReader((position, item) => this.#feedAt(position)?.put(item));
  #head = 0;
  #tail = 0;
  #knockedAt = 0;
  #loadSinceRing = 0;
  #ignoresOutcomes = false;

  constructor(
    private readonly isolate: Isolate,
    private readonly listener: ExecutorEvents<T>,
    private readonly ranLate: (task: T) => void,
  ) {
    this.shared = new SharedJobs(isolate.slots);
  }

  /** Slots in use. */
  get depth(): number {
    return this.#tail - this.#head;
  }

  get isEmpty(): boolean {
    return this.#tail === this.#head && this.shared.size === 0;
  }

  /** It was never handed a job. */
  get fresh(): boolean {
    return this.#tail === 0;
  }

  /** The job at the head, unless it was taken back. */
  get first(): T | undefined {
    return this.at(this.#head);
  }

  get firstStatus(): number {
    return this.isolate.slots.status(this.#head);
  }

  /** Those whose code may be running. */
  get begun(): T[] {
    const away = this.shared.all.filter(({ position }) => position < this.#head);
    return away.concat(this.first ?? []);
  }

  /** The job at a position, unless its outcome has been read. */
  at(position: number): T | undefined {
    return position >= this.#head ? this.#tasks[position % SLOTS] : this.shared.at(position);
  }

  /** The status of a job's slot, or `Free` if it has left. */
  statusOf(task: Task): number {
    if (this.at(task.position) !== task) return Status.Free;
    return task.position < this.#head ? Status.Away : this.isolate.slots.status(task.position);
  }

  /** Whether a job is here, and has not ended. */
  holds(task: Task): boolean {
    const status = this.statusOf(task);
    return status === Status.Away || (status !== Status.Free && status < Status.Returned);
  }

  add(task: T, flags: number): void {
    const { job, data, handler, cost, feed } = task;
    const { slots } = this.isolate;
    const position = this.#tail++;
    if (handler.source && !this.introduced[handler.index]) {
      this.introduced[handler.index] = handler.source.name;
      this.isolate.post({ type: 'handler', source: handler.source });
    }
    // The lane rings halfway through what it holds, so that it is refilled before it runs dry.
    this.#loadSinceRing += Math.max(cost, BATCH_TIME / SLOTS);
    const ring = this.#loadSinceRing >= BATCH_TIME / 2;
    if (ring) this.#loadSinceRing = 0;

    slots.describe(
      position,
      handler.index,
      job.attempts + 1,
      flags | (ring ? Flag.RingOnEnd : 0) | (feed ? Flag.Streams : 0),
      job.serial ?? 0,
    );
    const label = toLabel(job.queue, job.serial ? '' : job.id, task.policy);
    if (!slots.write(position, label, data)) {
      this.isolate.post({ type: 'cargo', position, label, payload: data }, movedBy(data));
    }
    slots.setStatus(position, Status.Queued);
    this.#tasks[position % SLOTS] = task;
    this.load += cost;
    this.taken++;
    task.position = position;
    if (flags & Flag.Shares) this.shared.add(task);
    if (feed) this.#grantTo(feed, position);
  }

  #grantTo(feed: Feed, position: number): void {
    feed.producer = { grant: (grant) => this.isolate.post({ type: 'grant', position, grant }) };
  }

  /** Wakes the lane for the jobs added since the last call. */
  knock(time: number): void {
    if (this.#knockedAt === this.#tail) return;
    if (this.#knockedAt <= this.#head) this.movedAt = time;
    this.#knockedAt = this.#tail;
    this.isolate.slots.knocks.ring();
  }

  /** Reports the jobs that have ended, and the start of the one that is running. Returns whether room was made. */
  collect(): boolean {
    const { slots } = this.isolate;
    const from = this.#head;
    if (this.#ignoresOutcomes) return false;
    while (this.#head < this.#tail) {
      const position = this.#head;
      const status = slots.status(position);
      if (status < Status.Returned) {
        const task = this.first;
        if (status === Status.Running && task) this.listener.started(task, slots.startedAt(position));
        break;
      }
      this.isolate.catchUp();
      // A listener of those messages may itself have called `collect`.
      if (position === this.#head) this.#retire(position, status);
    }
    if (this.#head === from) return false;
    this.#moved();
    return true;
  }

  /** Returns whether a job has left. News from a callback that a finished job left behind is about no job. */
  receive(news: JobNews | ItemNews): boolean {
    if (news.type === 'item' || news.type === 'items' || news.type === 'itemPipe') {
      this.#items.receive(news);
      return false;
    }
    const { position } = news;
    if (news.type === 'cargo') this.#cargo[position % SLOTS] = news.payload;
    else if (news.type === 'held') this.#held(news.position, news.from, news.to);
    const task = this.at(position);
    if (!task || (news.type === 'ended' && this.#ignoresOutcomes)) return false;
    if (task.feed) this.#items.catchUp();
    if (news.type === 'revoked') {
      this.#revoke(task);
      this.listener.returned(task);
    } else if (news.type === 'ended') {
      this.#release(task);
      this.#moved();
      this.listener.ended(task, news.startedAt, news.finishedAt, outcomeOf(news.status, news.payload));
    } else if (news.type === 'blocked') {
      this.#noteStart(task);
      this.#feedAt(position)?.block(task.startedAt, news.ran);
    } else if (news.type === 'tell') this.listener.told(task, news.method, news.value);
    else if (news.type === 'log' || news.type === 'progress') {
      this.#noteStart(task);
      if (news.type === 'log') this.listener.logged(task, news.level, news.values);
      else this.listener.progressed(task, news.percent, news.detail);
    }
    return news.type === 'revoked' || news.type === 'ended';
  }

  /** A job that was told to stop has none, since its next attempt may have taken it over. */
  #feedAt(position: number): Feed | undefined {
    const task = this.at(position);
    return task?.isOver ? undefined : task?.feed;
  }

  #held(position: number, from: number, to: number): void {
    for (const task of this.shared.all) if (this.statusOf(task) >= Status.Running) this.#noteStart(task);
    this.shared.held(position, from, to);
  }

  #noteStart(task: T): void {
    if (task.position >= this.#head) this.listener.started(task, this.isolate.slots.startedAt(task.position));
  }

  /** Tells a job to stop, and recalls those that have not started. */
  stop(task: Task, reason: number): void {
    const { position } = task;
    if (position >= this.#head) this.isolate.slots.setStop(position, reason);
    this.isolate.post({ type: 'stop', position, reason });
    this.recall();
  }

  recallPreparing(task: Task): void {
    const { position } = task;
    const status = this.statusOf(task);
    if ((status !== Status.Queued && status !== Status.Preparing) || holdsMovedBuffers(task.data)) return;
    this.isolate.slots.setStop(position, Stop.Recalled);
    this.isolate.post({ type: 'stop', position, reason: Stop.Recalled });
  }

  /** Takes back the unstarted jobs that `which` picks, leaving the first `keep`. Some come only `forGood`. */
  takeBack(which: (task: T) => boolean, forGood = false, keep = 0): T[] {
    const taken: T[] = [];
    // From the back, so that the lane cannot start a job that stands behind one that is taken.
    for (let position = this.#tail - 1; position >= this.#head + keep; position--) {
      const task = this.at(position);
      if (!task || !which(task) || (!forGood && this.#mustStay(task))) continue;
      if (this.isolate.slots.leaveQueue(position, Status.Revoked) !== Status.Queued) continue;
      this.#revoke(task);
      taken.push(task);
    }
    return taken.reverse();
  }

  /** Its data has gone to the lane, or it would come back too late to keep its turn under its limit. */
  #mustStay({ data, limited }: T): boolean {
    return holdsMovedBuffers(data) || (limited && !this.isolate.revokesAtOnce);
  }

  /** Returns the unstarted jobs to the scheduler, leaving the first `keep`. */
  recall(keep = 0): void {
    for (const task of this.takeBack(() => true, false, keep)) this.listener.returned(task);
  }

  /** From now on every job stays until it is stranded, whatever it returns or throws. */
  ignoreOutcomes(): void {
    this.#ignoresOutcomes = true;
  }

  /** For a lane that has ended: recalls what it can but the first `keep`, and takes out what `which` picks of the rest. */
  strand(which: (task: T) => boolean, keep: number): T[] {
    this.#items.catchUp();
    this.collect();
    this.recall(keep);
    const inSlots = Array.from({ length: this.depth }, (_, index) => this.at(this.#head + index));
    const stranded = [...new Set([...this.begun, ...inSlots])].filter(
      (task): task is T => !!task && which(task),
    );
    for (const task of stranded) this.#release(task);
    return stranded;
  }

  #retire(position: number, status: number): void {
    const { slots } = this.isolate;
    const task = this.#tasks[position % SLOTS];
    const startedAt = slots.startedAt(position);
    const finishedAt = slots.finishedAt(position);
    if (task && status !== Status.Away) this.#release(task);
    this.#tasks[position % SLOTS] = undefined;
    this.#head++;
    if (status === Status.Away) {
      if (task) this.listener.started(task, startedAt);
    } else if (status === Status.Skipped) {
      // The news that it was taken back has yet to come.
      if (task) this.#skipped(task);
    } else if (task) {
      const payload = slots.read(position)?.payload ?? this.#takeCargo(position);
      if (finishedAt - startedAt > task.policy.timeout) this.ranLate(task);
      if (status === Status.Threw && payload === '') this.#skipped(task);
      else this.listener.ended(task, startedAt, finishedAt, outcomeOf(status, payload));
    }
    slots.setStatus(position, Status.Free);
  }

  #takeCargo(position: number): Payload {
    const payload = this.#cargo[position % SLOTS] ?? '';
    this.#cargo[position % SLOTS] = undefined;
    return payload;
  }

  #skipped(task: T): void {
    this.taken--;
    task.lane = undefined;
    this.listener.returned(task);
  }

  #revoke(task: T): void {
    this.#release(task);
    this.taken--;
    task.lane = undefined;
  }

  #release(task: T): void {
    if (task.position >= this.#head) this.#tasks[task.position % SLOTS] = undefined;
    if (this.shared.size > 0) this.shared.delete(task);
    this.load -= task.cost;
  }

  #moved(): void {
    this.movedAt = now();
    if (this.isEmpty) this.load = this.#loadSinceRing = 0;
  }
}

const outcomeOf = (status: number, payload: Payload): Payload | Error =>
  status === Status.Threw ? decodeError(String(payload)) : payload;
