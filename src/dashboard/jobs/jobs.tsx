import { useLayoutEffect, useState } from 'preact/hooks';
import type { JobState } from '../../main/http/wire.js';
import { stats } from '../api/live.js';
import { call } from '../api/request.js';
import { compact } from '../format.js';
import { Filters, linkWith } from '../parts/filters.js';
import { Page } from '../parts/layout.js';
import { go, type Query } from '../route.js';
import { useWatched } from '../watched.js';
import { JobList } from './job-list.js';

const STATES: JobState[] = ['waiting', 'running', 'delayed', 'completed', 'dead', 'cancelled'];

function StateChoice({ query }: { query: Query }) {
  const all = useWatched(stats);
  // Stats know queues, and nothing finer. A count that ignored part of the filter would mislead.
  const isCounted = !query.name && !query.search && !query.connection;
  const figures = isCounted ? (query.queue ? all?.queues[query.queue] : all) : undefined;
  return (
    <nav class="segments" aria-label="State">
      <a href={linkWith('state', '')} aria-current={!query.state}>
        All
      </a>
      {STATES.map((state) => (
        <a
          key={state}
          href={linkWith('state', state)}
          aria-current={state === query.state}
          class={`dotted ${state}`}
        >
          {state} {figures && <b>{compact(figures[state])}</b>}
        </a>
      ))}
    </nav>
  );
}

function Search({ text = '' }: { text?: string }) {
  const [draft, setDraft] = useState(text);
  useLayoutEffect(() => setDraft(text), [text]);
  return (
    <input
      type="search"
      aria-label="Search"
      placeholder="Search ids, data and errors, then Enter"
      value={draft}
      onInput={({ currentTarget: { value } }) => {
        setDraft(value);
        if (!value) go(linkWith('search', ''));
      }}
      onKeyDown={({ key, currentTarget }) =>
        key === 'Enter' && go(linkWith('search', currentTarget.value.trim()))
      }
    />
  );
}

export function Jobs({ query }: { query: Query }) {
  const { queue, name, connection, search } = query;
  const filter = { queue, name, connection, search, state: STATES.find((state) => state === query.state) };
  return (
    <Page title="Jobs">
      <div class="toolbar">
        <StateChoice query={query} />
        <Filters />
        <Search text={search} />
      </div>
      <JobList
        key={JSON.stringify(query)}
        query={query}
        readPage={(paging, signal) => call('GET /api/jobs', { query: { ...filter, ...paging }, signal })}
      />
    </Page>
  );
}
