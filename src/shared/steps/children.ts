import { decode } from '../codec/decode.js';
import type { Types } from '../codec/types.js';
import { codeOf, decodeError } from '../failure.js';
import type { Link } from '../job/link.js';
import type { JobTarget } from '../job-target.js';
import type { Captured } from '../plugins/plugins.js';
import { type ChildGroup, itemId, type StepEntry } from './entries.js';
import type { Open } from './stretch.js';
import { isFailure, outcomesIn } from './waits.js';

/** A call of `job.run` or `job.runMany`. */
export interface ChildCall {
  readonly method: 'job.run' | 'job.runMany';
  /** The child as it was given, and its name. */
  readonly target: JobTarget;
  readonly job: string;
  readonly items: readonly unknown[];
  readonly options: object;
  readonly captured: Captured | undefined;
}

/**
 * Adds children unless they are there, and resolves to the entry that says so. Their ids are stored first, so a run
 * that is cut short anywhere leaves enough for the next to find them, and for a cancellation.
 */
export async function addChildren(
  link: Link,
  { journal, waits }: Open,
  entry: StepEntry,
  { job, items, options, captured }: ChildCall,
): Promise<StepEntry> {
  let children: ChildGroup | undefined = entry.children;
  if (children?.added) return entry;
  if (!children || !(await journal.call('hasJob', itemId(children.id, 0)))) {
    const { id = crypto.randomUUID(), endedBefore = waits.ended } = children ?? {};
    children = { job, id, count: items.length, endedBefore, added: false };
    await journal.save([{ ...entry, children }]);
    await link.call('addChildren', job, items, { ...options, id }, captured).catch((error) => {
      if (codeOf(error) === 'ADD_UNCERTAIN' || codeOf(error) === 'STORE_FAILED') journal.fault ??= { error };
      throw error;
    });
  }
  const added = { ...entry, children: { ...children, added: true } };
  await journal.save([added]);
  return added;
}

export const settledChildren = (entry: StepEntry, types: Types): PromiseSettledResult<unknown>[] =>
  outcomesIn(entry).map((outcome) =>
    isFailure(outcome)
      ? { status: 'rejected', reason: decodeError(outcome.error) }
      : { status: 'fulfilled', value: decode(outcome, true, types) },
  );

/** Their results, or the error of the first that failed. */
export const resultsOfChildren = (entry: StepEntry, types: Types): unknown[] =>
  settledChildren(entry, types).map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
