import type { StoredJob } from '../stored-job.js';

const PAGE = 128;

interface Page {
  readonly number: number;
  readonly jobs: (StoredJob | undefined)[];
  left: number;
}

/** All jobs by position. It gives out the positions, and frees a page once all its jobs are deleted. */
export class Sequence {
  readonly #pages = new Map<number, Page>();
  #next = PAGE;
  #recent: Page | undefined;

  append(job: StoredJob): void {
    const position = this.#next++;
    if (position % PAGE === 0) {
      const number = position / PAGE;
      this.#pages.set(number, { number, jobs: new Array(PAGE), left: PAGE });
    }
    job.position = position;
    (this.#pageOf(position) as Page).jobs[position % PAGE] = job;
  }

  at(position: number): StoredJob | undefined {
    return this.#pageOf(position)?.jobs[position % PAGE];
  }

  delete({ position }: StoredJob): void {
    const page = this.#pageOf(position) as Page;
    page.jobs[position % PAGE] = undefined;
    if (--page.left === 0) this.#pages.delete(page.number);
  }

  /** Up to `limit` matching jobs whose position is below `before`, newest first. */
  find(matches: (job: StoredJob) => boolean, before: number, limit: number): StoredJob[] {
    const found: StoredJob[] = [];
    for (const { number, jobs } of [...this.#pages.values()].reverse()) {
      for (let slot = Math.min(PAGE, before - number * PAGE) - 1; slot >= 0; slot--) {
        const job = jobs[slot];
        if (job && matches(job) && found.push(job) === limit) return found;
      }
    }
    return found;
  }

  #pageOf(position: number): Page | undefined {
    const number = Math.floor(position / PAGE);
    if (this.#recent?.number !== number) this.#recent = this.#pages.get(number);
    return this.#recent;
  }
}
