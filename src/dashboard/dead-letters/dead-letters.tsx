import { useState } from 'preact/hooks';
import type { DeadSelection } from '../../main/http/api.js';
import type { DeadGroup } from '../../main/http/wire.js';
import { call } from '../api/request.js';
import { useResource } from '../api/resource.js';
import { clip, count, headline, plural } from '../format.js';
import { JobList } from '../jobs/job-list.js';
import { Aim } from '../parts/aim.js';
import { Filters } from '../parts/filters.js';
import { Empty, Loaded, Page } from '../parts/layout.js';
import { Moment } from '../parts/marks.js';
import { type Column, Table } from '../parts/table.js';
import { linkTo, linkToJob, type Query } from '../route.js';
import { BulkActions } from './bulk-actions.js';
import { readGroups } from './groups.js';

const FIRST_REQUESTS = 10;

type Filter = Pick<DeadSelection, 'queue' | 'name' | 'connection'>;

const columnsFor = (filter: Filter, more: string): Column<DeadGroup>[] => [
  {
    title: 'Error',
    kind: 'main',
    cell: ({ id, name, queues, error }) => (
      <a class="wrapped" href={linkTo('dead-letters', { ...filter, group: id })}>
        {clip(headline(error), 240)}
        <small>
          {clip(name, 80)} in {clip(queues.join(', '), 80)}
        </small>
      </a>
    ),
  },
  { title: 'Jobs', kind: 'number', cell: (group) => <b class="tally">{count(group.count) + more}</b> },
  { title: 'First', kind: 'number', cell: ({ firstAt }) => <Moment time={firstAt} /> },
  {
    title: 'Latest',
    kind: 'number',
    cell: ({ newestId, lastAt }) => (
      <a href={linkToJob(newestId)}>
        <Moment time={lastAt} />
      </a>
    ),
  },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (group) => (
      <BulkActions
        selection={{ ...filter, group: group.id }}
        what={`${more && 'at least '}${plural(group.count, 'dead letter')} of "${clip(group.name, 60)}"`}
      />
    ),
  },
];

function AllGroups({ filter }: { filter: Filter }) {
  const [requests, setRequests] = useState(FIRST_REQUESTS);
  const [isAimedAt, setAimedAt] = useState(false);
  const read = (signal: AbortSignal) => readGroups(filter, requests, signal);
  const resource = useResource(JSON.stringify([filter, requests]), read, isAimedAt);
  const total = resource.value?.groups.reduce((sum, group) => sum + group.count, 0) ?? 0;
  const what = `${resource.value?.isPartial ? 'at least ' : ''}${plural(total, 'dead letter')}`;
  const selection = filter.queue || filter.name ? filter : { ...filter, all: true };
  return (
    <Page
      title="Dead letters"
      aside={total > 0 && <BulkActions selection={selection} what={what} suffix=" all" />}
    >
      <div class="toolbar">
        <Filters />
      </div>
      <Loaded resource={resource}>
        {({ groups, isPartial }) => (
          <section class="card" aria-label="Groups">
            <header class="list-head">
              <span class="muted">Grouped by job and error: {what}</span>
              {isPartial && (
                <button type="button" onClick={() => setRequests(requests * 4)}>
                  Count older ones
                </button>
              )}
            </header>
            {groups.length === 0 ? (
              <Empty title="No dead letters">A job that has used up its attempts is kept here.</Empty>
            ) : (
              <Aim onChange={setAimedAt}>
                <Table
                  rows={groups}
                  columns={columnsFor(filter, isPartial ? '+' : '')}
                  keyOf={({ id }) => id}
                />
              </Aim>
            )}
          </section>
        )}
      </Loaded>
    </Page>
  );
}

function OneGroup({ filter, query }: { filter: Filter; query: Query }) {
  const selection = { ...filter, group: query.group };
  return (
    <Page
      title="Dead letters with one error"
      mark={<a href={linkTo('dead-letters', filter)}>All groups</a>}
      aside={<BulkActions selection={selection} what="every dead letter of this group" suffix=" all" />}
    >
      <JobList
        key={JSON.stringify(query)}
        query={query}
        readPage={(paging, signal) =>
          call('GET /api/dead-letters', { query: { ...selection, ...paging }, signal })
        }
      />
    </Page>
  );
}

export function DeadLetters({ query }: { query: Query }) {
  const { queue, name, connection } = query;
  const filter = { queue, name, connection };
  return query.group ? <OneGroup filter={filter} query={query} /> : <AllGroups filter={filter} />;
}
