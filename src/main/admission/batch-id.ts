import { aName, type Check, refuse } from '../../shared/checks.js';
import { InvalidOptionError } from '../../shared/errors.js';
import type { JobRow } from '../store/job-row.js';
import type { JobStore } from '../store/job-store.js';
import { holdersOf } from '../store/taken-ids.js';

/** It leaves room for an item's index. */
const LONGEST = 240;

const PAGE = 1000;

export const aBatchId: Check<string> = (value, what) => {
  const id = aName(value, what);
  return id.length <= LONGEST ? id : refuse(what, `at most ${LONGEST} characters`, value);
};

/**
 * Whether a call of `addMany` with these ids has been made before. Any one record shows that: were the missing jobs added
 * again, they would run twice, and an `onDone` job would wait for children that have finished.
 */
export async function wasAdded(rows: readonly JobRow[], { driver }: JobStore, tx: unknown): Promise<boolean> {
  for (let from = 0; from < rows.length; from += PAGE) {
    const names = new Map(rows.slice(from, from + PAGE).map(({ id, name }) => [id, name]));
    const [holder] = await holdersOf([...names.keys()], driver.records, tx);
    if (!holder) continue;
    const name = names.get(holder.id);
    if (name === holder.name) return true;
    throw new InvalidOptionError(
      `The jobs "${name}" were not added: job "${holder.name}" holds the id "${holder.id}". All jobs share one set of ids.`,
    );
  }
  return false;
}
