import { byPosition } from '../cursor.js';
import type { Bound, Counts, Query, Records } from '../driver.js';
import { isFinal, type StoredJob } from '../stored-job.js';
import type { Jobs } from './jobs.js';

export class MemoryRecords implements Records {
  constructor(private readonly jobs: Jobs) {}

  async get(ids: readonly string[]): Promise<StoredJob[]> {
    return this.#find(ids);
  }

  async list(query: Query) {
    const { states, queue, name, key, parent, limit, cursor } = byPosition(query);
    const matches = (job: StoredJob): boolean =>
      (states === undefined || states.includes(job.state)) &&
      (queue === undefined || job.queue === queue) &&
      (name === undefined || job.name === name) &&
      (parent === undefined || job.parent === parent);
    if (key !== undefined) {
      const holder = this.jobs.holderOf(name ?? '', key);
      return { jobs: holder && matches(holder) ? [holder] : [], cursor: undefined };
    }
    const jobs = this.jobs.sequence.find(matches, Number(cursor ?? Infinity), limit + 1);
    if (jobs.length <= limit) return { jobs, cursor: undefined };
    jobs.pop();
    return { jobs, cursor: String(jobs.at(-1)?.position) };
  }

  async count(): Promise<Map<string, Counts>> {
    const counts = new Map<string, Counts>();
    for (const [name, queue] of this.jobs.queues) {
      if (queue.counts.added > 0) counts.set(name, queue.count());
    }
    return counts;
  }

  async cancel(ids: readonly string[]): Promise<StoredJob[]> {
    const unfinished = this.#find(ids).filter((job) => !isFinal(job.state));
    for (const job of unfinished) this.jobs.cancel(job);
    return unfinished;
  }

  async revive(ids: readonly string[]): Promise<string[]> {
    const revived: string[] = [];
    for (const job of this.#find(ids)) {
      if (job.state !== 'dead' || this.jobs.holderOf(job.name, job.key)) continue;
      this.jobs.revive(job);
      revived.push(job.id);
    }
    return revived;
  }

  async remove(ids: readonly string[]): Promise<string[]> {
    const final = this.#find(ids).filter((job) => isFinal(job.state));
    for (const job of final) {
      this.jobs.shelfOf(job).remove(job);
      this.jobs.delete(job);
    }
    return final.map((job) => job.id);
  }

  async trim(bound: Bound) {
    const shelf = bound.of === 'dead' ? this.jobs.dead : this.jobs.history;
    const time = Date.now();
    const deadIds: string[] = [];
    let count = 0;
    for (let job = shelf.takeBeyond(bound, time); job; job = shelf.takeBeyond(bound, time)) {
      if (this.jobs.spare(job)) continue;
      this.jobs.delete(job);
      if (job.state === 'dead') deadIds.push(job.id);
      count++;
    }
    return { count, deadIds };
  }

  #find(ids: readonly string[]): StoredJob[] {
    return [...new Set(ids)].flatMap((id) => this.jobs.byId.get(id) ?? []);
  }
}
