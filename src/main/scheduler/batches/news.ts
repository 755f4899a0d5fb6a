import type { LogLine } from '../../store/history.js';
import type { ClaimedJob } from '../claimed-job.js';

/** Up to this many jobs, each keeps as much of its call's log as it would of its own. */
const FEW = 100;

/** About the most bytes of log that a larger call leaves in all its records, and as much again for problems. */
const MAX_LOG_BYTES = 8 * 1024 * 1024;

/** What a line takes in a record besides its values. */
const LINE_BYTES = 64;

/**
 * What a call reports and logs, for the records of its jobs. It may do so once for each item, so to copy it all to every
 * job as it comes would cost the square of their number.
 */
export class BatchNews {
  #progress: [percent: number, detail: string] | undefined;
  #dropped = 0;
  readonly #logged = { problems: 0, others: 0 };

  progressed(percent: number, detail: string): void {
    this.#progress = [percent, detail];
  }

  /** Whether the records of `count` jobs have room for a line. If not, it counts as dropped. */
  admits({ level, values }: LogLine, count: number): boolean {
    const kind = level === 'warn' || level === 'error' ? 'problems' : 'others';
    if (count > FEW && this.#logged[kind] >= MAX_LOG_BYTES) {
      this.#dropped++;
      return false;
    }
    this.#logged[kind] += count * (values.length + LINE_BYTES);
    return true;
  }

  /** Brings the jobs' histories up to date. */
  share(jobs: Iterable<ClaimedJob>): void {
    if (this.#progress === undefined && this.#dropped === 0) return;
    for (const job of jobs) {
      const { history } = job;
      if (this.#progress) history.setProgress(...this.#progress);
      if (this.#dropped > 0) history.droppedLogs = (history.droppedLogs ?? 0) + this.#dropped;
      job.hasNews = true;
    }
    this.#progress = undefined;
    this.#dropped = 0;
  }
}
