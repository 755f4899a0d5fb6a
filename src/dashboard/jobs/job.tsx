import { useState } from 'preact/hooks';
import type { WireJob } from '../../main/http/wire.js';
import { ApiError, call, messageOf } from '../api/request.js';
import { useResource } from '../api/resource.js';
import { useCanWrite } from '../parts/action.js';
import { JsonCode } from '../parts/code.js';
import { Card, Empty, Loaded, Page } from '../parts/layout.js';
import { Badge } from '../parts/marks.js';
import { tell } from '../parts/toast.js';
import { linkTo, type Query } from '../route.js';
import { Children } from './children.js';
import { canEdit, Edit } from './edit.js';
import { Facts } from './facts.js';
import { isUnfinished, JobActions } from './job-actions.js';
import { Logs } from './logs.js';
import { SendEvent } from './send-event.js';
import { Steps, useSteps } from './steps.js';
import { Timeline } from './timeline.js';
import { isSuspended, Waits } from './waits.js';
import { Why } from './why.js';

async function download(id: string): Promise<void> {
  const whole = await call('GET /api/jobs/:id', { id, query: { full: true } });
  const href = URL.createObjectURL(new Blob([JSON.stringify(whole, null, 2)], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: `job-${id}.json` }).click();
  URL.revokeObjectURL(href);
}

function Details({ job }: { job: WireJob }) {
  const save = () => download(job.id).catch((error) => tell(messageOf(error), { failed: true }));
  const [isEditing, setEditing] = useState(false);
  const [eventName, setEventName] = useState<string | undefined>(undefined);
  const steps = useSteps(job);
  const canWrite = useCanWrite();
  const mayEdit = canWrite && canEdit(job);
  const onSend = canWrite && isUnfinished(job) ? setEventName : undefined;
  // The buttons that come and go with the state are first, so that they move no other.
  const actions = (
    <>
      {mayEdit && (
        <button type="button" aria-expanded={isEditing} onClick={() => setEditing(true)}>
          Edit
        </button>
      )}
      <JobActions jobs={[job]} />
      <button type="button" onClick={save}>
        Download
      </button>
    </>
  );
  return (
    <Page title={job.name} mark={<Badge state={job.state} />} aside={actions}>
      {isSuspended(job) ? <Waits job={job} onSend={onSend} /> : isUnfinished(job) && <Why job={job} />}
      {eventName !== undefined && (
        <SendEvent key={eventName} job={job} name={eventName} onClose={() => setEventName(undefined)} />
      )}
      {job.state === 'dead' && !job.deadLetter && (
        <p class="muted">
          Its error went to the code that ran it, so it is no dead letter and cannot be retried.
        </p>
      )}
      <Facts job={job} />
      {isEditing && <Edit job={job} onClose={() => setEditing(false)} />}
      {job.clipped && <p class="muted">Values that end in … are cut short. The download has them whole.</p>}
      <Steps job={job} page={steps} onSend={onSend} />
      <Children parent={job.id} hasSteps={Boolean(steps.value?.total)} />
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
          <Logs job={job} />
        </div>
      </div>
    </Page>
  );
}

export function Job({ query: { id = '' } }: { query: Query }) {
  const resource = useResource(
    id,
    (signal) => call('GET /api/jobs/:id', { id, query: {}, signal }),
    false,
    (job) => !job.clipped,
  );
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
  return <Loaded resource={resource}>{(job) => <Details job={job} />}</Loaded>;
}
