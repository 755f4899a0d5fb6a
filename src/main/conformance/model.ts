import type { Claim, Duplicate, JobChange, Refusal, Settlement } from '../drivers/driver.js';
import type { Posted } from '../drivers/journal.js';
import {
  claimedBytes,
  isFinal,
  isLeased,
  type NewJob,
  type StoredJob,
  yieldsToRerun,
} from '../drivers/stored-job.js';

type Modelled = { -readonly [Field in keyof NewJob]: NewJob[Field] } & {
  next?: StoredJob['data'];
  /** The keys of its events. */
  events?: string[];
  /** How many events wake it. Children wake no job here, since a store need not count them exactly. */
  wakeAt?: number | undefined;
};

/**
 * The seam's rules for jobs, written as plainly as possible and with no regard for speed. Time stands still in it,
 * so a job with a `delay` is never due.
 */
export class Model {
  /** In the order of adding. */
  jobs: Modelled[] = [];
  /** Each a queue and a group, with a space between. */
  readonly parked = new Set<string>();

  add(added: readonly NewJob[]): Duplicate[] {
    return added.flatMap((job, index) => {
      const same = this.#find(job.id);
      const holder = same ?? this.#holderOf(job);
      if (!holder) this.jobs.push({ ...job, state: this.firstInOrder(job) ? 'blocked' : job.state });
      else if (job.rerun && !same) {
        holder[isLeased(holder.state) ? 'next' : 'data'] = job.data;
        if (holder.state === 'delayed' && holder.wakeAt !== undefined) this.#wake(holder);
        holder.wakeAt = undefined;
        if (job.debounce > 0) this.#putOff(holder, job.delay);
      }
      return holder ? [{ index, id: holder.id }] : [];
    });
  }

  claimable(queue: string): Modelled[] {
    return this.jobs
      .filter(
        (job) => job.state === 'waiting' && job.queue === queue && !this.parked.has(`${queue} ${job.group}`),
      )
      .sort((a, b) => b.priority - a.priority);
  }

  claim({ queue, names, count, caps, bytes = Infinity, after, except }: Omit<Claim, 'lease'>): StoredJob[] {
    const taken: Modelled[] = [];
    const lastTurns = new Map(after);
    const isCapped = ({ group, name }: StoredJob) =>
      group !== '' && taken.filter((job) => job.group === group).length >= (caps.get(name) ?? Infinity);
    while (taken.length < count) {
      if (taken.length > 0 && taken.reduce((sum, each) => sum + claimedBytes(each), 0) >= bytes) break;
      const open = this.claimable(queue).filter(
        (job) => names.includes(job.name) && !except?.includes(job.tenant) && !isCapped(job),
      );
      const equals = open.filter((job) => job.priority === open[0]?.priority);
      const last = lastTurns.get(equals[0]?.priority ?? 0);
      const tenants = equals.map((job) => job.tenant).sort();
      const tenant = tenants.find((each) => last === undefined || each > last) ?? tenants[0];
      const job = equals.find((each) => each.tenant === tenant);
      if (!job) break;
      job.state = 'claimed';
      lastTurns.set(job.priority, job.tenant);
      taken.push(job);
    }
    return taken;
  }

  settle({ job: { id }, state, attempts, delay, wake, discard }: Settlement): Refusal[] {
    const job = this.#find(id);
    if (!job || !isLeased(job.state)) return [{ id, reason: 'lost' }];
    if (job.next !== undefined && yieldsToRerun(state)) return [{ id, reason: 'rerun' }];
    if (!isFinal(state)) job.data = job.next ?? job.data;
    Object.assign(job, { state, attempts, next: undefined, wakeAt: wake?.events });
    if (state === 'retrying' || state === 'delayed') job.delay = Math.max(delay, job.delay);
    else if (state === 'waiting') this.#release(job);
    else this.#ended(job);
    this.#wakeIfMet(job);
    if (discard) this.remove(id);
    return [];
  }

  post(id: string, key: string, most: number): Posted {
    const job = this.#find(id);
    if (!job) return 'unknown';
    const { events = [] } = job;
    if (events.includes(key)) return 'posted';
    if (isFinal(job.state)) return 'finished';
    if (events.length >= most) return 'full';
    job.events = [...events, key];
    this.#wakeIfMet(job);
    return 'posted';
  }

  cancel(id: string): boolean {
    const job = this.#find(id);
    if (!job || isFinal(job.state)) return false;
    Object.assign(job, { state: 'cancelled', data: job.next ?? job.data, next: undefined });
    this.#ended(job);
    return true;
  }

  revive(id: string): boolean {
    const job = this.#find(id);
    if (job?.state !== 'dead' || this.#holderOf(job)) return false;
    if ((this.firstInOrder(job) ?? job) === job) this.#release(job);
    else job.state = 'blocked';
    job.attempts = 0;
    this.#countDown(job, -1);
    return true;
  }

  remove(id: string): boolean {
    const job = this.#find(id);
    if (!job || !isFinal(job.state)) return false;
    this.jobs = this.jobs.filter((each) => each !== job);
    this.#passKey(job);
    return true;
  }

  update({ id, priority, data, group, delay }: JobChange): boolean {
    const job = this.#find(id);
    if (!job || isLeased(job.state) || (isFinal(job.state) && job.state !== 'dead')) return false;
    job.priority = priority ?? job.priority;
    job.data = data ?? job.data;
    job.group = group ?? job.group;
    if (delay !== undefined) this.#putOff(job, delay);
    if (delay === 0 && (job.state === 'delayed' || job.state === 'retrying')) this.#release(job);
    return true;
  }

  /** The holder of a job's order key. */
  firstInOrder(job: Pick<StoredJob, 'queue' | 'ordered'>): Modelled | undefined {
    return this.#inOrder(job).find(({ state, hold }) =>
      state === 'dead' ? hold : state !== 'blocked' && !isFinal(state),
    );
  }

  #inOrder({ queue, ordered }: Pick<StoredJob, 'queue' | 'ordered'>): Modelled[] {
    return this.jobs.filter((job) => ordered !== '' && job.ordered === ordered && job.queue === queue);
  }

  #passKey(from: StoredJob): void {
    const next = this.#inOrder(from).find((job) => job.state === 'blocked');
    if (next && !this.firstInOrder(from)) this.#release(next);
  }

  #release(job: Modelled): void {
    job.state = job.delay > 0 ? 'delayed' : 'waiting';
  }

  #wakeIfMet(job: Modelled): void {
    if (job.state === 'delayed' && (job.events?.length ?? 0) >= (job.wakeAt ?? Infinity)) this.#wake(job);
  }

  #wake(job: Modelled): void {
    Object.assign(job, { state: 'waiting', delay: 0, wakeAt: undefined });
  }

  #putOff(job: Modelled, delay: number): void {
    job.delay = delay;
    if (job.state === 'waiting') this.#release(job);
  }

  #ended(job: StoredJob): void {
    this.#countDown(job, 1);
    this.#passKey(job);
  }

  #find(id: string): Modelled | undefined {
    return this.jobs.find((job) => job.id === id);
  }

  #holderOf({ name, key }: StoredJob): Modelled | undefined {
    return this.jobs.find((job) => key !== '' && job.key === key && job.name === name && !isFinal(job.state));
  }

  #countDown(child: StoredJob, by: number): void {
    const parent = this.#find(child.parent);
    if (parent?.state !== 'blocked') return;
    parent.children -= by;
    if (parent.children === 0) this.#release(parent);
  }
}
