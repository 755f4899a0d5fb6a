import type { BulkAction } from '../../portable/job-filter.js';
import { holdsMovedBuffers } from '../../shared/codec/payload.js';
import { has } from '../drivers/features.js';
import { isFinal, type StoredJob } from '../drivers/stored-job.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Cancellations } from '../store/cancellations.js';
import type { JobStore } from '../store/job-store.js';

export interface ChangeableStore extends JobStore {
  readonly cancellations: Cancellations;
  revived(count: number): void;
}

export interface ChangesHost {
  readonly runtime: Runtime;
  /** Awaited before records are deleted. One of them may be a schedule's only sign that its run was added. */
  beforeRemoval(connection: JobStore, ids: readonly string[]): Promise<void>;
}

/** A job as it was last read. */
export type Seen = Pick<StoredJob, 'id' | 'state' | 'position' | 'finishedAt' | 'data' | 'hold'>;

/** What can be done to jobs. Each resolves to how many it was done to. */
export type Changes = Record<BulkAction, (connection: ChangeableStore, jobs: Seen[]) => Promise<number>>;

export const idsOf = (jobs: readonly { id: string }[]): string[] => jobs.map((job) => job.id);

/** A broker without records cannot look a job up, but it finds those that are dead as it acts on them. */
export async function lookUp(connection: JobStore, ids: readonly string[]): Promise<Seen[]> {
  const { traits, records } = connection.driver;
  await connection.synced();
  if (has(traits, 'records')) return retryTransient(() => records.get(ids, { brief: true }));
  return ids.map((id) => ({ id, state: 'dead', position: 0, finishedAt: 0, data: '', hold: false }));
}

export function changesOf({ runtime, beforeRemoval }: ChangesHost): Changes {
  const cancel: Changes['cancel'] = async ({ cancellations }, jobs) =>
    jobs.length > 0 ? (await cancellations.cancel(idsOf(jobs))).length : 0;

  return {
    cancel,
    async retry(connection, jobs) {
      runtime.assertOpen();
      const dead = jobs.filter((job) => job.state === 'dead' && !holdsMovedBuffers(job.data));
      // A store may revive a long list in parts, and the first job of an order key takes it.
      const revived = await changeOnce(
        connection,
        'revive',
        dead.sort((a, b) => a.position - b.position),
      );
      connection.revived(revived);
      return revived;
    },
    async remove(connection, jobs) {
      const final = jobs.filter((job) => isFinal(job.state));
      const unfinished = jobs.filter((job) => !isFinal(job.state));
      const cancelled = await cancel(connection, unfinished);
      const ended = unfinished.length > 0 ? await lookUp(connection, idsOf(unfinished)) : [];
      await connection.cancellations.looked;
      await beforeRemoval(connection, idsOf(jobs));
      const removed = await changeOnce(connection, 'remove', final);
      const nowFinal = ended.filter((job) => isFinal(job.state));
      const alsoRemoved = await changeOnce(connection, 'remove', nowFinal);
      // Its order key has gone to the next job.
      if ([...final, ...nowFinal].some((job) => job.hold && job.state === 'dead'))
        connection.hints.publish({ kind: 'due', in: 0 });
      // Under a small `keep`, a cancelled job's record may be gone already.
      return removed + Math.max(cancelled, alsoRemoved);
    },
  };
}

const endingOf = ({ position, finishedAt }: Seen): string => `${position} ${finishedAt}`;

/**
 * Revives or removes final jobs, and resolves to how many that was. A try that failed may have done the work,
 * and a job may have died again since. So the next try counts those that have changed, and leaves them alone.
 */
async function changeOnce({ driver }: JobStore, change: 'revive' | 'remove', jobs: Seen[]): Promise<number> {
  const { records, traits } = driver;
  if (jobs.length === 0) return 0;
  return retryTransient(async (isRepeat) => {
    const current = isRepeat && has(traits, 'records') && (await records.get(idsOf(jobs), { brief: true }));
    const endings = current && new Set(current.map(endingOf));
    const left = endings ? jobs.filter((job) => endings.has(endingOf(job))) : jobs;
    return jobs.length - left.length + (await records[change](idsOf(left))).length;
  });
}
