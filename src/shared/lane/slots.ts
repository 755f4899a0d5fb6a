import type { Payload } from '../codec/payload.js';
import { Bell } from './bell.js';
import { type Content, Pipe } from './pipe.js';

/**
 * The memory that the main thread shares with one lane: a few counters, then a ring of slots. Each job
 * handed to the lane has the slot at its position. Its data and its result pass through a `Pipe` each, or by port.
 *
 *     counters  │ knocks │ dismissals │ ··· │                                  a cache line for each side
 *               │ rings │ unread │ stray's handler │ · │ stray since │ held by │ held since │ ··· │
 *     slot      │ status │ handler │ attempt │ flags │ route │ stop │ · │ · │      int32
 *               │ serial │ started at │ finished at │ time lost │                float64
 *
 *     Free ─► Queued ─► Preparing ─► Running ─► Returned, Threw, Away ─► Free
 *                └────► Revoked ───► Skipped ──────────────────────────► Free
 *
 * Both sides leave `Queued` by compare-and-swap, so a job is either started or taken back, never both.
 * Every other field is written before the status that makes it visible.
 */

export const Status = {
  Free: 0,
  Queued: 1,
  Revoked: 2,
  Preparing: 3,
  Running: 4,
  Returned: 5,
  Threw: 6,
  Skipped: 7,
  /** It shares the thread, and goes on without its slot. */
  Away: 8,
} as const;

export const Flag = {
  RingOnStart: 1,
  RingOnEnd: 2,
  /** The result goes to a store, so it must be text. */
  Durable: 4,
  /** The data has passed the job's schema. */
  Validated: 8,
  /** The next job begins while this one waits. */
  Shares: 16,
  /** Its caller reads its items. */
  Streams: 32,
  /** An earlier run may have stored steps. */
  Resumes: 64,
  /** Its start counts against a limit. */
  Limited: 128,
} as const;

/** `Recalled` stops only a job that is still being prepared, which then leaves as `Threw` with no error. */
export const Stop = { None: 0, Timeout: 1, Cancelled: 2, Closed: 3, Lapsed: 4, Recalled: 5 } as const;

export const SLOTS = 1024;

const COUNTERS = 128;
const SLOT = 64;

const [KNOCKS, DISMISSALS, RINGS, UNREAD, STRAY_HANDLER] = [0, 1, 16, 17, 18];
const [STRAY_SINCE, HELD_BY, HELD_SINCE] = [10, 11, 12];
const [STATUS, HANDLER, ATTEMPT, FLAGS, ROUTE, STOP] = [0, 1, 2, 3, 4, 5];
const [SERIAL, STARTED_AT, FINISHED_AT, TIME_LOST] = [4, 5, 6, 7];

const [EMPTY, BY_PIPE, BY_PORT] = [0, 1, 2];

const NO_CONTENT: Content = { label: '', payload: '' };

/** A thread that is this many messages ahead of the main thread waits, so that logs cannot fill memory. */
const MAX_UNREAD = 1000;

const byteAt = (position: number): number => COUNTERS + (position % SLOTS) * SLOT;

/** The slots, the pipe for data and the pipe for results. */
export type LaneMemory = [SharedArrayBuffer, SharedArrayBuffer, SharedArrayBuffer];

export class Slots {
  /** The main thread knocks when it has queued jobs. */
  readonly knocks: Bell;
  /** The main thread rings when an exiting thread may go. */
  readonly dismissals: Bell;
  /** The lane rings when it has news. */
  readonly rings: Bell;
  readonly #ints: Int32Array<SharedArrayBuffer>;
  readonly #floats: Float64Array;
  readonly memory: LaneMemory;
  readonly #outgoing: Pipe;
  readonly #incoming: Pipe;

  /** The main thread makes the memory, and the lane is given it. */
  constructor(given?: LaneMemory) {
    const memory = given?.[0] ?? new SharedArrayBuffer(COUNTERS + SLOTS * SLOT);
    const [data, results] = [new Pipe(given?.[1]), new Pipe(given?.[2])];
    this.memory = [memory, data.memory, results.memory];
    this.#outgoing = given ? results : data;
    this.#incoming = given ? data : results;
    this.#ints = new Int32Array(memory);
    this.#floats = new Float64Array(memory);
    this.knocks = new Bell(this.#ints, KNOCKS);
    this.dismissals = new Bell(this.#ints, DISMISSALS);
    this.rings = new Bell(this.#ints, RINGS);
  }

  status(position: number): number {
    return Atomics.load(this.#ints, byteAt(position) / 4 + STATUS);
  }

  setStatus(position: number, status: number): void {
    Atomics.store(this.#ints, byteAt(position) / 4 + STATUS, status);
  }

  /** Moves a queued job to `status`, and returns the status that it had. */
  leaveQueue(position: number, status: number): number {
    return Atomics.compareExchange(this.#ints, byteAt(position) / 4 + STATUS, Status.Queued, status);
  }

  describe(position: number, handler: number, attempt: number, flags: number, serial: number): void {
    const at = byteAt(position) / 4;
    this.#ints[at + HANDLER] = handler;
    this.#ints[at + ATTEMPT] = attempt;
    this.#ints[at + FLAGS] = flags;
    this.#ints[at + STOP] = Stop.None;
    this.#floats[at / 2 + SERIAL] = serial;
  }

  handler = (position: number): number => this.#int(position, HANDLER);
  attempt = (position: number): number => this.#int(position, ATTEMPT);
  flags = (position: number): number => this.#int(position, FLAGS);
  serial = (position: number): number => this.#float(position, SERIAL);
  startedAt = (position: number): number => this.#float(position, STARTED_AT);
  finishedAt = (position: number): number => this.#float(position, FINISHED_AT);
  /** The milliseconds that strays which have ended took from a job that has started. */
  timeLost = (position: number): number => this.#float(position, TIME_LOST);

  start(position: number, at: number): void {
    this.#floats[byteAt(position) / 8 + STARTED_AT] = at;
    this.#floats[byteAt(position) / 8 + TIME_LOST] = 0;
    this.setStatus(position, Status.Running);
  }

  finish(position: number, status: number, startedAt: number, finishedAt: number): void {
    this.#floats[byteAt(position) / 8 + STARTED_AT] = startedAt;
    this.#floats[byteAt(position) / 8 + FINISHED_AT] = finishedAt;
    this.setStatus(position, status);
  }

  skip(position: number): void {
    this.setStatus(position, Status.Skipped);
  }

  /** Among jobs that share the thread: the position of the one whose code is running. It may have finished. */
  get heldBy(): number {
    return this.#floats[HELD_BY] ?? 0;
  }

  /** Since when, or 0 if no job's code is running. */
  get heldSince(): number {
    return this.#floats[HELD_SINCE] ?? 0;
  }

  hold(position: number, handler: number, since: number): void {
    this.#floats[HELD_SINCE] = since;
    this.#floats[HELD_BY] = position;
    this.#ints[STRAY_HANDLER] = handler;
  }

  /** When the stray that is running began, or 0. A stray is a callback that a finished job left behind. */
  get straySince(): number {
    return this.#floats[STRAY_SINCE] ?? 0;
  }

  /** The handler index of the job that left the latest stray. */
  get strayHandler(): number {
    return Atomics.load(this.#ints, STRAY_HANDLER);
  }

  strayBegan(handler: number, at: number): void {
    Atomics.store(this.#ints, STRAY_HANDLER, handler);
    this.#floats[STRAY_SINCE] = at;
  }

  strayEnded(running: number | undefined, at: number): void {
    if (running !== undefined)
      this.#floats[byteAt(running) / 8 + TIME_LOST] = this.timeLost(running) + at - this.straySince;
    this.#floats[STRAY_SINCE] = 0;
  }

  stop(position: number): number {
    return Atomics.load(this.#ints, byteAt(position) / 4 + STOP);
  }

  setStop(position: number, reason: number): void {
    Atomics.store(this.#ints, byteAt(position) / 4 + STOP, reason);
  }

  /** Passes a slot's label and payload to the other side. Returns false if they must go by port. */
  write(position: number, label: string, payload: Payload): boolean {
    const isEmpty = label === '' && payload === '';
    const route = isEmpty ? EMPTY : this.#outgoing.write(label, payload) ? BY_PIPE : BY_PORT;
    this.#ints[byteAt(position) / 4 + ROUTE] = route;
    return route !== BY_PORT;
  }

  /** Takes what the other side wrote, unless that went by port. It must be called once for each slot, in order. */
  read(position: number): Content | undefined {
    const route = this.#int(position, ROUTE);
    return route === BY_PIPE ? this.#incoming.read() : route === EMPTY ? NO_CONTENT : undefined;
  }

  /** Called by the lane after each message. It blocks while the main thread is far behind. */
  didPost(): void {
    const unread = Atomics.add(this.#ints, UNREAD, 1) + 1;
    if (unread >= MAX_UNREAD) Atomics.wait(this.#ints, UNREAD, unread);
  }

  didRead(): void {
    if (Atomics.sub(this.#ints, UNREAD, 1) >= MAX_UNREAD) Atomics.notify(this.#ints, UNREAD);
  }

  get unread(): number {
    return Atomics.load(this.#ints, UNREAD);
  }

  #int(position: number, field: number): number {
    return this.#ints[byteAt(position) / 4 + field] ?? 0;
  }

  #float(position: number, field: number): number {
    return this.#floats[byteAt(position) / 8 + field] ?? 0;
  }
}
