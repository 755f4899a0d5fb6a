import { AddUncertainError, InvalidOptionError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { Records } from '../drivers/driver.js';
import type { NewJob, StoredJob } from '../drivers/stored-job.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { Call } from './call.js';

/** The brief records of the jobs that hold these ids. A call in the caller's transaction is never made again. */
export function holdersOf(ids: string[], records: Records, tx: unknown): Promise<StoredJob[]> {
  const read = () => records.get(ids, { brief: true, tx });
  return tx === undefined ? retryTransient(read) : read();
}

/**
 * Answers calls of one job whose `id` is in use. Each joins the job that holds it, unless that has another name:
 * the caller's work would be dropped, and it would get another job's result.
 */
export async function answerTakenIds(calls: readonly Call[], records: Records, tx: unknown): Promise<void> {
  const ids = new Set(calls.map(({ jobs }) => (jobs as NewJob).id));
  let whyUnknown = 'That job was removed before its name could be read.';
  const holders = await holdersOf([...ids], records, tx).catch((error) => {
    whyUnknown = toError(error).message;
    return [];
  });
  const names = new Map(holders.map(({ id, name }) => [id, name]));
  for (const call of calls) {
    const { id, name } = call.jobs as NewJob;
    const holder = names.get(id);
    if (holder === name) call.accepted(id);
    else if (holder === undefined) {
      call.refused(new AddUncertainError(`Job "${name}" found its id "${id}" in use. ${whyUnknown}`, id));
    } else {
      const advice = `All jobs share one set of ids, so give it one such as "${name}:${id}".`;
      const message = `Job "${name}" was not added: job "${holder}" holds the id "${id}". ${advice}`;
      call.refused(new InvalidOptionError(message));
    }
  }
}
