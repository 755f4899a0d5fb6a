import { decode } from '../../shared/codec/decode.js';
import { PermanentError, ResultGoneError } from '../../shared/errors.js';
import { encodeError, toError } from '../../shared/failure.js';
import { snapshotText } from '../../shared/snapshot.js';
import { type ChildOutcome, itemId } from '../../shared/steps/entries.js';
import { MAX_STORED_BYTES } from '../../shared/steps/limits.js';
import type { GroupEnd, GroupQuery } from '../../shared/steps/protocol.js';
import { isFinal, type StoredJob } from '../drivers/stored-job.js';
import { BATCH_BYTES } from '../store/batches.js';
import type { JobStore } from '../store/job-store.js';
import type { JournalStore, Retry } from '../store/journal-store.js';
import { cancellationOf } from '../store/results.js';

interface GroupStore extends JobStore {
  readonly journals: JournalStore;
  revived(count: number): void;
}

const MAX_PAGE = 1000;

const idsOf = ({ id, count, only }: GroupQuery, from = 0, to = only?.length ?? count): string[] =>
  Array.from({ length: to - from }, (_, at) => itemId(id, only?.[from + at] ?? from + at));

function outcomeOf(child: StoredJob, { durable, types }: GroupStore): ChildOutcome {
  if (child.state === 'cancelled') return { error: encodeError(cancellationOf(child)) };
  if (child.state !== 'completed') return { error: child.error };
  if (durable) return child.result as string;
  try {
    const result = decode(child.result, false, types);
    return snapshotText(result, types, 'result', `Job "${child.name}" returned a result`);
  } catch (error) {
    return { error: encodeError(toError(error)) };
  }
}

const gone = (id: string): ChildOutcome => ({
  error: encodeError(
    new ResultGoneError(`The record of child "${id}" was deleted before its parent had read it.`),
  ),
});

/**
 * Resolves to the outcomes of a group of children, or to nothing if one is unfinished. They mostly finish in order, so
 * the last are read first, and then ever more at a time.
 */
export async function endOf(
  group: GroupQuery,
  connection: GroupStore,
  retry: Retry,
): Promise<GroupEnd | undefined> {
  const { length } = group.only ?? { length: group.count };
  const outcomes = new Array<ChildOutcome | undefined>(length);
  let [finishedAt, bytes] = [0, 0];
  for (let to = length, page = 8; to > 0; ) {
    const from = Math.max(to - page, 0);
    const ids = idsOf(group, from, to);
    const children = await retry(() => Promise.all(ids.map((id) => connection.journals.lookUp(id))));
    if (children.some((child) => child && !isFinal(child.state))) return undefined;
    for (const [at, child] of children.entries()) {
      const outcome = child ? outcomeOf(child, connection) : group.only ? undefined : gone(ids[at] as string);
      outcomes[from + at] = outcome;
      bytes += typeof outcome === 'string' ? outcome.length : (outcome?.error.length ?? 0);
      finishedAt = Math.max(finishedAt, child?.finishedAt ?? 0);
    }
    if (bytes > MAX_STORED_BYTES) {
      throw new PermanentError(
        `The results of the ${length} children "${group.job}" are over the ${MAX_STORED_BYTES} bytes that a job may ` +
          'have in its steps. Store large values elsewhere, and return their address.',
      );
    }
    to = from;
    page = Math.max(
      Math.min(page * 16, MAX_PAGE, Math.floor((BATCH_BYTES * (length - to)) / (bytes + 1))),
      1,
    );
  }
  return { finishedAt, outcomes };
}

/** Retries the dead letters among the children that had failed. */
export async function reviveFailed(group: GroupQuery, connection: GroupStore, retry: Retry): Promise<void> {
  const { driver } = connection;
  for (const ids = idsOf(group); ids.length > 0; ) {
    const page = ids.splice(0, MAX_PAGE);
    connection.revived((await retry(() => driver.records.revive(page))).length);
  }
}
