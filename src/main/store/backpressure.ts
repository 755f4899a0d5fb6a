import { Alarm, now } from '../../shared/clock.js';
import { QueueFullError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { Counts } from '../drivers/driver.js';
import type { NewJob } from '../drivers/stored-job.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { type Call, jobsOf } from './call.js';
import type { ClaimHolder } from './claim-holder.js';
import type { JobStore } from './job-store.js';
import { groupKey } from './settler.js';

/** How often a full queue is counted again. No hint tells of room made by a start, or by another process. */
const LOOK_AGAIN = 25;

export type QueueSizes = ReadonlyMap<string, { readonly maxSize?: number }>;

export const backlogOf = (counts: Counts | undefined): number =>
  counts ? counts.waiting + counts.claimed + counts.delayed + counts.retrying + counts.blocked : 0;

const orderKeyOf = ({ queue, ordered }: NewJob): string => groupKey(queue, ordered);

interface BackpressureHost extends JobStore {
  readonly holder: Pick<ClaimHolder, 'reported'>;
}

/** Holds queues to their `maxSize`. It checks only new jobs, so a retry is never refused. */
export class Backpressure {
  /** Whether any queue has a `maxSize`. */
  applies = false;
  #queues: QueueSizes = new Map();
  #waiting: Call[] = [];
  /** The order keys of the calls that wait. Room that is made meanwhile does not go to a later job of theirs. */
  readonly #heldKeys = new Set<string>();
  #closedWith: Error | undefined;
  readonly #alarm: Alarm;

  constructor(
    private readonly connection: BackpressureHost,
    queues: QueueSizes,
    private readonly keepAlive: KeepAlive,
    lookAgain: () => void,
  ) {
    this.bound(queues);
    this.#alarm = new Alarm(lookAgain);
  }

  bound(queues: QueueSizes): void {
    this.#queues = queues;
    this.applies = [...queues.values()].some((queue) => queue.maxSize !== undefined);
  }

  get hasWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  takeWaiting(): Call[] {
    if (this.hasWaiting) this.keepAlive.release();
    this.#heldKeys.clear();
    return this.#waiting.splice(0).filter((call) => !call.withdrawn);
  }

  /** Refuses the calls that wait, and those that would. */
  close(error: Error): void {
    this.#closedWith = error;
    this.#alarm.clear();
    for (const call of this.takeWaiting()) call.refused(error);
  }

  /** The calls that fit. The others are refused, or wait for room if they are `patient`. */
  async filter(calls: Call[]): Promise<Call[]> {
    const bounded = (job: NewJob) => this.#maxSize(job) < Infinity;
    if (!calls.some((call) => jobsOf(call).some(bounded))) return calls;
    const fitting: Call[] = [];
    let index = 0;
    try {
      await this.connection.holder.reported();
      const counts = await retryTransient(() => this.connection.driver.records.count({ brief: true }));
      const sizes = new Map([...this.#queues.keys()].map((queue) => [queue, backlogOf(counts.get(queue))]));
      const keys = new Set<string>();
      for (const call of calls) {
        const jobs = call.replaces ? [] : jobsOf(call).filter(bounded);
        const [first] = jobs;
        const identity = first?.key ? `${first.name}\0${first.key}` : '';
        const full = keys.has(identity)
          ? undefined
          : (this.#behindWaiting(jobs) ?? this.#overflow(jobs, sizes));
        if (!full || (await this.#isStored(full))) {
          fitting.push(call);
          if (identity) keys.add(identity);
        } else if (call.patient && !this.#closedWith) this.#wait(call);
        else call.refused(this.#closedWith ?? this.#refusal(full));
        index++;
      }
    } catch (error) {
      for (const call of calls.slice(index)) call.refused(toError(error));
    }
    if (this.hasWaiting) this.#alarm.ringBy(now() + LOOK_AGAIN);
    return fitting;
  }

  #wait(call: Call): void {
    if (this.#waiting.push(call) === 1) this.keepAlive.hold();
    for (const job of jobsOf(call)) if (job.ordered) this.#heldKeys.add(orderKeyOf(job));
  }

  #behindWaiting(jobs: NewJob[]): NewJob | undefined {
    return this.#heldKeys.size > 0 ? jobs.find((job) => this.#heldKeys.has(orderKeyOf(job))) : undefined;
  }

  #maxSize(job: NewJob): number {
    return this.#queues.get(job.queue)?.maxSize ?? Infinity;
  }

  /** Counts the jobs in if they all fit, and otherwise returns one that does not. */
  #overflow(jobs: NewJob[], sizes: Map<string, number>): NewJob | undefined {
    const grow = (by: number) => {
      for (const { queue } of jobs) sizes.set(queue, (sizes.get(queue) ?? 0) + by);
    };
    grow(1);
    const full = jobs.find((job) => (sizes.get(job.queue) ?? 0) > this.#maxSize(job));
    if (full) grow(-1);
    return full;
  }

  /** A duplicate takes no room. */
  async #isStored({ id, serial, name, key }: NewJob): Promise<boolean> {
    const { records } = this.connection.driver;
    if (!serial && (await records.get([id], { brief: true })).length > 0) return true;
    return key !== '' && (await records.list({ name, key, limit: 1 })).jobs.length > 0;
  }

  #refusal(job: NewJob): Error {
    return new QueueFullError(
      `Job "${job.name}" was not added: queue "${job.queue}" has no room within its maxSize of ${this.#maxSize(job)}.`,
    );
  }
}
