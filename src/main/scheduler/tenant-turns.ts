import type { StoredJob } from '../drivers/stored-job.js';
import { inTurns } from '../drivers/turns.js';
import { State } from './states.js';

/** Priorities may be timestamps, so the turns of only this many are remembered. */
const PRIORITIES = 16;

/** By priority, the tenant whose turn was last. */
export type LastTenants = ReadonlyMap<number, string>;

function note(turns: Map<number, string>, { priority, tenant }: StoredJob): void {
  if (!turns.has(priority) && turns.size >= PRIORITIES) turns.delete(turns.keys().next().value as number);
  turns.set(priority, tenant);
}

export interface Seated {
  readonly job: StoredJob;
  readonly state: State;
  /** Among equal priorities, the lowest starts first. It is 0 in a queue that has met no tenant. */
  turn: number;
  readonly isInTurn: boolean;
  readonly batch: Seated | undefined;
}

/** Whose turn it is in one queue. The store keeps no turns: each claim says where it is to go on. */
export class TenantTurns {
  /** It is replaced, never changed, so that a later claim can begin where an earlier one did. */
  #claimed = new Map<number, string>();
  /** From when the queue first meets a tenant. Until then its jobs need no turns. */
  #started: Map<number, string> | undefined;
  /** The job that was claimed last, until it starts. */
  #newest: Seated | undefined;
  #count = 0;

  get areTaken(): boolean {
    return this.#started !== undefined;
  }

  /** For the next claim. Jobs that went back unstarted have not used their turns, but those still in hand will. */
  after(queue: { first(count: number): readonly Seated[] }): LastTenants {
    if (this.#newest?.state !== State.Done) return this.#claimed;
    const turns = new Map(this.#started);
    for (const { job, isInTurn } of queue.first(Infinity)) if (isInTurn) note(turns, job);
    return turns;
  }

  /** Jobs without a tenant use a turn too, or small claims would never get past them. */
  claimed(jobs: readonly StoredJob[]): void {
    if (!this.#started && jobs.some((job) => job.tenant)) this.#started = new Map(this.#claimed);
    // Of any higher priority, the claim has taken all that there was.
    const last = jobs.at(-1) as StoredJob;
    if (this.#claimed.get(last.priority) === last.tenant) return;
    this.#claimed = new Map(this.#claimed);
    note(this.#claimed, last);
  }

  /** Puts a job that was just claimed behind those in hand. */
  seat(entry: Seated): void {
    if (!this.#started) return;
    entry.turn = ++this.#count;
    this.#newest = entry;
  }

  /**
   * Deals the turns anew, so that a tenant who has just come need not wait for all the jobs in hand. Those of the latest
   * claim that are still `gathering` stay behind, or their batches would take the turns of all the tenants between.
   */
  deal<Entry extends Seated>(entries: readonly Entry[], gathering: readonly Entry[]): Entry[] {
    const byJob = new Map(entries.map((entry) => [entry.job, entry]));
    const dealt = inTurns([...byJob.keys()], this.#started).map((job) => byJob.get(job) as Entry);
    for (const entry of [...dealt, ...gathering]) entry.turn = ++this.#count;
    return dealt;
  }

  used(entry: Seated): void {
    if (!this.#started) return;
    if (entry === (this.#newest?.batch ?? this.#newest)) this.#newest = undefined;
    if (entry.isInTurn) note(this.#started, entry.job);
  }
}
