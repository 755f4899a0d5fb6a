import { JobIndex } from '../drivers/job-index.js';
import type { JobIdentity } from '../drivers/stored-job.js';
import { Bag } from '../runtime/bag.js';
import type { ClaimedJob, Queue } from './claimed-job.js';
import { isQueued, noCounts, State } from './states.js';

const {
  Claimed,
  Asking,
  Ready,
  Booked,
  Blocked,
  Gathering,
  Batched,
  Handed,
  Running,
  Interrupted,
  Stopping,
  Done,
} = State;

const anyOf = (...states: State[]): number => states.reduce<number>((mask, state) => mask | (1 << state), 0);

/** By state, the states that may follow it. A new job comes from `Done`. */
const NEXT = [
  anyOf(Asking, Done),
  anyOf(Claimed, Ready, Booked, Done),
  anyOf(Claimed, Blocked, Handed, Done),
  anyOf(Ready, Done),
  anyOf(Claimed, Ready, Gathering, Done),
  anyOf(Batched, Done),
  anyOf(Blocked, Done),
  anyOf(Claimed, Ready, Running, Interrupted, Stopping, Done),
  anyOf(Claimed, Ready, Interrupted, Stopping, Done),
  anyOf(Stopping, Done),
  anyOf(Done),
  0,
];

const WITHOUT_PERMIT = anyOf(Claimed, Blocked, Done);

/** Every job that this process has claimed from one store. It alone changes a job's state. */
export class JobTable {
  readonly counts = noCounts();
  /** Of the data of the jobs that stand in their queues, or are `Blocked`. */
  bytes = 0;
  readonly running = new Bag<ClaimedJob>();
  /** A later claim of a job takes the place of an earlier one whose code has yet to stop. */
  readonly #byId = new JobIndex<ClaimedJob>();

  /** `changed` hears of the queue of each job that moves. */
  constructor(private readonly changed: (queue: Queue) => void) {}

  get(job: JobIdentity | string): ClaimedJob | undefined {
    return this.#byId.get(job);
  }

  /** A batch stands for its members. */
  filter(which: (job: ClaimedJob) => boolean): ClaimedJob[] {
    const found: ClaimedJob[] = [];
    for (const job of this.#byId.values()) if (job.state !== Batched && which(job)) found.push(job);
    return found;
  }

  /** Picks among the members of the batches that have not started. */
  filterMembers(which: (job: ClaimedJob) => boolean): ClaimedJob[] {
    const found: ClaimedJob[] = [];
    if (this.counts[Batched] === 0) return found;
    for (const job of this.#byId.values())
      if (job.batch && job.batch.state <= Handed && which(job)) found.push(job);
    return found;
  }

  add(job: ClaimedJob, state: State): void {
    this.#byId.set(job.job, job);
    this.#enter(job, state, false);
  }

  /** Keeps the queue's order, the counts, the indexes, the job's permits and its batch in step with its state. */
  move(job: ClaimedJob, to: State): void {
    const { state: from, queue } = job;
    if (!((NEXT[from] as number) & (1 << to)))
      throw new Error(`Job ${job.job.id} cannot go from state ${from} to ${to}.`);
    this.counts[from]--;
    queue.counts[from]--;
    if (from === Running) this.running.delete(job);
    else if (from === Blocked) this.#countBlocked(queue, -job.size);
    else if (isQueued(from) && !isQueued(to)) {
      queue.remove(job);
      queue.bytes -= job.size;
      this.bytes -= job.size;
    }
    this.#enter(job, to, isQueued(from));
    if (job.permit && WITHOUT_PERMIT & (1 << to)) {
      job.permit.release();
      job.permit = undefined;
    }
    if (job.callPermits && !job.isInLane) {
      for (const permit of job.callPermits.values()) permit.spend();
      job.callPermits = undefined;
    }
    if (to === Done && this.#byId.get(job.job) === job) this.#byId.take(job.job);
    if (from === Gathering || from === Batched) job.leave();
    if (job.watchers) for (const watcher of job.watchers) watcher();
  }

  #enter(job: ClaimedJob, state: State, wasQueued: boolean): void {
    const { queue } = job;
    if (state === Running) this.running.add(job);
    else if (state === Blocked) this.#countBlocked(queue, job.size);
    else if (isQueued(state) && !wasQueued) {
      queue.insert(job);
      queue.bytes += job.size;
      this.bytes += job.size;
    }
    job.state = state;
    if (state !== Done) {
      this.counts[state]++;
      queue.counts[state]++;
    }
    if (state !== Running && state !== Handed) this.changed(queue);
  }

  #countBlocked(queue: Queue, bytes: number): void {
    queue.blockedBytes += bytes;
    this.bytes += bytes;
  }
}
