import { MAX_BYTES } from '../../../shared/codec/payload.js';
import type {
  Claim,
  Driver,
  Duplicate,
  Outlook,
  Park,
  Refusal,
  Report,
  Settlement,
  Traits,
} from '../driver.js';
import { isFinal, isLeased, type NewJob, type StoredJob, yieldsToRerun } from '../stored-job.js';
import { MemoryCells } from './cells.js';
import { MemoryFlow } from './flow.js';
import { Jobs } from './jobs.js';
import { MemoryRecords } from './records.js';
import { storeTime } from './timeline.js';

/**
 * Keeps and changes the very objects that it is given. So a job's state stands in for its token, and since
 * the only worker is this process, no lease runs out.
 */
class MemoryDriver implements Driver {
  readonly traits: Traits = {
    label: 'memory',
    durable: false,
    maxBytes: MAX_BYTES,
    pollEvery: Infinity,
    transactions: false,
  };
  readonly #jobs = new Jobs();
  readonly records = new MemoryRecords(this.#jobs);
  readonly flow = new MemoryFlow(this.#jobs);
  readonly journals = this.#jobs.journals;
  readonly cells = new MemoryCells();
  #claims = 0;

  async open(): Promise<void> {}

  async close(): Promise<void> {}

  async add(added: readonly NewJob[]): Promise<Duplicate[]> {
    const jobs = this.#jobs;
    const duplicates: Duplicate[] = [];
    for (let index = 0; index < added.length; index++) {
      const job = added[index] as NewJob;
      const same = jobs.byId.get(job);
      const holder = same ?? jobs.holderOf(job.name, job.key);
      if (!holder) {
        jobs.insert(job);
        continue;
      }
      duplicates.push({ index, id: holder.id });
      if (!same && job.rerun) this.flow.rerun(holder, job);
    }
    return duplicates;
  }

  async claim(request: Claim): Promise<StoredJob[]> {
    return this.#jobs.queues.get(request.queue)?.claim(request, String(++this.#claims)) ?? [];
  }

  async extend(reports: readonly Report[]): Promise<string[]> {
    const lost: string[] = [];
    for (const { job, startedAt, trail } of reports) {
      if (!isLeased(job.state)) {
        lost.push(job.id);
        continue;
      }
      if (trail !== undefined) job.trail = trail;
      if (startedAt <= 0) continue;
      job.startedAt = startedAt;
      if (job.expiresAt) job.expiresAt = 0;
      if (job.state === 'running') continue;
      const { counts } = this.#jobs.queue(job.queue);
      counts.claimed--;
      counts.running++;
      this.#jobs.indexes.move(job, 'running');
    }
    return lost;
  }

  async settle(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]> {
    const refusals: Refusal[] = [];
    for (const settlement of settlements) {
      const reason = this.#settleOne(settlement);
      if (reason) refusals.push({ id: settlement.job.id, reason });
    }
    for (const { queue, group, duration } of parks) this.#jobs.queue(queue).backlog.park(group, duration);
    return refusals;
  }

  async poll(): Promise<Outlook> {
    const jobs = this.#jobs;
    this.cells.expire();
    for (const job of jobs.due.takeDue()) {
      jobs.leave(job);
      jobs.wait(job);
    }
    const ready: { queue: string; priority: number }[] = [];
    let next = jobs.due.next;
    for (const [queue, { backlog }] of jobs.queues) {
      const priority = backlog.topPriority();
      if (priority > -Infinity) ready.push({ queue, priority });
      next = Math.min(next, backlog.reopensAt);
    }
    const { expired, dueIn: expiresIn } = jobs.indexes.expiries.outlook();
    const dueIn = Math.min(Math.max(next - storeTime(), 0), expiresIn);
    return expired.length > 0 ? { ready, dueIn, expired } : { ready, dueIn };
  }

  #settleOne(settlement: Settlement): Refusal['reason'] | undefined {
    const jobs = this.#jobs;
    const { job, state } = settlement;
    if (!isLeased(job.state)) return 'lost';
    if (jobs.nextData.size > 0 && jobs.nextData.has(job)) {
      if (state === 'cancelled') jobs.nextData.delete(job);
      else if (yieldsToRerun(state)) return 'rerun';
    }
    jobs.leave(job);
    job.attempts = settlement.attempts;
    job.startedAt = settlement.startedAt;
    job.finishedAt = settlement.finishedAt;
    job.result = settlement.result;
    // A job grows by each of these that it is given.
    if (job.group !== settlement.group) job.group = settlement.group;
    if (job.error !== settlement.error) job.error = settlement.error;
    if (job.trail !== settlement.trail) job.trail = settlement.trail;
    if (job.expiresAt && settlement.started) job.expiresAt = 0;
    if (state === 'waiting') jobs.wait(job);
    else if (isFinal(state)) jobs.finish(job, state, settlement.discard);
    else jobs.delay(job, state, Math.max(storeTime() + settlement.delay, job.dueAt));
    if (state === 'delayed') jobs.journals.suspended(job, settlement.wake);
    return undefined;
  }
}

/** A driver that keeps jobs in this process, and loses them when it ends. */
export const memory = (): Driver => new MemoryDriver();
