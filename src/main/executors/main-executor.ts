import { isolated } from '../../shared/async-context.js';
import { now } from '../../shared/clock.js';
import { detach } from '../../shared/codec/encode.js';
import type { Payload } from '../../shared/codec/payload.js';
import { WorkerCrashedError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import { Countdown } from '../runtime/countdown.js';
import { budgetOf, follow, stopListening, unfollow } from './children/main-thread.js';
import {
  type Executor,
  type ExecutorEvents,
  LONGEST_PREPARATION,
  type MillCalls,
  type Task,
} from './executor.js';
import { MainLink } from './main-link.js';
import { MainOutlet } from './main-outlet.js';

/** How many jobs run at once on the main thread, over all queues that set no `concurrency` of their own. */
export const SHARED_PLACES = 100;

/** Of those, the large jobs from a store have about this much data between them. */
const [LARGE, SHARED_BYTES] = [256 * 1024, 64 * 2 ** 20];

/**
 * Runs jobs on the main thread. A job that was told to stop cannot be ended, and may never return, so it gives up
 * its shared place at once.
 */
export class MainExecutor<T extends Task> implements Executor<T> {
  #shared = 0;
  #bytes = 0;
  /** By handler, how many jobs wait for its `setup`. They take places from its own jobs alone. */
  readonly #awaitingSetup = new Map<unknown, number>();
  readonly #freePlace = (bytes: number) => {
    this.#shared--;
    this.#bytes -= bytes;
  };

  constructor(
    private readonly listener: ExecutorEvents<T>,
    private readonly calls: MillCalls<T>,
  ) {}

  /** Free places for the queues that set no `concurrency`. */
  room(handler: unknown, size: number): number {
    const places = SHARED_PLACES - this.#shared - (this.#awaitingSetup.get(handler) ?? 0);
    return size < LARGE
      ? places
      : Math.min(places, Math.max(Math.ceil((SHARED_BYTES - this.#bytes) / size), 0));
  }

  /** A job begins within the offer, so there is never one to take back, or news to collect. */
  takeBack(): T[] {
    return [];
  }

  collect(): void {}

  close(): void {
    stopListening();
  }

  offer(task: T): boolean {
    const size = task.durable ? task.size : 0;
    if (!task.bounded && this.room(task.handler, size) <= 0) return false;
    const { runner } = task.handler;
    const link = new MainLink(task, this.calls, this.listener);
    task.lane = link;
    if (task.feed) link.outlet = new MainOutlet(link, task, task.feed);
    if (!task.bounded) {
      if (runner.ready) this.#takePlace(link, size);
      else this.#awaitSetup(task, link, size);
    }
    this.listener.handed(task);
    if (runner.isReadyFor(link)) this.#start(task, link);
    else this.#prepare(task, link, size);
    return true;
  }

  #takePlace(link: MainLink<T>, size: number): void {
    this.#shared++;
    this.#bytes += size;
    link.takePlace(size, this.#freePlace);
  }

  #awaitSetup({ handler }: T, link: MainLink<T>, size: number): void {
    const count = (change: number) => {
      this.#awaitingSetup.set(handler, (this.#awaitingSetup.get(handler) ?? 0) + change);
      this.#bytes += change * size;
    };
    count(1);
    link.takePlace(size, () => count(-1));
  }

  #prepare(task: T, link: MainLink<T>, size: number): void {
    const { runner } = task.handler;
    const needsPlace = !task.bounded && !runner.ready;
    const countdown = new Countdown(() => {
      const error = new WorkerCrashedError(
        `Job "${link.name}" did not start: its setup took over 10 minutes.`,
      );
      this.#end(task, link, error);
    });
    if (!runner.ready) countdown.start(LONGEST_PREPARATION);
    isolated(() => runner.prepareFor(link)).then(
      () => {
        countdown.clear();
        if (!link.ended) this.#prepared(task, link, needsPlace ? size : undefined);
      },
      (error) => {
        countdown.clear();
        this.#end(task, link, toError(error));
      },
    );
  }

  /** With a `size`, it has yet to get a shared place, and goes back if there is none. */
  #prepared(task: T, link: MainLink<T>, size: number | undefined): void {
    if (!link.isRunning()) return void this.#end(task, link, toError(link.stopReason()));
    if (size !== undefined) {
      link.leavePlace();
      if (this.#shared < SHARED_PLACES) this.#takePlace(link, size);
      else link.recall();
    }
    if (!link.isRecalled) return void this.#start(task, link);
    link.leavePlace();
    task.lane = undefined;
    this.listener.returned(task);
  }

  #start(task: T, link: MainLink<T>): void {
    try {
      const data = task.handler.runner.unpack(task.data, link, false);
      const time = now();
      this.listener.started(task, time);
      const run = () => task.handler.runner.run(data, link, task.policy.validated === true);
      const followed = budgetOf(task.handler).spend(time);
      const result = isolated(() => this.calls.within(task, followed ? () => follow(link, run) : run));
      if (result instanceof Promise) {
        link.pending = { result, forget: () => this.#end(task, link, '') };
        result.then(
          (late) => this.#succeed(task, link, late),
          (error) => this.#end(task, link, toError(error)),
        );
      } else this.#succeed(task, link, result);
    } catch (error) {
      this.#end(task, link, toError(error));
    }
  }

  #succeed(task: T, link: MainLink<T>, result: unknown): void {
    let outcome: Payload | Error;
    try {
      outcome = detach(task.handler.runner.pack(result, link, task.durable));
    } catch (error) {
      outcome = toError(error);
    }
    this.#end(task, link, outcome);
  }

  #end(task: T, link: MainLink<T>, outcome: Payload | Error): void {
    if (link.ended) return;
    link.ended = true;
    link.reports?.flush();
    unfollow(link, link.stopReason() !== undefined);
    link.leavePlace();
    const time = now();
    this.listener.ended(task, task.startedAt || time, time, outcome);
  }
}
