import { codeOf, toError } from '../../shared/failure.js';
import type { JobRecord } from '../../shared/record.js';
import type { Mill } from '../mill/mill.js';

type Outcome = Pick<JobRecord, 'state' | 'result' | 'error'>;
type Waiter = (outcome: Promise<Outcome>) => void;

export const isOver = ({ state }: JobRecord): boolean =>
  state === 'completed' || state === 'dead' || state === 'cancelled';

/** Requests that wait for jobs. The mill cannot stop waiting, so it waits once for a job however many ask. */
export class Waits {
  readonly #waiters = new Map<string, Set<Waiter>>();

  constructor(private readonly mill: Mill) {}

  /** Resolves to `undefined` if the job has not ended in time. */
  outcomeOf(id: string, timeout: number): Promise<Outcome | undefined> {
    const waiters = this.#waiters.get(id) ?? this.#watch(id);
    return new Promise((resolve) => {
      const waiter = (outcome?: Promise<Outcome>) => {
        waiters.delete(waiter);
        clearTimeout(timer);
        resolve(outcome);
      };
      const timer = setTimeout(waiter, timeout).unref();
      waiters.add(waiter);
    });
  }

  #watch(id: string): Set<Waiter> {
    const waiters = new Set<Waiter>();
    const outcome = this.#outcome(id);
    const tell = () => {
      this.#waiters.delete(id);
      for (const waiter of waiters) waiter(outcome);
    };
    outcome.then(tell, tell);
    this.#waiters.set(id, waiters);
    return waiters;
  }

  async #outcome(id: string): Promise<Outcome> {
    try {
      return { state: 'completed', result: await this.mill.result(id), error: undefined };
    } catch (error) {
      // A job may die of any error, such as its child's cancellation, so the code decides only without a record.
      const job = await this.mill.get(id);
      if (job && isOver(job)) return job;
      const code = codeOf(error);
      if (code === 'RESULT_GONE' || code === 'MILL_CLOSED' || code === 'STORE_FAILED') throw error;
      if (code === 'JOB_CANCELLED') return { state: 'cancelled', result: undefined, error: undefined };
      return { state: 'dead', result: undefined, error: toError(error) };
    }
  }
}
