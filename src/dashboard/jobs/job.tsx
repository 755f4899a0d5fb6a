import type { Explanation, WireJob } from '../../main/http/wire.js';
import { ApiError, call, messageOf } from '../api/request.js';
import { useResource } from '../api/resource.js';
import { clip } from '../format.js';
import { JsonCode } from '../parts/code.js';
import { Icon } from '../parts/icon.js';
import { Card, Empty, Loaded, Page } from '../parts/layout.js';
import { Badge } from '../parts/marks.js';
import { tell } from '../parts/toast.js';
import { linkTo, type Query } from '../route.js';
import { Facts } from './facts.js';
import { isUnfinished, JobActions } from './job-actions.js';
import { Logs } from './logs.js';
import { Timeline } from './timeline.js';

async function read(id: string, signal: AbortSignal): Promise<{ job: WireJob; why?: Explanation }> {
  const job = await call('GET /api/jobs/:id', { id, query: {}, signal });
  const isWaiting = job.state === 'waiting' || job.state === 'delayed';
  return { job, why: isWaiting ? await call('GET /api/jobs/:id/explain', { id, signal }) : undefined };
}

async function download(id: string): Promise<void> {
  const whole = await call('GET /api/jobs/:id', { id, query: { full: true } });
  const href = URL.createObjectURL(new Blob([JSON.stringify(whole, null, 2)], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: `job-${id}.json` }).click();
  URL.revokeObjectURL(href);
}

function Details({ job, why }: { job: WireJob; why?: Explanation }) {
  const save = () => download(job.id).catch((error) => tell(messageOf(error), { failed: true }));
  const actions = (
    <>
      <button type="button" onClick={save}>
        Download
      </button>
      <JobActions jobs={[job]} />
    </>
  );
  return (
    <Page title={job.name} mark={<Badge state={job.state} />} aside={actions}>
      {why && (
        <div class="notice">
          <Icon name="clock" />
          <p>
            <strong>Why it is waiting.</strong> {clip(why.message, 600)}
          </p>
        </div>
      )}
      {job.state === 'dead' && !job.deadLetter && (
        <p class="muted">
          Its error went to the code that ran it, so it is no dead letter and cannot be retried.
        </p>
      )}
      <Facts job={job} />
      {job.clipped && <p class="muted">Values that end in … are cut short. The download has them whole.</p>}
      <div class="pair">
        <Timeline job={job} />
        <div class="stack">
          <Card title="Data">
            {job.data === undefined ? <p class="none">It has no data.</p> : <JsonCode value={job.data} />}
          </Card>
          {job.result !== undefined && (
            <Card title="Result">
              <JsonCode value={job.result} />
            </Card>
          )}
          <Logs lines={job.logs} mayGrow={isUnfinished(job)} />
        </div>
      </div>
    </Page>
  );
}

export function Job({ query: { id = '' } }: { query: Query }) {
  const resource = useResource(id, (signal) => read(id, signal));
  if (resource.error instanceof ApiError && resource.error.status === 404) {
    return (
      <Page title="Job">
        <Empty title="There is no such job">
          It may have been removed, or be older than the history that is kept.{' '}
          <a href={linkTo('jobs')}>See all jobs</a>
        </Empty>
      </Page>
    );
  }
  return <Loaded resource={resource}>{(found) => <Details {...found} />}</Loaded>;
}
