import { isolated } from '../../shared/async-context.js';
import { now } from '../../shared/clock.js';
import { decodeError, toError } from '../../shared/failure.js';
import { JobContext } from '../../shared/job/context.js';
import type { Link } from '../../shared/job/link.js';
import type { Park } from '../drivers/driver.js';
import { isFinal } from '../drivers/stored-job.js';
import type { BackgroundTasks } from '../runtime/background-tasks.js';
import type { Events } from '../runtime/events.js';
import type { Connection } from '../store/connection.js';
import { type Hint, WorkHints } from '../store/hints.js';
import { dataOf, toRecord } from '../store/record.js';
import { groupKey } from '../store/settler.js';
import type { ClaimedJob } from './claimed-job.js';
import type { Outcome } from './outcome.js';

/** Outcomes that may call for a poll share one within this many milliseconds. */
const SOON = 50;

/** Who hears of outcomes, beside their callers. */
export interface Audience {
  readonly events: Events;
  readonly background: BackgroundTasks;
  /** The link through which a `failed` hook reaches the mill. */
  linkFor(job: ClaimedJob, attempt: number): Link;
}

/** Tells callers, listeners, `failed` hooks and other processes of a batch that the store has taken. */
export function announce(
  outcomes: readonly Outcome[],
  parks: readonly Park[],
  connection: Connection,
  audience: Audience,
): void {
  const work = new WorkHints();
  const awaited: string[] = [];
  // A job that went into a parked group cannot be claimed until its park is due.
  const parked =
    parks.length > 0 ? new Set(parks.map(({ queue, group }) => groupKey(queue, group))) : undefined;
  let mayHaveReleased = false;
  for (const outcome of outcomes) {
    const { job, state } = outcome;
    if (connection.onlooker?.follows(job.id))
      connection.onlooker.moved(job, { ...outcome, dueAt: connection.time.toEpoch(now()) + outcome.delay });
    if (!isFinal(state)) {
      if (state !== 'waiting') work.due(outcome.delay);
      // What a suspended job waits for may have happened meanwhile.
      if (state !== 'retrying' && !parked?.has(groupKey(job.queue, outcome.group)))
        work.ready(job.queue, job.priority);
      // A duplicate may have put it off, and polls left out its expiry while it was leased.
      if (job.key || job.expiresAt) work.due(SOON);
      announceRetry(outcome, audience.events);
      continue;
    }
    mayHaveReleased ||= Boolean(job.parent);
    if (job.ordered) {
      // The next job of its key is most likely waiting, and at the same priority. A poll finds any other.
      work.ready(job.queue, job.priority);
      work.due(SOON);
    }
    if (!announceEnd(outcome, audience) && outcome.claimed.policy.awaited) awaited.push(job.id);
  }
  for (const { duration } of parks) work.due(duration);
  // Another process may be the one that works the parent's queue.
  if (mayHaveReleased) work.due(0);
  const remote: Hint[] = awaited.length > 0 ? [{ kind: 'finished', ids: awaited }] : [];
  connection.hints.tell(work.hints);
  if (connection.durable) connection.hints.send(remote.concat(work.hints));
}

function announceRetry(outcome: Outcome, events: Events): void {
  if (!outcome.failure || !events.wants('retrying')) return;
  const { job, claimed, delay } = outcome;
  const dueAt = (claimed.history.attempts.at(-1)?.finishedAt ?? 0) + delay;
  events.emit(
    'retrying',
    toRecord(job, claimed.connection.types, { ...outcome, state: delay > 0 ? 'retrying' : 'waiting', dueAt }),
  );
}

/** Returns whether a caller was waiting. */
function announceEnd(outcome: Outcome, audience: Audience): boolean {
  const { job, state, failure, claimed, attempts } = outcome;
  const { events } = audience;
  const event = failure ? 'dead' : 'completed';
  const heard = events.wants(event);
  if (heard) events.emit(event, toRecord(job, claimed.connection.types, outcome));
  const { awaited, named } = claimed.policy;
  const forCallerAlone = !failure && (outcome.discard || (awaited === true && !named && !job.key));
  const delivered = claimed.connection.finished(job, failure, outcome.result, forCallerAlone);
  if (!failure) return delivered;
  if (!heard && !delivered && state === 'dead') {
    const tries = `${attempts} attempt${attempts === 1 ? '' : 's'}`;
    events.log.error(
      `Job ${JSON.stringify(job.name)} (${JSON.stringify(job.id)}) is a dead letter after ${tries}.`,
      // As it is stored, since what a job threw on this thread may hold credentials.
      decodeError(outcome.error),
    );
  }
  if (claimed.handler.definition.failed) {
    const hook = isolated(() => callFailed(outcome, failure, audience));
    audience.background.track(hook, claimed.policy.timeout, job.queue);
  }
  return delivered;
}

async function callFailed(
  { job, claimed, attempts }: Outcome,
  error: Error,
  audience: Audience,
): Promise<void> {
  const link = audience.linkFor(claimed, attempts);
  try {
    const context = new JobContext(link);
    await link.plugins.around(context, link.captured, 'failed', () =>
      claimed.handler.definition.failed?.(error, dataOf(job, link.plugins.types), context),
    );
    await link.owed;
  } catch (thrown) {
    audience.events.report(toError(thrown));
  }
}
