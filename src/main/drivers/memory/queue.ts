import type { Claim, Counts } from '../driver.js';
import type { StoredJob } from '../stored-job.js';
import { Backlog } from './backlog.js';
import { Ordered } from './ordered.js';
import type { Sequence } from './sequence.js';

const lower = (a: number, b: number): boolean => a < b;

/** One queue: its waiting jobs and its counts. */
export class Queue {
  readonly backlog = new Backlog();
  readonly counts: Omit<Counts, 'oldestWaiting' | 'waiting'> = {
    blocked: 0,
    delayed: 0,
    retrying: 0,
    claimed: 0,
    running: 0,
    completed: 0,
    failed: 0,
    dead: 0,
    cancelled: 0,
    added: 0,
    died: 0,
  };
  /** Of the waiting jobs. They are numbers so that one which lingers keeps no data alive. */
  readonly #positions: Ordered<number>;

  constructor(private readonly sequence: Sequence) {
    this.#positions = new Ordered(lower, (position) => sequence.at(position)?.state === 'waiting');
  }

  enter(job: StoredJob): void {
    job.state = 'waiting';
    this.backlog.push(job);
    this.#positions.push(job.position);
  }

  /** Takes out a job that was waiting, once its state has changed. */
  forget(job: StoredJob): void {
    this.backlog.forget(job);
    this.#positions.forget();
  }

  claim(request: Claim, token: string): StoredJob[] {
    const jobs = this.backlog.take(request);
    for (const job of jobs) {
      job.state = 'claimed';
      job.token = token;
    }
    this.#positions.forget(jobs.length);
    this.counts.claimed += jobs.length;
    return jobs;
  }

  count(): Counts {
    const first = this.#positions.front(16).flatMap((position) => this.sequence.at(position) ?? []);
    const oldestWaiting = first.length > 0 ? Math.min(...first.map((job) => job.dueAt || job.addedAt)) : 0;
    return { ...this.counts, waiting: this.#positions.size, oldestWaiting };
  }
}
