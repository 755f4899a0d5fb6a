import { MAX_LOST } from '../drivers/stored-job.js';
import type { History } from '../store/history.js';

/** One lost lease is an ordinary deploy or crash. With this many, the job may be what kills its processes. */
export const SUSPECT_AFTER = 2;

export type Comeback = { kind: 'run' } | { kind: 'wait'; delay: number } | { kind: 'give up' };

/**
 * What follows for a job whose leases have run out `lost` times. The jobs that died together come back at
 * different times, ever further apart, so the one that is to blame soon dies alone. `random` is from 0 up to 1.
 */
export function decideComeback(
  lost: number,
  history: Pick<History, 'waitedOut'>,
  lease: number,
  random: number,
): Comeback {
  if (lost >= MAX_LOST) return { kind: 'give up' };
  if (lost < SUSPECT_AFTER || history.waitedOut === lost) return { kind: 'run' };
  return { kind: 'wait', delay: timeApart(lost, lease, random) };
}

/** How long a job stays away once it has been cut short this many times. */
export const timeApart = (times: number, lease: number, random: number): number =>
  times < SUSPECT_AFTER ? 0 : Math.round(lease * (times - 1) * (0.5 + random));

/** Counts a stop for a place that was not renewed, which the job itself may cause. Returns whether it may run again. */
export function countLapse(history: Pick<History, 'lapses'>): boolean {
  const lapses = (history.lapses ?? 0) + 1;
  history.lapses = lapses < MAX_LOST ? lapses : undefined;
  return lapses < MAX_LOST;
}
