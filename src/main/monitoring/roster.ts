import { DEFAULT_POOL } from '../../shared/definition.js';
import { codeOf } from '../../shared/failure.js';
import type { Alert, WorkerStats } from '../../shared/stats.js';
import type { CellChange } from '../drivers/driver.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { JobStore } from '../store/job-store.js';
import type { QueueRates } from './flow.js';
import type { QueueTimings } from './timings.js';
import type { Workload } from './workload.js';

/** The version is in the prefix, so that two formats can share a store during a deploy. */
const PREFIX = 'worker:1:';

/** What a worker tells the other processes of itself, in a cell that expires soon after it dies. */
export interface Report {
  worker: WorkerStats;
  timings: QueueTimings;
  /** The store's, for a process that has not watched long enough to have its own. */
  rates: QueueRates | undefined;
  alerts: Alert[];
  /** An older release sends none. */
  workload?: Workload;
}

/** A broker without `state` has no cells. Its workers then know only of themselves. */
function unlessUnsupported(error: unknown): undefined {
  if (codeOf(error) !== 'UNSUPPORTED') throw error;
}

export async function announce(
  { driver, lease }: JobStore,
  report: Report,
  more: CellChange[],
): Promise<void> {
  const cell = { key: PREFIX + report.worker.id, value: JSON.stringify(report), ttl: lease };
  await driver.cells.swap([cell, ...more]).catch(unlessUnsupported);
}

export async function withdraw({ driver }: JobStore, id: string): Promise<void> {
  await driver.cells.swap([{ key: PREFIX + id, value: null }]).catch(unlessUnsupported);
}

/** The reports of a connection's live workers, and the store's time. */
export async function readRoster({
  driver,
  durable,
}: JobStore): Promise<{ time: number; reports: Report[] }> {
  const cells = durable
    ? await retryTransient(() => driver.cells.read({ prefix: PREFIX })).catch(unlessUnsupported)
    : undefined;
  return {
    time: cells?.now ?? Date.now(),
    reports: Array.from(cells?.values.values() ?? [], toReport),
  };
}

function toReport(text: string): Report {
  const report: Report = JSON.parse(text);
  const { threads } = report.worker;
  // A worker of version 0.1.0 has one pool, and reports only its threads.
  const size = { min: threads.total, max: threads.total };
  report.worker.pools ??= [{ name: DEFAULT_POOL, runIn: 'thread', ...size, ...threads, recycled: 0 }];
  return report;
}
