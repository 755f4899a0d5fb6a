import type { DeadGroup } from '../../portable/job-filter.js';
import { digest } from '../../shared/digest.js';
import { decodeError } from '../../shared/failure.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { kindOf, summaryOf } from './error-kind.js';

/** The same in every process, so that one can list groups and another retry them. */
export const groupOf = (job: StoredJob): string =>
  digest(`${job.name}\0${kindOf(job.error)}`, 'hex').slice(0, 16);

/** Sorts dead letters by job and kind of error. */
export class DeadGroups {
  readonly #groups = new Map<string, Omit<DeadGroup<string>, 'summary'>>();

  readonly addAll = (jobs: readonly StoredJob[]): void => {
    for (const job of jobs) this.#add(job);
  };

  #add(job: StoredJob): void {
    const { name, queue, error, finishedAt } = job;
    const id = groupOf(job);
    const newest = { error, newestId: job.id, lastAt: finishedAt };
    const group = this.#groups.get(id) ?? { id, name, queues: [], count: 0, firstAt: finishedAt, ...newest };
    this.#groups.set(id, group);
    group.count++;
    group.firstAt = Math.min(group.firstAt, finishedAt);
    if (finishedAt > group.lastAt) Object.assign(group, newest);
    if (!group.queues.includes(queue)) group.queues.push(queue);
  }

  /** The largest first. A summary tells only what `visible` leaves of the error. */
  list(visible: (error: Error, job: string) => object = (error) => error): DeadGroup[] {
    return Array.from(this.#groups.values(), (group) => {
      const error = decodeError(group.error);
      return { ...group, error, summary: summaryOf(visible(error, group.name)) };
    }).sort((a, b) => b.count - a.count);
  }
}
