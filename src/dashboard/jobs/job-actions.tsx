import type { JobSummary } from '../../main/http/wire.js';
import { now } from '../api/live.js';
import { call, messageOf } from '../api/request.js';
import { plural } from '../format.js';
import { Action } from '../parts/action.js';

export const isUnfinished = ({ state }: JobSummary): boolean =>
  state === 'waiting' || state === 'delayed' || state === 'running';

type Route =
  | 'POST /api/jobs/:id/retry'
  | 'POST /api/jobs/:id/run'
  | 'POST /api/jobs/:id/cancel'
  | 'DELETE /api/jobs/:id';

/** Jobs move on by themselves, so some may refuse. The rest are still done, and the error says how many. */
async function callEach(route: Route, jobs: JobSummary[], done: string): Promise<string> {
  const outcomes = await Promise.allSettled(jobs.map(({ id }) => call(route, { id })));
  const refusals = outcomes.filter((outcome) => outcome.status === 'rejected');
  const all = plural(jobs.length, 'job');
  if (!refusals[0]) return `${done} ${all}.`;
  throw new Error(`${done} ${jobs.length - refusals.length} of ${all}. ${messageOf(refusals[0].reason)}`);
}

interface Props {
  jobs: JobSummary[];
  onDone?(): void;
}

/** Each action applies to those of the jobs that it can. */
export function JobActions({ jobs, onDone }: Props) {
  const dead = jobs.filter(({ deadLetter }) => deadLetter);
  const unfinished = jobs.filter(isUnfinished);
  // A suspended job would only go back to its wait.
  const later = jobs.filter((job) => job.state === 'delayed' && !job.waitingFor && (job.dueAt ?? 0) > now());
  const on = (some: JobSummary[], route: Route, done: string) => () =>
    callEach(route, some, done).finally(onDone);
  const these = (some: JobSummary[]) => (some.length === 1 ? 'this job' : plural(some.length, 'job'));
  return (
    <>
      {dead.length > 0 && <Action label="Retry" run={on(dead, 'POST /api/jobs/:id/retry', 'Retried')} />}
      {later.length > 0 && (
        <Action label="Run now" run={on(later, 'POST /api/jobs/:id/run', 'Ended the delay of')} />
      )}
      {unfinished.length > 0 && (
        <Action
          label="Cancel"
          question={{
            title: `Cancel ${these(unfinished)}?`,
            consequence: 'A job that is running is stopped. A cancelled job cannot be retried.',
            verb: 'Yes, cancel',
          }}
          run={on(unfinished, 'POST /api/jobs/:id/cancel', 'Cancelled')}
        />
      )}
      {jobs.length > 0 && (
        <Action
          danger
          label="Remove"
          question={{
            title: `Remove ${these(jobs)}?`,
            consequence: 'Data, results and logs are deleted for good. An unfinished job is cancelled first.',
            verb: 'Remove',
          }}
          run={on(jobs, 'DELETE /api/jobs/:id', 'Removed')}
        />
      )}
    </>
  );
}
