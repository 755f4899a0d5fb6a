import { now } from '../../shared/clock.js';
import { demand } from '../drivers/features.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Events } from '../runtime/events.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { ClaimHolder } from './claim-holder.js';
import type { Families } from './families.js';
import type { JobStore } from './job-store.js';
import type { Onlooker } from './onlooker.js';
import { toRecord } from './record.js';
import { cancellationOf } from './results.js';

/** How many jobs one call cancels: without their data, and with it. */
const [PAGE, FULL_PAGE] = [1000, 50];

interface CancellationsHost extends JobStore {
  readonly holder: Pick<ClaimHolder, 'drop' | 'claimsAnswered' | 'handBack'>;
  readonly onlooker: Onlooker | undefined;
  readonly families: Pick<Families, 'intend' | 'fulfil'>;
  finished(job: StoredJob, error: Error, result: ''): void;
  progressed(): void;
}

/** Cancels jobs. This process stops those that it holds at once, and the store decides which count as cancelled. */
export class Cancellations {
  /** By id, the jobs that are being cancelled. If one is claimed meanwhile, it must not start. */
  readonly #underWay = new Map<string, { calls: number; announced: boolean }>();
  readonly #calls = new Set<Promise<unknown>>();
  /** Resolves when the looks for children that calls have left behind so far are over. They need the jobs' journals. */
  looked: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: CancellationsHost,
    private readonly events: Events,
  ) {}

  covers(job: StoredJob): boolean {
    return this.#underWay.size > 0 && this.#underWay.has(job.id);
  }

  /**
   * Resolves to the jobs that were unfinished. Only a job that is cancelled by itself is sure to come with its
   * data. Their callers get `errorFor`, by default `JOB_CANCELLED`.
   */
  cancel(ids: readonly string[], errorFor: (job: StoredJob) => Error = cancellationOf): Promise<StoredJob[]> {
    return this.#track(this.#cancel(ids, errorFor, false));
  }

  /** Cancels those of these jobs that have expired by the store's clock. None of them is running here. */
  expire(ids: readonly string[]): Promise<StoredJob[]> {
    return this.#track(this.#cancel(ids, cancellationOf, true));
  }

  #track<Answer>(call: Promise<Answer>): Promise<Answer> {
    this.#calls.add(call);
    return call.finally(() => this.#calls.delete(call));
  }

  /** Resolves when the calls that are under way have ended, with the looks for children and the hand-backs that follow them. */
  async caughtUp(): Promise<void> {
    while (this.#calls.size > 0) await Promise.allSettled(this.#calls);
  }

  async #cancel(
    ids: readonly string[],
    errorFor: (job: StoredJob) => Error,
    expired: boolean,
  ): Promise<StoredJob[]> {
    const { connection } = this;
    const { families } = connection;
    demand(connection.driver.traits, 'records', 'Cancelling a job');
    for (const id of ids) {
      const entry = this.#underWay.get(id) ?? { calls: 0, announced: false };
      entry.calls++;
      this.#underWay.set(id, entry);
    }
    try {
      if (!expired) await connection.holder.drop(ids);
      await connection.synced();
      const noted = expired ? undefined : await families.intend(ids);
      const cancelled: StoredJob[] = [];
      const isWatched = ids.some((id) => connection.onlooker?.follows(id));
      const brief = ids.length > 1 && !isWatched && !this.events.wants('cancelled');
      const page = brief || !connection.durable ? PAGE : FULL_PAGE;
      for (let from = 0; from < ids.length; from += page) {
        const jobs = await this.#store(ids.slice(from, from + page), brief, expired);
        if (!brief) for (const job of jobs) connection.onlooker?.moved(job, job);
        for (const job of jobs) this.#announce(job, errorFor(job));
        if (jobs.length > 0) connection.hints.send([{ kind: 'cancelled', ids: jobs.map((job) => job.id) }]);
        if (jobs.some((job) => job.parent || job.ordered)) connection.hints.publish({ kind: 'due', in: 0 });
        cancelled.push(...jobs);
      }
      connection.progressed();
      if (!noted) return cancelled;
      // The jobs are cancelled whatever becomes of this, and a worker completes it.
      const following = families
        .fulfil(
          noted,
          cancelled.map(({ id }) => id),
        )
        .catch((error) => connection.failed(error));
      // Jobs that had no journal a moment ago have children only in a rare race, which the caller need not wait for.
      if (!connection.durable || noted.keys.length > 0) await following;
      else this.looked = Promise.all([this.looked, this.#track(following)]).then(() => {});
      return cancelled;
    } finally {
      // A claim that the store answered before the cancellation may not have been read yet.
      void this.#track(connection.holder.claimsAnswered().then(() => this.#end(ids)));
    }
  }

  /**
   * Hands back the jobs that were held up meanwhile. One that was added or retried with such an id after the
   * cancellation then runs, and the store refuses the hand-back of a cancelled one.
   */
  #end(ids: readonly string[]): void {
    const ended = ids.filter((id) => {
      const entry = this.#underWay.get(id);
      return entry && --entry.calls === 0 && this.#underWay.delete(id);
    });
    this.connection.holder.handBack(ended);
  }

  #store(ids: readonly string[], brief: boolean, expired: boolean): Promise<StoredJob[]> {
    const { records } = this.connection.driver;
    const began = now();
    return retryTransient(async (isRepeat) => {
      const changed = await records.cancel(ids, { brief, expired });
      if (!isRepeat) return changed;
      // The call that failed may have done the work, and left this one nothing to change.
      const done = new Set(changed.map(({ id }) => id));
      const jobs = await records.get(ids, { brief });
      const since = this.connection.time.noLaterThan(began);
      const mayBeOwn = ({ id, state, finishedAt }: StoredJob) =>
        state === 'cancelled' && finishedAt >= since && !done.has(id) && !this.#underWay.get(id)?.announced;
      return [...changed, ...jobs.filter(mayBeOwn)];
    });
  }

  #announce(job: StoredJob, error: Error): void {
    const entry = this.#underWay.get(job.id);
    if (entry) entry.announced = true;
    if (this.events.wants('cancelled')) this.events.emit('cancelled', toRecord(job, this.connection.types));
    this.connection.finished(job, error, '');
  }
}
