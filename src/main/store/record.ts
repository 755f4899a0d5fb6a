import { decode } from '../../shared/codec/decode.js';
import { holdsMovedBuffers, isSpent } from '../../shared/codec/payload.js';
import type { Types } from '../../shared/codec/types.js';
import { LONGEST_DURATION } from '../../shared/duration.js';
import { JobExpiredError } from '../../shared/errors.js';
import { decodeError } from '../../shared/failure.js';
import type { AttemptRecord, JobRecord, JobState, LogEntry } from '../../shared/record.js';
import { hasExpired, STORED_STATES, type StoredJob, type StoredState } from '../drivers/stored-job.js';
import { stampOf } from './captured-in-data.js';
import { History, type LogLine } from './history.js';

/** How each stored state appears to users. */
export const STATE_OF: Record<StoredState, JobState> = {
  blocked: 'delayed',
  delayed: 'delayed',
  retrying: 'delayed',
  waiting: 'waiting',
  claimed: 'waiting',
  running: 'running',
  completed: 'completed',
  failed: 'dead',
  dead: 'dead',
  cancelled: 'cancelled',
};

export const storedStatesOf = (state: JobState): StoredState[] =>
  STORED_STATES.filter((stored) => STATE_OF[stored] === state);

/** The part of a job that changes as it runs. */
export type Standing = Pick<StoredJob, 'state' | 'startedAt' | 'finishedAt' | 'result' | 'error'> & {
  readonly dueAt?: number | undefined;
  readonly trail: string | History;
};

export const historyOf = ({ trail, startedAt }: Standing): History =>
  typeof trail === 'string' ? new History(trail, startedAt > 0) : trail;

/** What a `delayed` job waits for. A duplicate's data voids the waits, though the trail has them until the job runs. */
export function waitsOf(job: StoredJob, { waitingFor, suspendedWith }: History): History['waitingFor'] {
  const stamp = waitingFor && job.key && stampOf(job.data);
  return stamp && stamp !== suspendedWith ? undefined : waitingFor;
}

/** A wait with no timeout is stored as the longest delay. */
export const isEndless = ({ addedAt }: StoredJob, dueAt: number): boolean =>
  dueAt - addedAt > 0.99 * LONGEST_DURATION;

export const dataOf = ({ data }: StoredJob, types: Types): unknown =>
  holdsMovedBuffers(data) ? undefined : decode(data, false, types.lenient);

/** The error of a job for which `hasExpired` holds. It is not stored. */
export const expiryOf = ({ name, expiresAt }: StoredJob): Error =>
  new JobExpiredError(`Job "${name}" expired: it had not started by ${new Date(expiresAt).toISOString()}.`);

/** A job as users see it. `standing` is for a job that has moved on since it was read. */
export function toRecord(
  job: StoredJob,
  types: Types,
  standing: Standing = job,
  data = dataOf(job, types),
): JobRecord {
  const history = historyOf(standing);
  const state = STATE_OF[standing.state];
  const finishedAt = standing.finishedAt || undefined;
  const attempts: AttemptRecord[] = history.attempts.map((each) => ({ ...each, error: errorOf(each.error) }));
  if (standing.startedAt) attempts.push({ startedAt: standing.startedAt, finishedAt, error: undefined });
  const waitingFor = standing.state === 'delayed' ? waitsOf(job, history) : undefined;
  const hasDueTime = state === 'delayed' && !(waitingFor && isEndless(job, standing.dueAt ?? 0));
  return {
    id: job.id,
    name: job.name,
    queue: job.queue,
    state,
    deadLetter: standing.state === 'dead',
    priority: job.priority,
    key: job.key || undefined,
    tenant: job.tenant || undefined,
    ordered: job.ordered || undefined,
    parent: job.parent || undefined,
    data,
    result: isSpent(standing.result) ? undefined : decode(standing.result, false, types.lenient),
    error: hasExpired(job) ? expiryOf(job) : errorOf(standing.error),
    progress: history.progress,
    progressDetail: decode(history.detail ?? '', true, types.lenient),
    addedAt: job.addedAt,
    dueAt: (hasDueTime && standing.dueAt && Math.round(standing.dueAt)) || undefined,
    waitingFor: waitingFor?.map((wait) => ({ ...wait })),
    expiresAt: (attempts.length === 0 && job.expiresAt) || undefined,
    finishedAt,
    attemptCount: history.forgotten + attempts.length,
    attempts,
    logs: history.logs.map((line) => entryOf(line, types)),
    droppedLogs: history.droppedLogs ?? 0,
  };
}

/** A record goes out with every line that a job logs, so each line is decoded only once. */
const entries = new WeakMap<object, LogEntry>();

export function entryOf(line: LogLine, types: Types): LogEntry {
  const entry = entries.get(line) ?? {
    ...line,
    values: decode(line.values, true, types.lenient) as unknown[],
  };
  entries.set(line, entry);
  return entry;
}

const errorOf = (text: string): Error | undefined => (text ? decodeError(text) : undefined);
