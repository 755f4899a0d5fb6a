import { now } from '../../shared/clock.js';
import { toError } from '../../shared/failure.js';
import type { JobUse } from '../../shared/limit-use.js';
import { type Account, type Charge, EVERY_KEY, groupFor, isFixed } from '../permits/charge.js';
import { chargesOfJob, type LimitSettings } from '../permits/job-charges.js';
import { startsAtOnce } from '../permits/ledger.js';
import type { Request, Widest } from '../permits/limit-store.js';
import type { Handler, Registry } from '../registry/registry.js';
import type { ClaimedJob } from './claimed-job.js';
import { MAX_CLAIM } from './prefetch-queue.js';

export const NO_CAPS: ReadonlyMap<string, number> = new Map();

const isKeyed = ({ key }: JobUse): boolean => typeof key === 'function';

/** What the jobs of one connection ask of limits, and how many of them are worth claiming at a time. */
export class JobRequests {
  /** Of the jobs whose data has no part in it. */
  readonly #fixed = new Map<Handler, Request>();
  /** By job name, a reading of `now`: until then a limit that all its groups share is used up. */
  readonly #closedUntil = new Map<string, number>();

  constructor(
    readonly settings: LimitSettings,
    private readonly registry: Registry,
    private readonly widest: Widest,
  ) {}

  /**
   * The charges of a job's own limits. The owner is its group, which the job itself lacks if its producer had no
   * definition. An error is for a job that no limit could ever allow.
   */
  of({ job, handler, policy, request }: ClaimedJob): Request | Error | Promise<Request | Error> {
    if (request) return request;
    const { name, tenant } = job;
    const fixed = this.#fixed.get(handler);
    if (fixed)
      return tenant ? { charges: fixed.charges, owner: groupFor(name, fixed.charges, tenant) } : fixed;
    const { definition } = handler;
    const requestFor = (charges: Charge[]): Request => {
      const own = { charges, owner: charges.length > 0 || tenant ? groupFor(name, charges, tenant) : '' };
      if (!tenant && (definition.limit?.every(isFixed) ?? true)) this.#fixed.set(handler, own);
      return own;
    };
    try {
      const charges = chargesOfJob(this.settings, definition, job, policy.validated === true);
      return charges instanceof Promise ? charges.then(requestFor, toError) : requestFor(charges);
    } catch (error) {
      return toError(error);
    }
  }

  /** By name, the most jobs to claim from one group: as many as could start at once, in `most` calls at most. */
  caps(most: number, uncapped: ReadonlySet<string>): ReadonlyMap<string, number> {
    const { limited } = this.registry;
    if (limited.length === 0) return NO_CAPS;
    const time = now();
    const capOf = (name: string) => {
      const { limit = [], batch } = this.registry.get(name).definition;
      if ((this.#closedUntil.get(name) ?? 0) > time) return 0;
      const calls = uncapped.has(name)
        ? MAX_CLAIM
        : Math.min(most, ...limit.map((use) => this.#mostAtOnce(use)));
      return calls * (batch?.size ?? 1);
    };
    return new Map(limited.map((name) => [name, capOf(name)]));
  }

  /** Stops the claiming of a job whose groups all share the account that refused one. Returns whether it did. */
  close({ handler, queue }: ClaimedJob, full: Account, until: number): boolean {
    const { name, limit = [] } = handler.definition;
    const isShared = (use: JobUse) =>
      use.name === full.limit.name && (full.key === EVERY_KEY || !isKeyed(use));
    if (!(queue.tenantTurns.areTaken || limit.some(isKeyed)) || !limit.some(isShared)) return false;
    this.#closedUntil.set(name, until);
    return true;
  }

  reopen({ definition }: Handler): void {
    this.#closedUntil.delete(definition.name);
  }

  #mostAtOnce({ name, cost }: JobUse): number {
    const limit = this.settings.limits?.get(name);
    return limit ? startsAtOnce(this.widest.of(limit), typeof cost === 'number' ? cost : 1) : MAX_CLAIM;
  }
}
