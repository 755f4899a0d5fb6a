import { useLayoutEffect, useState } from 'preact/hooks';
import type { JobSummary, WirePage } from '../../main/http/wire.js';
import { call } from '../api/request.js';
import { type Resource, usePage } from '../api/resource.js';
import { clip } from '../format.js';
import { Icon } from '../parts/icon.js';
import { Card, Loaded } from '../parts/layout.js';
import { Pager } from '../parts/pager.js';
import { linkTo } from '../route.js';
import { JobData, JobLink, JobStanding, When } from './columns.js';

const PAGE = 10;

interface ChildrenPage extends Resource<WirePage> {
  /** Those that led to this page, its own last. */
  cursors: string[];
  setCursors(cursors: string[]): void;
}

function useChildren(parent: string, { held = false, isCheap = false } = {}): ChildrenPage {
  const [cursors, setCursors] = useState<string[]>([]);
  const cursor = cursors.at(-1);
  const page = usePage(
    cursor ?? '',
    (signal) => call('GET /api/jobs', { query: { parent, cursor, limit: PAGE }, signal }),
    held,
    ({ jobs }) => isCheap && jobs.every((job) => !job.clipped),
  );
  return { ...page, cursors, setCursors };
}

function Child({ job }: { job: JobSummary }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <div class="child">
        <button
          type="button"
          class="plain"
          aria-label={`Children of ${clip(job.id, 60)}`}
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          <Icon name="unfold" />
        </button>
        <div class="name">
          <JobLink {...job} />
        </div>
        <div class="data">
          <JobData {...job} />
        </div>
        <div>
          <JobStanding {...job} />
        </div>
        <div class="when">
          <When {...job} />
        </div>
      </div>
      {isOpen && <Grandchildren parent={job.id} />}
    </li>
  );
}

function Branch({ page }: { page: ChildrenPage }) {
  const { cursors, setCursors } = page;
  return (
    <Loaded resource={page}>
      {({ jobs, cursor }) => (
        <>
          <ul class="tree">
            {jobs.map((job) => (
              <Child key={job.id} job={job} />
            ))}
          </ul>
          {jobs.length === 0 && <p class="none">It has no {cursors.length > 0 && 'older '}children.</p>}
          {(cursor || cursors.length > 0) && (
            <Pager
              turns={{
                Newest: cursors.length > 0 && (() => setCursors([])),
                Newer: cursors.length > 0 && (() => setCursors(cursors.slice(0, -1))),
                Older: cursor !== undefined && (() => setCursors([...new Set([...cursors, cursor])])),
              }}
            >
              Page {cursors.length + 1}
            </Pager>
          )}
        </>
      )}
    </Loaded>
  );
}

const Grandchildren = ({ parent }: { parent: string }) => (
  <div class="branch">
    <Branch page={useChildren(parent)} />
  </div>
);

/**
 * The jobs that a job runs, or that it follows as their `onDone` job, and on request theirs. One that has none can get
 * some only by a step.
 */
export function Children({ parent, hasSteps }: { parent: string; hasSteps: boolean }) {
  const [hasNone, setHasNone] = useState(false);
  const page = useChildren(parent, { held: hasNone && !hasSteps, isCheap: !hasNone });
  const isEmpty = page.value?.jobs.length === 0 && page.cursors.length === 0;
  useLayoutEffect(() => setHasNone(isEmpty), [isEmpty]);
  const links = (
    <span class="links">
      <a href={linkTo('jobs', { parent, state: 'dead' })}>See the dead</a>
      <a href={linkTo('jobs', { parent })}>See all</a>
    </span>
  );
  return (
    page.value &&
    !isEmpty && (
      <Card title="Children" aside={links}>
        <Branch page={page} />
      </Card>
    )
  );
}
