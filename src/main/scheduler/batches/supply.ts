import type { Answer, ClaimedJob } from '../claimed-job.js';
import { MAX_CLAIM } from '../prefetch-queue.js';
import type { LastTenants } from '../tenant-turns.js';
import type { Gathering } from './gathering.js';

/** The most jobs that gather on one connection. */
export const MAX_GATHERING = 20_000;

/** Claims for fewer tenants than this would be too small, so very large batches go short of jobs instead. */
const LEAST_TENANTS = 32;

/** Under a backlog, the milliseconds that a batch still gets to fill once other work has gone past it. */
const PASSED_OVER = 250;

/** Under a backlog, the most milliseconds that a batch waits for its next job. */
const UNFED = 1000;

/** A stretch of tenants that is claimed again and again. `from` is the number of the first such claim. */
interface Stretch {
  readonly after: LastTenants;
  readonly count: number;
  readonly from: number;
}

/**
 * How the claims of one queue fill its batches.
 *
 * A claim takes a job from each tenant in turn. A few tenants are met many times in one claim, so that asks for what
 * the batches lack. Many would each have a batch begun before any was full. So the claims go over one stretch of
 * tenants until its batches are full, and only then on to the next.
 */
export class Supply {
  /** By the key of their terms. */
  readonly gatherings = new Map<string, Gathering>();
  /** Those whose wait is over, and that a backlog may yet fill. */
  readonly overdue = new Set<Gathering>();
  /** Those that the latest claim added to. */
  readonly fed = new Set<Gathering>();
  /** The jobs whose terms wait for their schemas. */
  readonly validating = { count: 0, bytes: 0 };
  /** Counts the claims that were answered. */
  claims = 0;
  /** The last claim that brought something to start: a job that needs no batch, or the last job of one. */
  startable = 0;
  /** The latest claim may have left jobs in the store. */
  #hasBacklog = false;
  /** Of the batches that the latest claim brought jobs for, or 0. */
  #size = 0;
  /** It met more tenants than can gather at once, or did not get round them. */
  #isWide = false;
  #last: Stretch | undefined;
  #stretch: Stretch | undefined;

  /** `members` are those of the claim's jobs that run in batches. */
  answered({ jobs, count, after, claim }: Answer, members: readonly ClaimedJob[]): void {
    const last = members.at(-1);
    const full = jobs.length >= count;
    const tenants = last ? new Set(jobs.map(({ tenant }) => tenant)).size : 0;
    this.fed.clear();
    this.claims++;
    if (members.length < jobs.length) this.startable = this.claims;
    this.#hasBacklog =
      full || claim.cutShort || members.length >= (claim.caps.get(last?.job.name ?? '') ?? Infinity);
    this.#size = last?.handler.definition.batch?.size ?? 0;
    this.#isWide = tenants > this.#mostTenants || (full && tenants === jobs.length);
    this.#last = { after: after ?? new Map(), count, from: this.claims };
  }

  get #mostTenants(): number {
    return Math.max(Math.floor(MAX_GATHERING / this.#size), LEAST_TENANTS);
  }

  /** What to claim for this many starts. Without `after`, the turns go on as usual. */
  next(starts: number): { count: number; after?: LastTenants } {
    const size = this.#size;
    const fed = [...this.fed];
    const stretch = size > 0 && this.#isWide ? this.#nextStretch(fed) : undefined;
    this.#stretch = stretch;
    if (stretch) return stretch;
    if (size === 0) return { count: starts };
    if (this.#isWide) return { count: Math.min(starts * size, this.#mostTenants, MAX_CLAIM) };
    const missing = fed.reduce((sum, gathering) => sum + gathering.missing, 0);
    return { count: Math.min(missing + Math.max(starts - fed.length, 0) * size, MAX_CLAIM) };
  }

  /** Each claim of a stretch adds to one of the batches that it began with, so it ends. */
  #nextStretch(fed: readonly Gathering[]): Stretch | undefined {
    const current = this.#stretch;
    if (current) return fed.some(({ openedBy }) => openedBy <= current.from) ? current : undefined;
    const last = this.#last;
    if (!last || fed.length === 0) return undefined;
    const count = Math.min(Math.max(last.count, this.#size), this.#mostTenants, MAX_CLAIM);
    return count === last.count ? last : { after: last.after, count, from: this.claims + 1 };
  }

  /** When a batch whose wait is over goes as it is. `Infinity` leaves that to the claim that is under way. */
  deadlineOf({ queue, openedAt, fedAt, fedBy }: Gathering, wait: number, isAnswer: boolean): number {
    const isAsking = !isAnswer && (queue.claiming || queue.hinted > -Infinity);
    if (!this.#hasBacklog && !isAsking) return 0;
    if (this.startable > fedBy) return openedAt + Math.min(wait, PASSED_OVER);
    return queue.claiming && fedBy === this.claims ? Infinity : fedAt + UNFED;
  }
}
