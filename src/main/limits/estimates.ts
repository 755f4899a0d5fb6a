import type { Charge } from '../permits/charge.js';
import type { Permit } from '../permits/permit.js';
import type { ClaimedJob } from '../scheduler/claimed-job.js';

/** A job may make any number of calls and charge for none. An estimate that is forgotten stays counted. */
const MOST_CALLS = 1000;

interface Estimate {
  readonly permit: Permit;
  readonly charge: Charge;
}

interface Granted {
  readonly permit: Permit | undefined;
  readonly open: Estimate[];
  /** By limit: the key of its latest call. */
  readonly keys: Map<string, string>;
}

/** The costs that running jobs were granted, for their own starts and their throttled calls, until they are settled. */
export class Estimates {
  readonly #byJob = new WeakMap<ClaimedJob, Granted>();

  addCall(job: ClaimedJob, permit: Permit): void {
    const { open, keys } = this.#of(job);
    for (const { limit, key } of permit.charges) keys.set(limit.name, key);
    open.push(...estimatesIn(permit));
    if (open.length > 2 * MOST_CALLS) open.splice(0, MOST_CALLS);
  }

  /** The key under which a job has a limit, or else that of its latest call under it. */
  keyOf(job: ClaimedJob, name: string): string | undefined {
    return job.permit?.charges.find((charge) => isOf(charge, name))?.key ?? this.#of(job).keys.get(name);
  }

  /**
   * Takes out the estimate that a true cost replaces. Calls may overlap, so it is not known which is meant. With
   * the smallest, no call that is still under way counts for less than it was granted.
   */
  take(job: ClaimedJob, name: string, key: string): Estimate | undefined {
    const { open } = this.#of(job);
    let least: Estimate | undefined;
    for (const each of open) {
      const { charge } = each;
      if (isOf(charge, name) && charge.key === key && charge.cost <= (least?.charge.cost ?? Infinity))
        least = each;
    }
    if (least) open.splice(open.indexOf(least), 1);
    return least;
  }

  /** A job that begins again, after another has ended its thread, has a new permit. */
  #of(job: ClaimedJob): Granted {
    const { permit } = job;
    const known = this.#byJob.get(job);
    if (known && known.permit === permit) return known;
    const attempt = { permit, open: permit ? estimatesIn(permit) : [], keys: new Map() };
    this.#byJob.set(job, attempt);
    return attempt;
  }
}

const isOf = ({ limit }: Charge, name: string): boolean => limit.kind === 'limit' && limit.name === name;

const estimatesIn = (permit: Permit): Estimate[] =>
  permit.charges.filter(({ cost }) => cost > 0).map((charge) => ({ permit, charge }));
