import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';
import { receiveMessageOnPort } from 'node:worker_threads';
import type * as Comlink from 'comlink';
import { isolated } from '../shared/async-context.js';
import { nextTurn, now } from '../shared/clock.js';
import type { Movable, Payload } from '../shared/codec/payload.js';
import { closePorts } from '../shared/codec/ports.js';
import { encodeError, toError } from '../shared/failure.js';
import type { Runner } from '../shared/job/runner.js';
import type { Content } from '../shared/lane/pipe.js';
import {
  buffersOf,
  type Cargo,
  type FlatCargo,
  type FromLane,
  type JobCallEndpoint,
  type Opening,
  type ToLane,
  unflatten,
} from '../shared/lane/protocol.js';
import { Flag, SLOTS, type Slots, Status } from '../shared/lane/slots.js';
import { withAddonAdvice } from './addons.js';
import { Handlers } from './handlers.js';
import { LaneOutlet } from './lane-outlet.js';
import { LanePlugins } from './lane-plugins.js';
import { ShareClock } from './share-clock.js';
import { StrayClock } from './stray-clock.js';
import { ThreadLink } from './thread-link.js';

/** How often, in milliseconds, a lane of synchronous jobs lets its timers and messages have a turn. */
const BREATH = 10;

/** How long an idle lane blocks before it sleeps in its event loop, from which waking is slower. */
const DOZE = 2;

/** The working side of a lane. It begins the jobs in its slots in order, each when the last has ended or shares. */
export class Lane {
  /** What the running code descends from: the run of a job, which may have ended long ago, or its preparation. */
  readonly origin = new AsyncLocalStorage<ThreadLink | { preparing: ThreadLink }>();
  /** The job that has the lane to itself. */
  running: ThreadLink | undefined;
  hasSpawned = false;
  readonly handlers = new Handlers(new LanePlugins(() => (this.current as ThreadLink).call('trace')));
  /** The jobs that share it, by position. */
  readonly #sharing = new Map<number, ThreadLink>();
  readonly #strayClock = new StrayClock(this);
  readonly #shareClock = new ShareClock(this);
  /** Data that came by port, by slot. */
  readonly #cargo = new Array<Cargo | undefined>(SLOTS);
  #endpoint: JobCallEndpoint | undefined;
  /** Set from when a job has asked to retire the lane until the main thread has answered. */
  #paused = false;
  #finishedAt = 0;
  #hasNews = false;

  constructor(
    readonly opening: Opening,
    readonly slots: Slots,
    readonly post: (message: FromLane, moved?: Movable[]) => void,
  ) {
    opening.port.on('message', (message: ToLane | FlatCargo) => this.#receive(message));
  }

  /** The job that the running code descends from. */
  get current(): ThreadLink | undefined {
    const origin = this.origin.getStore();
    return origin && 'preparing' in origin ? origin.preparing : origin;
  }

  /** Most jobs never call the mill, so Comlink is loaded on first use. */
  get endpoint(): JobCallEndpoint {
    if (this.#endpoint) return this.#endpoint;
    const { wrap }: typeof Comlink = createRequire(import.meta.url)('comlink');
    // Node's MessagePort is an EventTarget, though its types do not say so in Comlink's terms.
    this.#endpoint = wrap<JobCallEndpoint>(this.opening.calls as unknown as Comlink.Endpoint);
    return this.#endpoint;
  }

  async work(): Promise<never> {
    const { slots } = this;
    let breathedAt = now();
    for (let position = 0; ; ) {
      const knocks = slots.knocks.count;
      const status = this.#paused ? Status.Free : slots.leaveQueue(position, Status.Preparing);
      if (status === Status.Queued) {
        const unfinished = this.#begin(position++);
        if (unfinished) {
          this.#strayClock.adjust();
          await unfinished;
          this.#strayClock.adjust();
        }
      } else if (status === Status.Revoked) {
        this.#skip(position++);
      } else {
        if (this.#hasNews) this.#ring();
        if (this.#finishedAt - breathedAt <= BREATH && slots.knocks.block(knocks, DOZE)) continue;
        await slots.knocks.after(knocks);
        breathedAt = now();
      }
      if (this.#finishedAt - breathedAt > BREATH && slots.status(position) === Status.Queued) {
        await nextTurn();
        breathedAt = now();
      }
    }
  }

  retire(): void {
    if (this.#paused) return;
    this.#paused = true;
    this.post({ type: 'retire' });
  }

  /** Returns a promise only if the next job has to wait. */
  #begin(position: number): Promise<void> | undefined {
    const index = this.slots.handler(position);
    const { label, payload: data } = this.#take(position);
    if (!this.handlers.knows(index)) this.readPort();
    const link = new ThreadLink(this, position, index, this.handlers.nameOf(index), label);
    if (link.flags & Flag.Streams) link.outlet = new LaneOutlet(this, link);
    const shares = (link.flags & Flag.Shares) !== 0;
    if (shares) this.#sharing.set(position, link);
    else this.running = link;
    this.#shareClock.isOn = shares;
    const runner = this.handlers.readyFor(index, link);
    return runner ? this.#run(runner, link, data) : this.#prepareAndRun(link, data);
  }

  #prepareAndRun(link: ThreadLink, data: Payload): Promise<void> {
    return this.origin
      .run({ preparing: link }, () => this.handlers.prepareFor(link.handler, link))
      .then(
        (runner) => {
          if (!link.isRunning()) return this.#fail(link, link.stopReason());
          return link.isRecalled
            ? this.#finish(link, Status.Threw, now(), '')
            : this.#run(runner, link, data);
        },
        (error) => this.#fail(link, error),
      );
  }

  #run(runner: Runner, link: ThreadLink, payload: Payload): Promise<void> | undefined {
    const { position, flags } = link;
    try {
      const data = runner.unpack(payload, link, true);
      link.startedAt = now();
      this.slots.start(position, link.startedAt);
      if (flags & Flag.RingOnStart) this.#ring();
      const result = isolated(() => {
        // The context ends with this call, so `run` would restore it for nothing.
        this.origin.enterWith(link);
        if (flags & Flag.Shares) this.#shareClock.passTo(link);
        return runner.run(data, link, (flags & Flag.Validated) !== 0);
      });
      if (!(result instanceof Promise)) return void this.#succeed(runner, link, result);
      const ended = result.then(
        (late) => this.#succeed(runner, link, late),
        (error) => this.#fail(link, error),
      );
      if (!(flags & Flag.Shares)) return ended;
      link.isAway = true;
      this.#leaveSlot(link, Status.Away, now());
    } catch (error) {
      this.#fail(link, error);
    }
    return undefined;
  }

  #succeed(runner: Runner, link: ThreadLink, result: unknown): void {
    try {
      const at = now();
      const payload = runner.pack(result, link, (link.flags & Flag.Durable) !== 0);
      this.#finish(link, Status.Returned, at, payload);
    } catch (error) {
      this.#fail(link, error);
    }
  }

  #fail(link: ThreadLink, thrown: unknown): void {
    this.#finish(link, Status.Threw, now(), encodeError(withAddonAdvice(toError(thrown))));
  }

  #finish(link: ThreadLink, status: number, at: number, payload: Payload): void {
    const { position, startedAt } = link;
    // Whatever a stopped job left running must go on seeing that it was stopped.
    link.isRunning();
    this.#strayClock.stop();
    link.isOver = true;
    link.outlet?.flush();
    link.reports?.flush();
    if (link === this.running) this.running = undefined;
    else this.#sharing.delete(position);
    if (link.isAway) {
      this.post({ type: 'ended', position, status, payload, startedAt, finishedAt: at }, buffersOf(payload));
      return;
    }
    if (!this.slots.write(position, '', payload)) {
      this.post({ type: 'cargo', position, label: '', payload }, buffersOf(payload));
    }
    this.#leaveSlot(link, status, at);
  }

  #leaveSlot({ position, flags, startedAt }: ThreadLink, status: number, at: number): void {
    this.#finishedAt = at;
    this.slots.finish(position, status, startedAt || at, at);
    this.#hasNews = true;
    if (flags & Flag.RingOnEnd) this.#ring();
  }

  #skip(position: number): void {
    closePorts(this.#take(position).payload);
    this.slots.skip(position);
    this.#hasNews = true;
  }

  #ring(): void {
    this.#hasNews = false;
    this.slots.rings.ring();
  }

  #take(position: number): Content {
    return this.slots.read(position) ?? this.#takeCargo(position);
  }

  #takeCargo(position: number): Content {
    const slot = position % SLOTS;
    while (!this.#cargo[slot] && this.#readMessage());
    const cargo = this.#cargo[slot] as Cargo;
    this.#cargo[slot] = undefined;
    return cargo;
  }

  readPort(): void {
    while (this.#readMessage());
  }

  #readMessage(): boolean {
    const next = receiveMessageOnPort(this.opening.port);
    if (next) this.#receive(next.message);
    return next !== undefined;
  }

  #receive(received: ToLane | FlatCargo): void {
    const message = unflatten(received);
    if (message.type === 'cargo') this.#cargo[message.position % SLOTS] = message;
    else if (message.type === 'handler') this.handlers.add(message.source);
    else if (message.type === 'stop') this.#stop(message.position, message.reason);
    else if (message.type === 'grant') this.#linkAt(message.position)?.outlet?.grant(message.grant);
    else if (message.type === 'close') void this.#close();
    else {
      this.#paused = false;
      this.slots.knocks.ring();
    }
  }

  #linkAt(position: number): ThreadLink | undefined {
    return this.running?.position === position ? this.running : this.#sharing.get(position);
  }

  #stop(position: number, reason: number): void {
    const link = this.#linkAt(position);
    link?.stop(reason);
    // This calls the listeners of the job's signal, which are that job's code whichever job is reading the port.
    if (link) this.origin.run(link, () => link.isRunning());
  }

  async #close(): Promise<void> {
    for (const error of await this.handlers.teardown())
      this.post({ type: 'stray', error: encodeError(error) });
    this.post({ type: 'closed' });
  }
}
