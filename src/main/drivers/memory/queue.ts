import type { Claim, Counts } from '../driver.js';
import { noCounts, type StoredJob } from '../stored-job.js';
import { Backlog } from './backlog.js';
import type { Indexes } from './indexes.js';
import { Ordered } from './ordered.js';

const lower = (a: number, b: number): boolean => a < b;

/** One queue: its waiting jobs and its counts. */
export class Queue {
  readonly backlog = new Backlog();
  /** `count` fills in `waiting` and `oldestWaiting`. */
  readonly counts = noCounts();
  /** Of the waiting jobs. They are numbers so that one which lingers keeps no data alive. */
  readonly #positions: Ordered<number>;

  constructor(private readonly indexes: Indexes) {
    const { sequence } = indexes;
    this.#positions = new Ordered(lower, (position) => sequence.at(position)?.state === 'waiting');
  }

  enter(job: StoredJob): void {
    this.indexes.move(job, 'waiting');
    this.backlog.push(job);
    this.#positions.push(job.position);
  }

  /** Takes out a job that was waiting, once its state has changed. */
  forget(job: StoredJob): void {
    this.backlog.remove(job);
    this.#positions.forget();
  }

  claim(request: Claim, token: string): StoredJob[] {
    const jobs = this.backlog.take(request);
    for (const job of jobs) {
      this.indexes.move(job, 'claimed');
      job.token = token;
    }
    this.#positions.forget(jobs.length);
    this.counts.claimed += jobs.length;
    return jobs;
  }

  count(brief = false): Counts {
    const first = brief
      ? []
      : this.#positions.front(16).flatMap((position) => this.indexes.sequence.at(position) ?? []);
    const oldestWaiting = first.length > 0 ? Math.min(...first.map((job) => job.dueAt || job.addedAt)) : 0;
    return { ...this.counts, waiting: this.#positions.size, oldestWaiting };
  }
}
