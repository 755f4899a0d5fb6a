import { now } from '../../shared/clock.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { Countdown } from '../runtime/countdown.js';
import type { ClaimedJob } from './claimed-job.js';

/** How long beyond its grace a job may take to stop before that is reported. */
export const PATIENCE = 3000;

/**
 * Jobs with one name and key are one job for this purpose: a restart must not overlap the run that it stops. So are
 * the jobs of one order key.
 */
function identitiesOf({ id, name, key, queue, ordered }: StoredJob): string[] {
  const own = key ? `${name}\0${key}` : id;
  return ordered ? [own, `\0${queue}\0${ordered}`] : [own];
}

const attemptOf = ({ job }: ClaimedJob): string => `${job.attempts} ${job.id}`;

/**
 * The jobs that were told to stop, and whose code or processes have not ended: within their grace, on the main
 * thread, or in a native call. The next attempt of such a job must not start until they have.
 */
export class StoppingJobs {
  readonly #jobs = new Map<string, ClaimedJob>();
  /** Until each is reported. */
  readonly #countdowns = new Map<ClaimedJob, Countdown>();
  /** For each, since when the attempts behind it have waited. A store takes those back, and they are claimed anew. */
  readonly #waits = new WeakMap<ClaimedJob, Map<string, number>>();

  constructor(private readonly report: (error: Error) => void) {}

  add(job: ClaimedJob): void {
    for (const identity of identitiesOf(job.job)) this.#jobs.set(identity, job);
    const countdown = this.#countdowns.get(job) ?? new Countdown(() => this.#reportLate(job));
    this.#countdowns.set(job, countdown);
    countdown.start(job.policy.grace + PATIENCE);
  }

  delete(job: ClaimedJob): void {
    for (const identity of identitiesOf(job.job))
      if (this.#jobs.get(identity) === job) this.#jobs.delete(identity);
    this.#countdowns.get(job)?.clear();
    this.#countdowns.delete(job);
  }

  /** The code of a batch is still at work on these jobs, though their claims have ended. */
  addMembers(batch: ClaimedJob, members: readonly ClaimedJob[]): void {
    const identities = members.flatMap(({ job }) => identitiesOf(job));
    for (const identity of identities) this.#jobs.set(identity, batch);
    batch.when(
      () => !batch.isInLane,
      () => {
        for (const identity of identities)
          if (this.#jobs.get(identity) === batch) this.#jobs.delete(identity);
      },
    );
  }

  /** The earlier attempt that a job must wait for. */
  before({ job }: ClaimedJob): ClaimedJob | undefined {
    if (this.#jobs.size === 0) return undefined;
    return identitiesOf(job).flatMap((identity) => this.#jobs.get(identity) ?? [])[0];
  }

  /** A reading of `now`: when a job's attempt fails unstarted, if `earlier` has not stopped by then. */
  deadlineOf(job: ClaimedJob, earlier: ClaimedJob): number {
    const waits = this.#waits.get(earlier) ?? new Map<string, number>();
    const since = waits.get(attemptOf(job)) ?? now();
    this.#waits.set(earlier, waits.set(attemptOf(job), since));
    return since + Math.max(job.policy.timeout, PATIENCE) + earlier.policy.grace;
  }

  /** A dead letter that is retried counts its attempts anew, and each must wait its own time again. */
  endWait(job: ClaimedJob, earlier: ClaimedJob): void {
    this.#waits.get(earlier)?.delete(attemptOf(job));
  }

  /** A mill that has closed reports nothing more. */
  close(): void {
    for (const countdown of this.#countdowns.values()) countdown.clear();
  }

  #reportLate({ job: { name, id } }: ClaimedJob): void {
    const kept = 'It keeps its place under any "concurrency" until it returns: let it follow job.signal.';
    this.report(new Error(`Job "${name}" (${id}) was told to stop, and has not. ${kept}`));
  }
}
