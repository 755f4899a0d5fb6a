import { decode } from '../../shared/codec/decode.js';
import { AddUncertainError, StoreError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { JobHandle } from '../admission/callers.js';
import type { Plan } from '../admission/plan.js';
import type { Core } from '../mill/core.js';
import type { Terms } from './entry.js';
import type { Outcome } from './tick.js';

/** A run's id names its tick, so the successor of a process that died after adding it adds a duplicate. */
export const runId = (schedule: string, tick: number): string => `${schedule}:${tick}`;

/** The schedule that a job is a run of, if its id looks like that of one. */
export const scheduleOf = (jobId: string): string | undefined => /^(.+):\d{13}$/s.exec(jobId)?.[1];

/** Under `overlap: 'skip'` it makes a run a duplicate of one that is unfinished. */
const keyOf = ({ id, overlap }: Terms) => (overlap === 'skip' ? `threadmill:schedule:${id}` : undefined);

/** Adds a run that belongs to no tick. */
export function addRunNow(core: Core, terms: Terms): Promise<JobHandle> {
  const options = { key: keyOf(terms), ...terms.options };
  return core.admission.add(terms.job, decode(terms.data), options, { scheduledFor: Date.now() });
}

/** Adds the runs of ticks. */
export class Runs {
  /** Thousands of runs may be due at once, and differ only in their ids, keys and data. */
  #latest: { terms: Terms; tick: number; plan: Plan } | undefined;

  constructor(private readonly core: Core) {}

  /** Resolves to what became of the last of them. */
  add(terms: Terms, ticks: readonly number[]): Promise<Outcome> {
    const adding = ticks.map((tick) => this.#addOne(terms, tick));
    return adding.length === 1 ? (adding[0] as Promise<Outcome>) : Promise.all(adding).then(lastOf);
  }

  #addOne(terms: Terms, tick: number): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const id = runId(terms.id, tick);
      const accepted = (existing = id) => resolve(existing === id ? 'added' : 'overlaps');
      const refused = (error: Error) => {
        // A store may come back, and the tick waits for it. A full queue or refused data costs this tick alone.
        if (error instanceof StoreError || error instanceof AddUncertainError) return reject(error);
        error.message = `Schedule "${terms.id}" lost its tick of ${new Date(tick).toISOString()}. ${error.message}`;
        this.core.events.report(error);
        resolve('refused');
      };
      try {
        const plan = this.#planFor(terms, tick, id);
        this.core.admission.submit(plan, decode(terms.data), { jobs: undefined, accepted, refused });
      } catch (error) {
        refused(toError(error));
      }
    });
  }

  #planFor(terms: Terms, tick: number, id: string): Plan {
    const call = { id, key: keyOf(terms), ...terms.options };
    const latest = this.#latest;
    if (latest?.tick === tick && alike(latest.terms, terms)) return { ...latest.plan, call };
    const plan = this.core.admission.plan(terms.job, call, { scheduledFor: tick });
    this.#latest = { terms, tick, plan };
    return plan;
  }
}

const lastOf = (outcomes: Outcome[]): Outcome => outcomes.at(-1) ?? 'refused';

const alike = (a: Terms, b: Terms): boolean =>
  a.job === b.job && JSON.stringify(a.options) === JSON.stringify(b.options);
