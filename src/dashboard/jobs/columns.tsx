import type { JobSummary } from '../../main/http/wire.js';
import { now } from '../api/live.js';
import { clip, duration, headline, NOTHING, oneLine } from '../format.js';
import { Badge, Meter, Moment } from '../parts/marks.js';
import type { Column } from '../parts/table.js';
import { linkTo, linkToJob } from '../route.js';
import { WaitsInBrief } from './waits.js';

/** Of its latest attempt. */
function runTime({ state, startedAt, finishedAt }: JobSummary): string {
  const end = state === 'running' ? now() : finishedAt;
  return startedAt === undefined || end === undefined ? NOTHING : duration(Math.max(0, end - startedAt));
}

/** The moment that matters in its state. */
export function When({ state, addedAt, dueAt, startedAt, finishedAt }: JobSummary) {
  if (finishedAt !== undefined)
    return (
      <>
        ended <Moment time={finishedAt} />
      </>
    );
  if (state === 'running' && startedAt !== undefined)
    return (
      <>
        started <Moment time={startedAt} />
      </>
    );
  if (state === 'delayed' && dueAt !== undefined && dueAt > now())
    return (
      <>
        due <Moment time={dueAt} />
      </>
    );
  return (
    <>
      added <Moment time={addedAt} />
    </>
  );
}

export const JobLink = ({ id, name }: JobSummary) => (
  <a href={linkToJob(id)}>
    {clip(name, 80)} <small class="mono">{clip(id, 60)}</small>
  </a>
);

export const JobData = (job: JobSummary) => (
  <>
    <div class="mono">{clip(oneLine(job.data)) || NOTHING}</div>
    <WaitsInBrief job={job} />
    {job.error && <small class="problem">{clip(headline(job.error))}</small>}
  </>
);

export const JobStanding = ({ state, progress }: JobSummary) => (
  <>
    <Badge state={state} />
    {state === 'running' && progress > 0 && <Meter value={progress} max={100} label="Progress" />}
  </>
);

export const JOB_COLUMNS: Column<JobSummary>[] = [
  { title: 'Job', kind: 'main', cell: JobLink },
  { title: 'Data', kind: 'text', cell: JobData },
  { title: 'State', cell: JobStanding },
  {
    title: 'Queue',
    cell: ({ queue, tenant }) => (
      <>
        {clip(queue, 30)}
        {tenant && (
          <small>
            for <a href={linkTo('jobs', { tenant })}>{clip(tenant, 20)}</a>
          </small>
        )}
      </>
    ),
  },
  { title: 'Attempts', kind: 'number', cell: ({ attemptCount }) => attemptCount },
  { title: 'Ran for', kind: 'number', cell: runTime },
  { title: 'When', kind: 'number', cell: (job) => <When {...job} /> },
];
