import { type Payload, sizeOf, weightOf } from '../../shared/codec/payload.js';
import { SLOTS } from '../../shared/lane/slots.js';
import { type Handler, UNKNOWN_RUN_TIME } from '../registry/registry.js';

// How much work a lane is handed at a time. All figures are milliseconds.

/** A lane holds about this much work: enough to outlast a busy main thread, little enough to keep order. */
export const BATCH_TIME = 20;

/** After a job this long, the pause until the next one is handed over is negligible. */
const LONG_JOB = UNKNOWN_RUN_TIME;

/** What even an empty job costs. */
const SHORTEST = 0.001;

/** The size that a job's data counts for. On the way to a process, buffers cost as much as text. */
export const weightFor = ({ target }: Handler, data: Payload): number =>
  target.runIn === 'process' ? sizeOf(data) : weightOf(data);

/** What a job is expected to cost its thread: its run time so far, and reading its data. */
export const costOf = (runTime: number, size: number): number => runTime + SHORTEST + size / 100_000;

/** A moving average. One long run among short ones is soon forgotten. */
export function nextRunTime(average: number, sample: number): number {
  if (average === UNKNOWN_RUN_TIME) return Math.min(sample, 2 * LONG_JOB);
  return average + (Math.min(sample, 2 * LONG_JOB) - average) / 4;
}

/** How many more jobs of one cost fit in a lane that holds `depth` jobs and `load` milliseconds of work. */
export function capacity(depth: number, load: number, cost: number): number {
  if (cost >= LONG_JOB || load >= LONG_JOB) return depth === 0 ? 1 : 0;
  // One job to run and one behind it, so that the thread never waits for the main thread.
  return Math.min(Math.max(Math.floor((BATCH_TIME - load) / cost), 2 - depth, 0), SLOTS - depth);
}

/** Whether a job has run so much longer than expected that the jobs behind it should go elsewhere. */
export const isOverdue = (runningFor: number, cost = 0): boolean => runningFor > 2 * cost + BATCH_TIME;
