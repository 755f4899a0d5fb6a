import { releaseBlocks } from '../../../shared/codec/blocks.js';
import type { Payload } from '../../../shared/codec/payload.js';
import { outOfBlocks } from '../../../shared/codec/stow.js';
import { byPosition } from '../cursor.js';
import type { Bound, Counts, LinePage, LineQuery, Query, Records } from '../driver.js';
import { isFinal, type StoredJob } from '../stored-job.js';
import { wallTime } from './expiries.js';
import type { Jobs } from './jobs.js';
import type { Kind } from './sequence.js';

const EVERYWHERE = { first: 0, last: Infinity };
const NOWHERE = { first: 0, last: 0 };

/** Of the jobs that share a free order key, the first to be revived takes it. */
const inKeyOrder = (jobs: StoredJob[]): StoredJob[] =>
  jobs.some((job) => job.ordered) ? jobs.sort((a, b) => a.position - b.position) : jobs;

export class MemoryRecords implements Records {
  /** A reader gets the record itself, and may still hold it when it is deleted. */
  readonly #lent = new WeakSet<StoredJob>();

  constructor(private readonly jobs: Jobs) {}

  async get(ids: readonly string[]): Promise<StoredJob[]> {
    return this.#lend(this.#find(ids));
  }

  async list(query: Query) {
    const page = this.#list(query);
    this.#lend(page.jobs);
    return page;
  }

  #lend(jobs: StoredJob[]): StoredJob[] {
    for (const job of jobs) this.#lent.add(job);
    return jobs;
  }

  #list(query: Query) {
    const { states, queue, name, key, ordered, tenant, parent, limit, cursor } = byPosition(query);
    const matches = (kind: Kind): boolean =>
      (states === undefined || states.includes(kind.state)) &&
      (queue === undefined || kind.queue === queue) &&
      (name === undefined || kind.name === name);
    const isChild = (job: StoredJob): boolean => parent === undefined || job.parent === parent;
    const isAsked = (job: StoredJob | undefined): job is StoredJob =>
      job !== undefined && matches(job) && isChild(job) && (tenant === undefined || job.tenant === tenant);
    if (key !== undefined || ordered !== undefined) {
      const holder =
        key === undefined
          ? this.jobs.orderKeys.holderOf(queue ?? '', ordered ?? '')
          : this.jobs.holderOf(name ?? '', key);
      return { jobs: [holder].filter(isAsked), cursor: undefined };
    }
    if (tenant !== undefined) return this.jobs.indexes.tenants.list(tenant, query, isAsked);
    const { first, last } = parent ? (this.jobs.broods.get(parent) ?? NOWHERE) : EVERYWHERE;
    const jobs: StoredJob[] = [];
    for (const job of this.jobs.indexes.sequence.find(
      matches,
      first,
      Math.min(last, Number(cursor ?? Infinity) - 1),
    )) {
      if (!isChild(job)) continue;
      if (jobs.length === limit) return { jobs, cursor: String(jobs.at(-1)?.position) };
      jobs.push(job);
    }
    return { jobs, cursor: undefined };
  }

  async count(options?: { brief: boolean }): Promise<Map<string, Counts>> {
    const counts = new Map<string, Counts>();
    for (const [name, queue] of this.jobs.queues) {
      if (queue.counts.added > 0) counts.set(name, queue.count(options?.brief));
    }
    return counts;
  }

  async lines(query: LineQuery): Promise<LinePage> {
    return this.jobs.queues.get(query.queue)?.backlog.lines(query) ?? { lines: [], cursor: undefined };
  }

  async cancel(ids: readonly string[], options?: { expired?: boolean }): Promise<StoredJob[]> {
    const time = wallTime();
    const isAsked = ({ expiresAt }: StoredJob) => !options?.expired || (expiresAt > 0 && expiresAt <= time);
    const unfinished = this.#find(ids).filter((job) => !isFinal(job.state) && isAsked(job));
    for (const job of unfinished) this.jobs.cancel(job);
    return unfinished;
  }

  async revive(ids: readonly string[]): Promise<string[]> {
    const revived: string[] = [];
    for (const job of inKeyOrder(this.#find(ids))) {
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
      if (job.state === 'completed') this.#release(job);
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
      // A thread may still be reading the data of a job that was cancelled.
      if (job.state !== 'cancelled') this.#release(job);
      if (job.state === 'dead') deadIds.push(job.id);
      count++;
    }
    return { count, deadIds };
  }

  /** V8 is slow to collect a block that is merely let go of. So a record that was lent gets copies in their place. */
  #release(job: StoredJob): void {
    const release = (payload: Payload): Payload => {
      const copy = this.#lent.has(job) ? outOfBlocks(payload) : undefined;
      const rest = releaseBlocks(payload);
      return copy ?? rest;
    };
    job.data = release(job.data);
    job.result = release(job.result);
  }

  #find(ids: readonly string[]): StoredJob[] {
    return [...new Set(ids)].flatMap((id) => this.jobs.byId.get(id) ?? []);
  }
}
