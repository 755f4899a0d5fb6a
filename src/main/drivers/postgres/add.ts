import { sizeOf } from '../../../shared/codec/payload.js';
import type { AddContext, Duplicate } from '../driver.js';
import type { NewJob } from '../stored-job.js';
import type { Call, Database } from './database.js';
import { sqlState, UNIQUE_VIOLATION } from './failure.js';
import { inParts } from './parts.js';
import { fromNewJob } from './rows.js';

export async function add(
  database: Database,
  jobs: readonly NewJob[],
  { tx, hint }: AddContext,
): Promise<Duplicate[]> {
  const parts = inParts(jobs, ({ data }) => sizeOf(data));
  const addAll = async (call: Call, fresh: boolean): Promise<Duplicate[]> => {
    let duplicates: Duplicate[] = [];
    let offset = 0;
    for (const part of parts) {
      if (fresh) await call('add_fresh', JSON.stringify(part.map((job) => fromNewJob(job))), hint);
      else duplicates = duplicates.concat(await addUnique(call, part, offset, hint));
      offset += part.length;
    }
    return duplicates;
  };

  // A job with a generated id and no key is a duplicate only when a call is repeated.
  const fresh = jobs.every((job) => job.serial && !job.key);
  if (tx !== undefined) return addAll(database.callIn(tx), fresh);
  const commit = (asFresh: boolean): Promise<Duplicate[]> =>
    parts.length === 1
      ? addAll(database.call, asFresh)
      : database.transaction((call) => addAll(call, asFresh), parts.length);
  try {
    return await commit(fresh);
  } catch (error) {
    if (sqlState(error) !== UNIQUE_VIOLATION) throw error;
    return commit(false);
  }
}

async function addUnique(
  call: Call,
  jobs: readonly NewJob[],
  offset: number,
  hint?: string,
): Promise<Duplicate[]> {
  // With one id twice, the order of the call decides which job is kept, so it is left as it is.
  const sortable = new Set(jobs.map(({ id }) => id)).size === jobs.length;
  const batch = jobs.map((job) => fromNewJob(job, sortable ? job.key || job.id : undefined));
  const reruns = jobs.some(({ rerun }) => rerun);
  const rows = await call('add_unique', JSON.stringify(batch), reruns, hint);
  return rows
    .map(([index, id]) => ({ index: offset + Number(index), id: String(id) }))
    .sort((a, b) => a.index - b.index);
}
