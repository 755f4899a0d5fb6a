import { now } from '../../shared/clock.js';
import { formatDuration } from '../../shared/duration.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { JobStore } from '../store/job-store.js';
import { explainHalt } from './explain-halt.js';
import type { Explanation } from './explanation.js';
import { describeHolder, findHolder } from './holder.js';
import { suspensionOf } from './suspension.js';
import { because, quoted } from './words.js';

/** It gives no `startsAt`, since no store counts the jobs of a key that go before one. */
export async function explainOrdered(store: JobStore, job: StoredJob): Promise<Explanation> {
  const { ordered, tenant } = job;
  const [holder] = await Promise.all([
    findHolder(store, job),
    tenant && store.durable && store.pauses.refresh(),
  ]);
  if (holder?.state !== 'dead' && store.pauses.hasTenant(tenant))
    return explainHalt(job, { kind: 'tenant', tenant });
  const behind = `is behind its order key ${quoted(ordered)}`;
  if (!holder || holder.id === job.id)
    return because(job, 'ordered', `${behind}, which is passing to its next job`, { ordered });
  const time = store.time.toEpoch(now());
  const doing = suspensionOf(holder, time)?.predicate ?? doingOf(holder, holder.dueAt - time);
  const predicate = `${behind}, which job ${quoted(holder.name)} (${quoted(holder.id)}) holds. That job ${doing}`;
  return because(job, 'ordered', predicate, { ordered, holder: describeHolder(holder) });
}

function doingOf({ state, attempts }: StoredJob, dueIn: number): string {
  if (state === 'dead') return 'is a dead letter, and keeps the key until it is retried or removed';
  if (state === 'running') return 'is running';
  if (dueIn <= 0 || (state !== 'delayed' && state !== 'retrying')) return 'is waiting to start';
  const due = `is due in ${formatDuration(Math.ceil(dueIn))}`;
  return state === 'delayed' ? due : `is backing off, and attempt ${attempts + 1} ${due}`;
}
