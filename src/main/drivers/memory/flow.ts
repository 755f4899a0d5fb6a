import type { BacklogQuery, Flow, JobChange } from '../driver.js';
import { isFinal, isLeased, type NewJob, type StoredJob } from '../stored-job.js';
import type { Jobs } from './jobs.js';
import { storeTime } from './timeline.js';

export class MemoryFlow implements Flow {
  constructor(private readonly jobs: Jobs) {}

  async update(changes: readonly JobChange[]): Promise<string[]> {
    const changed: string[] = [];
    for (const change of changes) {
      const job = this.jobs.byId.get(change.id);
      if (!job || isLeased(job.state) || (isFinal(job.state) && job.state !== 'dead')) continue;
      this.#change(job, change);
      changed.push(change.id);
    }
    return changed;
  }

  async tenants(query: BacklogQuery) {
    return this.jobs.indexes.tenants.backlogs(query);
  }

  async keys(query: BacklogQuery) {
    return this.jobs.orderKeys.backlogs(query);
  }

  /** Gives the holder of a key the data of a duplicate, ends its suspension, and puts it off if the duplicate is debounced. */
  rerun(holder: StoredJob, { data, delay, debounce, expiresAt }: NewJob): void {
    const { jobs } = this;
    const leased = isLeased(holder.state);
    if (leased && !jobs.nextData.has(holder)) jobs.bursts.delete(holder);
    if (leased) jobs.nextData.set(holder, data);
    else holder.data = data;
    if (jobs.journals.dropWake(holder) && holder.state === 'delayed') {
      jobs.bursts.delete(holder);
      jobs.setDue(holder, storeTime());
    }
    if (debounce <= 0) return;
    const time = storeTime();
    const burstEnd = jobs.bursts.get(holder) ?? time + debounce;
    jobs.bursts.set(holder, burstEnd);
    const at = Math.min(time + delay, burstEnd);
    if (at > holder.dueAt) jobs.setDue(holder, at);
    if (holder.expiresAt)
      jobs.indexes.expiries.change(holder, expiresAt && Math.max(expiresAt, holder.expiresAt));
  }

  #change(job: StoredJob, { priority = job.priority, group = job.group, data, delay }: JobChange): void {
    const { jobs } = this;
    const backlog = job.state === 'waiting' ? jobs.queue(job.queue).backlog : undefined;
    backlog?.remove(job);
    if (priority !== job.priority) job.priority = priority;
    if (group !== job.group) job.group = group;
    backlog?.push(job);
    if (data !== undefined) job.data = data;
    // The shelf measures a job when it is put there.
    if (data !== undefined && job.state === 'dead') jobs.reshelve(job);
    if (delay !== undefined) jobs.setDue(job, storeTime() + delay);
  }
}
