import type { ComponentChildren } from 'preact';
import type { WireJob } from '../../main/http/wire.js';
import { clip, oneLine } from '../format.js';
import { Meter, Moment } from '../parts/marks.js';
import { linkTo, linkToJob } from '../route.js';

const Fact = ({ title, children }: { title: string; children: ComponentChildren }) => (
  <div>
    <dt>{title}</dt>
    <dd>{children}</dd>
  </div>
);

export const Facts = ({ job }: { job: WireJob }) => (
  <dl class="card facts">
    <Fact title="Id">
      <span class="mono">{job.id}</span>
    </Fact>
    <Fact title="Queue">
      <a href={linkTo('jobs', { queue: job.queue })}>{clip(job.queue)}</a>
    </Fact>
    {job.key && <Fact title="Key">{clip(job.key)}</Fact>}
    {job.tenant && (
      <Fact title="Tenant">
        <a href={linkTo('jobs', { tenant: job.tenant })}>{clip(job.tenant)}</a>
      </Fact>
    )}
    {job.ordered && <Fact title="Order key">{clip(job.ordered)}</Fact>}
    {job.parent && (
      <Fact title="Parent">
        <a class="mono" href={linkToJob(job.parent)}>
          {job.parent}
        </a>
      </Fact>
    )}
    <Fact title="Priority">{job.priority}</Fact>
    <Fact title="Attempts">{job.attemptCount}</Fact>
    <Fact title="Added">
      <Moment time={job.addedAt} />
    </Fact>
    {job.expiresAt !== undefined && job.finishedAt === undefined && (
      <Fact title="Expires">
        <Moment time={job.expiresAt} />
      </Fact>
    )}
    {job.finishedAt !== undefined && (
      <Fact title="Ended">
        <Moment time={job.finishedAt} />
      </Fact>
    )}
    {(job.progress > 0 || job.progressDetail !== undefined) && (
      <Fact title="Progress">
        <Meter value={job.progress} max={100} label="Progress" /> {Math.round(job.progress)}%
        {job.progressDetail !== undefined && (
          <small class="mono">{clip(oneLine(job.progressDetail), 1000)}</small>
        )}
      </Fact>
    )}
  </dl>
);
