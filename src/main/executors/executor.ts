import type { Payload } from '../../shared/codec/payload.js';
import type { Plugins } from '../../shared/plugins/plugins.js';
import type { LogLevel } from '../../shared/record.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Handler } from '../registry/registry.js';
import type { Policy } from '../runtime/policy.js';
import type { Children } from './children/children.js';
import type { Feed } from './feed.js';

/** Loading and `setup` are outside a job's timeout, but must not hold a lane for good. */
export const LONGEST_PREPARATION = 600_000;

/** A claimed job, as an executor sees it. The fields that can be written are the executor's own. */
export interface Task {
  readonly job: StoredJob;
  readonly handler: Handler;
  readonly policy: Policy;
  /** That of its job, or for a batch a bundle of all its jobs' data. */
  readonly data: Payload;
  /** About how many bytes its data is. */
  readonly size: number;
  /** Its result goes to a store, and so must be text. */
  readonly durable: boolean;
  /** Its queue bounds how many of its jobs run at once, so the main thread need not. */
  readonly bounded: boolean;
  /** An earlier run may have stored steps. */
  readonly resumes: boolean;
  /** It holds a permit. */
  readonly limited: boolean;
  /** How many claimed jobs of its queue wait for an executor. */
  readonly waiting: number;
  /** A reading of `now`, or 0 until its start has been reported. */
  readonly startedAt: number;
  /** The milliseconds that it has from its start. */
  readonly timeAllowed: number;
  /** It has ended, or was told to. */
  readonly isOver: boolean;
  /** Where its items go, if it is streamed. */
  readonly feed: Feed | undefined;
  /** Where it is, from the offer until it ends or comes back. */
  lane: Lane | undefined;
  /** Its slot in a thread's lane. */
  position: number;
  /** The milliseconds that it is expected to take in a thread. */
  cost: number;
  /** How often it was begun again, because another job's code blocked or ended its lane. */
  restarts: number;
  /** The processes that it has started, if any. */
  children: Children | undefined;
}

/** Runs jobs: in a pool of threads or processes, or on the main thread. */
export interface Executor<T extends Task> {
  /** How many more jobs it would take of this kind and with data of this `weightFor`. */
  room(handler: Handler | undefined, size: number): number;
  /** Returns false if there is no room. With `urgent`, the start is reported at once and not with the next batch. */
  offer(task: T, urgent: boolean): boolean;
  /**
   * Takes back the unstarted jobs that `which` picks. Those whose data was moved come only `forGood`.
   * Those in a process come a moment later, as `returned`.
   */
  takeBack(which: (task: T) => boolean, forGood?: boolean): T[];
  /** Reports now what has started and ended. */
  collect(): void;
}

/** The place in an executor that holds a job. */
export interface Lane {
  /** Tells a job that cannot be taken back to stop. `reason` is one of `Stop`. */
  stop(task: Task, reason: number): void;
  /** Has a job that cannot be taken back `returned` after all, if it is still being prepared. If not, it runs on. */
  recall(task: Task): void;
  /** The milliseconds that other jobs' code has taken from a started job. They are outside its timeout. */
  timeLost(task: Task): number;
  /**
   * Resolves to the frames at which a job that is out of time is now, as far as they can be read. If another
   * job is to blame, it resolves to nothing, and the job is returned.
   */
  overdue(task: Task): Promise<string[] | undefined>;
}

/** What executors tell the scheduler. Times are readings of `now`. */
export interface ExecutorEvents<T extends Task> {
  /** It has accepted the job. This comes before any other event of it. */
  handed(task: T): void;
  /** May be left out for a job that is seen only once it has ended, and may be repeated. */
  started(task: T, at: number): void;
  progressed(task: T, percent: number, detail: string): void;
  logged(task: T, level: LogLevel, values: string): void;
  /** It has made one of the mill's calls, and wants no answer. */
  told(task: T, method: string, value: unknown): void;
  /** The job's code has returned, thrown or died with its thread, and its place in the lane is free. */
  ended(task: T, startedAt: number, endedAt: number, result: Payload | Error): void;
  /** The job comes back to the scheduler, and has spent no attempt. */
  returned(task: T): void;
  /** There may be results to collect, or room for more jobs. */
  wake(): void;
  /** An error that no job is to blame for. */
  stray(error: Error): void;
}

/** How a job on the main thread calls the mill. */
export interface MillCalls<T extends Task> {
  readonly nodeId: string;
  readonly plugins: Plugins;
  /** Runs code on behalf of a job. */
  within<Result>(task: T, run: () => Result): Result;
  call(from: T | undefined, method: string, args: unknown[]): Promise<unknown>;
}
