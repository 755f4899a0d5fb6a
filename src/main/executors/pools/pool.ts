import { Alarm, now } from '../../../shared/clock.js';
import { holdsMovedBuffers } from '../../../shared/codec/payload.js';
import { Flag } from '../../../shared/lane/slots.js';
import { type Handler, UNKNOWN_RUN_TIME } from '../../registry/registry.js';
import { BATCH_TIME, costOf, weightFor } from '../batching.js';
import type { Executor, ExecutorEvents, Task } from '../executor.js';
import { isSheltered } from './blame.js';
import type { Isolates } from './isolate.js';
import { LaneSet, type PoolTarget } from './lane-set.js';
import type { PoolSettings } from './options.js';
import type { PoolLane } from './pool-lane.js';

const NONE = [] as const;

const flagsOf = ({ durable, policy, resumes, limited }: Task, urgent: boolean): number =>
  (urgent ? Flag.RingOnStart : 0) |
  (durable ? Flag.Durable : 0) |
  (policy.validated ? Flag.Validated : 0) |
  (resumes ? Flag.Resumes : 0) |
  (limited ? Flag.Limited : 0);

/** Threads, or processes, each with its lane. It says which lane gets a job. */
export class Pool<T extends Task> implements Executor<T> {
  readonly lanes: LaneSet<T>;
  /** Some of its jobs need a lane to themselves. */
  #hasSoleJobs = false;
  readonly #watch = new Alarm(() => this.#inspect());

  /** `load` is called when the first lane is needed. */
  constructor(
    readonly target: PoolTarget,
    readonly settings: PoolSettings,
    load: () => Promise<Isolates>,
    private readonly listener: ExecutorEvents<T>,
  ) {
    this.lanes = new LaneSet(target, settings, load, listener);
  }

  /** The most jobs of one kind that it can run at once. */
  capacityFor(handler: Handler): number {
    return this.settings.threads.max * this.#perLane(handler);
  }

  /** Notes a job that it is to run. */
  expect(handler: Handler): void {
    this.#hasSoleJobs ||= this.#perLane(handler) === 1;
  }

  /** A process does not tell whose code crashed it, so it has one job at a time. */
  #perLane(handler: Handler | undefined): number {
    return this.target.runIn === 'thread' ? (handler?.definition.perThread ?? 1) : 1;
  }

  room(handler: Handler | undefined, size: number): number {
    const perLane = this.#perLane(handler);
    const cost = costOf(handler?.runTime ?? UNKNOWN_RUN_TIME, size);
    let room = this.lanes.growth * perLane;
    for (const lane of this.lanes.all) room += lane.room(cost, perLane);
    return room;
  }

  /** Some job would fit, if it were short enough or shared its thread. */
  get hasAnyRoom(): boolean {
    return this.lanes.all.some((lane) => lane.hasAnyRoom);
  }

  offer(task: T, urgent: boolean): boolean {
    // Jobs that are on their way back from a process must not be overtaken.
    if (this.target.runIn === 'process' && this.lanes.all.some((lane) => lane.isRevoking)) return false;
    const { resident } = task.policy;
    // Such a job cannot be taken back, or cannot begin again, so it goes only to an empty lane.
    const goesAlone =
      resident || holdsMovedBuffers(task.data) || (task.limited && this.target.runIn === 'process');
    const perLane = goesAlone ? 1 : this.#perLane(task.handler);
    task.cost = perLane > 1 ? 1 / perLane : costOf(task.handler.runTime, weightFor(task.handler, task.data));
    const lane = this.#laneFor(task, perLane, goesAlone);
    if (!lane) {
      this.lanes.grow(Math.ceil(task.waiting / perLane));
      return false;
    }
    this.listener.handed(task);
    lane.hand(task, flagsOf(task, urgent) | (perLane > 1 ? Flag.Shares : 0));
    if (resident) this.lanes.keepOneFree();
    return true;
  }

  /** The one with the least work. Where other jobs need other threads, those that share fill one before the next. */
  #laneFor(task: T, perLane: number, goesAlone: boolean): PoolLane<T> | undefined {
    const allowed = perLane > 1 ? this.lanes.all.filter((lane) => lane.admits(task)) : this.lanes.all;
    const packs = perLane > 1 && (this.#hasSoleJobs || isSheltered(task));
    const begun = packs ? allowed.filter((lane) => lane.hasShareLeft(perLane)) : NONE;
    const lanes = begun.length > 0 ? begun : allowed;
    const needsFresh = task.restarts > 0 && lanes.some((lane) => lane.isFresh);
    let best: PoolLane<T> | undefined;
    for (const lane of lanes) {
      if ((best && best.jobs.load <= lane.jobs.load) || (goesAlone && !lane.jobs.isEmpty)) continue;
      if (lane.room(task.cost, perLane) > 0 && (!needsFresh || lane.isFresh)) best = lane;
    }
    return best;
  }

  /** Wakes the lanes for what they were offered. */
  knock(time: number): void {
    for (const { jobs } of this.lanes.all) {
      jobs.knock(time);
      if (jobs.depth > 0) this.#watch.ringBy(time + BATCH_TIME);
    }
  }

  collect(): void {
    for (const lane of this.lanes.all) lane.collect();
  }

  takeBack(which: (task: T) => boolean, forGood?: boolean): T[] {
    return this.lanes.all.flatMap(({ jobs }) => jobs.takeBack(which, forGood));
  }

  /** Lanes signal only now and then, and never when stuck, so busy lanes are also polled. */
  #inspect(): void {
    const someIdle = this.lanes.all.some((lane) => lane.state === 'open' && lane.jobs.isEmpty);
    const time = now();
    for (const lane of this.lanes.all) {
      // A lane that has reported lately need not be polled.
      if (time - lane.jobs.movedAt >= BATCH_TIME / 2 && lane.collect()) this.listener.wake();
      if (someIdle) lane.jobs.recall(1);
      this.#watch.ringBy(time + lane.inspect(time));
    }
  }

  close(deadline: Promise<unknown>): Promise<void> {
    this.#watch.clear();
    return this.lanes.close(deadline);
  }
}
