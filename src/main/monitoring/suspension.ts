import { formatDuration } from '../../shared/duration.js';
import type { JobRecord } from '../../shared/record.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { History } from '../store/history.js';
import { isEndless, waitsOf } from '../store/record.js';
import { quoted } from './words.js';

type Waits = NonNullable<JobRecord['waitingFor']>;

export const describeWaits = (waits: Waits): string =>
  waits.map(({ kind, name }) => `the ${kind} ${quoted(name)}`).join(', ');

/** If a job is suspended at `time`: what it waits for, also as words that follow its name. */
export function suspensionOf(
  job: StoredJob,
  time: number,
): { predicate: string; waitingFor: Waits; until?: number } | undefined {
  const waitingFor =
    job.state === 'delayed' && job.dueAt > time && waitsOf(job, new History(job.trail))?.slice();
  if (!waitingFor) return undefined;
  const predicate = `is suspended, and waits for ${describeWaits(waitingFor)}`;
  if (isEndless(job, job.dueAt)) return { predicate, waitingFor };
  const latest = waitingFor.every(({ kind }) => kind === 'sleep') ? '' : ' at the latest';
  const goesOn = `It goes on in ${formatDuration(Math.ceil(job.dueAt - time))}${latest}`;
  return { predicate: `${predicate}. ${goesOn}`, waitingFor, until: Math.round(job.dueAt) };
}
