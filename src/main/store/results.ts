import { Alarm, now } from '../../shared/clock.js';
import type { Payload } from '../../shared/codec/payload.js';
import { outOfBlocks } from '../../shared/codec/stow.js';
import type { Types } from '../../shared/codec/types.js';
import { JobCancelledError, ResultGoneError } from '../../shared/errors.js';
import { decodeError } from '../../shared/failure.js';
import { has, lackOf } from '../drivers/features.js';
import { JobIndex } from '../drivers/job-index.js';
import { hasExpired, isFinal, isLeased, type JobIdentity, type StoredJob } from '../drivers/stored-job.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import { Serial } from '../runtime/serial.js';
import type { ClaimHolder } from './claim-holder.js';
import type { JobStore } from './job-store.js';
import { expiryOf } from './record.js';

/** Someone who is told, once, how a job ended. */
export interface Waiter extends JobIdentity {
  /** The waiter for the same job that came before it. */
  earlier: Waiter | undefined;
  /** A reading of `now` until which the job may be missing, because its transaction is still open. */
  readonly expectedBy?: number;
  /** Returns whether anyone is listening. With `isLast`, nobody else will read the result. */
  finish(error: Error | undefined, result: Payload, isLast?: boolean, types?: Types): boolean;
}

const PAGE = 1000;
const [SOONEST, LATEST] = [10, 250];

export const cancellationOf = (job: StoredJob, cause?: unknown): Error =>
  hasExpired(job)
    ? expiryOf(job)
    : new JobCancelledError(`Job "${job.name}" was cancelled.`, cause === undefined ? {} : { cause });

interface ResultsHost extends JobStore {
  readonly holder: Pick<ClaimHolder, 'holds' | 'unsettledIds' | 'reported'>;
  readonly cancellations: {
    covers(job: StoredJob): boolean;
    expire(ids: readonly string[]): Promise<unknown>;
  };
}

/** Brings outcomes to those who wait for them: directly from this process, by one shared poll from others. */
export class Results {
  readonly #waiters = new JobIndex<Waiter>();
  readonly #toCheck = new Set<string>();
  readonly #lookups = new Serial(() => this.#lookUp(this.#takeToCheck()));
  readonly #sweeps = new Serial(() => this.#sweep());
  readonly #alarm = new Alarm(() => void this.#sweeps.request());
  readonly #again = new Alarm(() => void this.#lookups.request());
  #interval = SOONEST;
  #closedWith: Error | undefined;

  constructor(
    private readonly connection: ResultsHost,
    private readonly keepAlive: KeepAlive,
  ) {}

  /** With `mayBeOver`, the store is asked at once. */
  watch(waiter: Waiter, mayBeOver: boolean): void {
    const { traits } = this.connection.driver;
    if (!has(traits, 'records'))
      return void waiter.finish(lackOf(traits, 'records', 'Waiting for a result'), '');
    if (this.#closedWith && this.connection.durable) return void waiter.finish(this.#closedWith, '');
    waiter.earlier = this.#waiters.get(waiter);
    this.#waiters.set(waiter, waiter);
    if (mayBeOver) this.recheck([waiter.id]);
    if (!this.connection.durable) return;
    if (!waiter.earlier) this.keepAlive.hold();
    this.#interval = SOONEST;
    if (this.#waiters.size === 1) this.#alarm.ringBy(now() + SOONEST);
  }

  /** Forgets a waiter that has not been told. */
  unwatch(waiter: Waiter): void {
    let later = this.#waiters.get(waiter);
    if (later !== waiter) {
      while (later && later.earlier !== waiter) later = later.earlier;
      if (later) later.earlier = waiter.earlier;
    } else if (waiter.earlier) this.#waiters.set(waiter, waiter.earlier);
    else {
      this.#waiters.take(waiter);
      if (this.connection.durable) this.keepAlive.release();
    }
    waiter.earlier = undefined;
  }

  /** Returns whether anyone was listening. */
  deliver(job: JobIdentity, error: Error | undefined, result: Payload, isLast = false): boolean {
    let waiter = this.#waiters.take(job);
    if (waiter && this.connection.durable) this.keepAlive.release();
    const isOnlyReader = isLast && !waiter?.earlier;
    let heard = false;
    while (waiter) {
      const { earlier }: Waiter = waiter;
      waiter.earlier = undefined;
      heard = waiter.finish(error, result, isOnlyReader, this.connection.types) || heard;
      waiter = earlier;
    }
    return heard;
  }

  /** These jobs, or without ids any, may have finished elsewhere. */
  recheck(ids: readonly string[] | undefined): void {
    if (!ids) this.#alarm.ringBy(now());
    for (const id of ids ?? []) if (this.#waiters.get(id)) this.#toCheck.add(id);
    if (this.#toCheck.size > 0) void this.#lookups.request();
  }

  /** Looks once more, and gives `error` to all who still wait. */
  async close(error: Error, deadline: Promise<unknown>): Promise<void> {
    await Promise.race([Promise.all([this.#lookups.caughtUp(), this.#sweeps.request()]), deadline]);
    this.#alarm.clear();
    this.#again.clear();
    this.#closedWith = error;
    for (const waiter of [...this.#waiters.values()]) this.deliver(waiter, error, '');
  }

  #takeToCheck(): string[] {
    const ids = [...this.#toCheck];
    this.#toCheck.clear();
    return ids;
  }

  async #sweep(): Promise<void> {
    if (!this.connection.durable) return;
    const began = now();
    const { holder } = this.connection;
    await this.#lookUp(
      [...this.#waiters.values()].filter((waiter) => !holder.holds(waiter)).map(({ id }) => id),
    );
    this.#interval = Math.min(this.#interval * 1.5, LATEST);
    // However many wait, looking for them takes only a small share of the store's time.
    if (this.#waiters.size > 0) this.#alarm.ringBy(now() + Math.max(this.#interval, 4 * (now() - began)));
  }

  async #lookUp(ids: string[]): Promise<void> {
    try {
      for (let from = 0; from < ids.length; from += PAGE) {
        const page = ids.slice(from, from + PAGE).filter((id) => this.#waiters.get(id));
        const jobs = page.length > 0 ? await this.connection.driver.records.get(page, { brief: true }) : [];
        const found = new Map(jobs.map((job) => [job.id, job]));
        const unsettled = this.connection.holder.unsettledIds();
        for (const id of page) this.#consider(id, found.get(id), unsettled.has(id));
        this.#expire(jobs);
      }
    } catch (error) {
      this.connection.failed(error);
    }
  }

  /** Workers cancel the jobs that expire, but a caller must not wait on because none is running. */
  #expire(jobs: readonly StoredJob[]): void {
    const { connection } = this;
    if (connection.worked) return;
    const isOverdue = (job: StoredJob) =>
      job.expiresAt > 0 &&
      !(isFinal(job.state) || isLeased(job.state) || connection.cancellations.covers(job)) &&
      connection.time.whenPassed(job.expiresAt) <= now();
    const ids = jobs.filter(isOverdue).map(({ id }) => id);
    if (ids.length > 0) connection.cancellations.expire(ids).catch((error) => connection.failed(error));
  }

  #consider(id: string, job: StoredJob | undefined, isUnsettled: boolean): void {
    // The call that is cancelling it delivers an error of its own, which says why.
    if (job?.state === 'cancelled' && this.connection.cancellations.covers(job)) {
      this.#toCheck.add(id);
      this.#again.ringBy(now() + SOONEST);
      return;
    }
    // An outcome from this process is on its way, with the very error that was thrown.
    if (isUnsettled) {
      void this.connection.holder.reported().then(() => this.recheck([id]));
    } else if (job && isFinal(job.state)) {
      const error = job.state === 'cancelled' ? cancellationOf(job) : job.error && decodeError(job.error);
      // A waiter may keep the result for longer than the record keeps its block.
      const result = outOfBlocks(job.result);
      this.deliver(job, error || undefined, result, result !== job.result);
      this.#interval = SOONEST;
    } else if (!job && (this.#waiters.get(id)?.expectedBy ?? 0) < now()) {
      const message = `There is no record of job "${id}". It was removed, is older than "keep" allows, or never was.`;
      this.deliver({ id }, new ResultGoneError(message), '');
    }
  }
}
