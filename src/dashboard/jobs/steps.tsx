import { useState } from 'preact/hooks';
import type { WireJob, WireSteps } from '../../main/http/wire.js';
import { call } from '../api/request.js';
import { type Resource, usePage } from '../api/resource.js';
import { clip, count, oneLine } from '../format.js';
import { JsonCode } from '../parts/code.js';
import { Card, Loaded } from '../parts/layout.js';
import { Moment } from '../parts/marks.js';
import { Pager } from '../parts/pager.js';
import { type Column, Table } from '../parts/table.js';
import { endOf, Step } from './step.js';

const PAGE = 25;

/** The server reads all of a job's steps for any page of them. */
const isCheap = ({ total, unreadCount, clipped }: WireSteps) => !clipped && total + unreadCount <= 200;

interface StepsPage extends Resource<WireSteps> {
  /** Shows the page that begins there. Without `from` it follows the latest steps. */
  turnTo(from?: number): void;
}

/** However costly they are, they are read again as soon as the job ends. */
export function useSteps({ id, finishedAt }: WireJob): StepsPage {
  const [from, turnTo] = useState<number | undefined>(undefined);
  const page = usePage(
    `${from} ${finishedAt}`,
    (signal) => call('GET /api/jobs/:id/steps', { id, query: { from, limit: PAGE }, signal }),
    false,
    isCheap,
  );
  return { ...page, turnTo };
}

interface Props {
  job: WireJob;
  page: StepsPage;
  /** Left out if nothing may be sent. */
  onSend?(name: string): void;
}

function Timeline({ job, page: { turnTo }, onSend, steps, from, total }: Props & WireSteps) {
  const start = steps[0]?.startedAt ?? 0;
  const span = Math.max(...steps.map((step) => endOf(step, job) - start), 1);
  const awaited = steps.find(({ kind, state }) => kind === 'event' && state === 'waiting');
  const send = onSend && (
    <button type="button" onClick={() => onSend(awaited?.name ?? '')}>
      Send an event
    </button>
  );
  const to = from + steps.length;
  return (
    <Card title="Steps" aside={send}>
      <ol class="steps">
        {steps.map((step) => (
          <Step
            key={`${step.nth} ${step.name}`}
            job={job}
            step={step}
            placeOf={(time) => (100 * (time - start)) / span}
            // New steps must not push the open one off the page.
            onOpen={() => turnTo(from)}
          />
        ))}
      </ol>
      {steps.length < total && (
        <Pager
          turns={{
            First: from > 0 && (() => turnTo(0)),
            Earlier: from > 0 && (() => turnTo(Math.max(from - PAGE, 0))),
            Later: to < total && (() => turnTo(to + PAGE < total ? to : undefined)),
            Latest: to < total && (() => turnTo(undefined)),
          }}
        >
          {steps.length > 0 && `${count(from + 1)} to ${count(to)} of ${count(total)}`}
        </Pager>
      )}
    </Card>
  );
}

type Unread = WireSteps['unread'][number] & { place: number };

const EVENT_COLUMNS: Column<Unread>[] = [
  { title: 'Event', kind: 'main', cell: ({ name }) => clip(name, 80) },
  { title: 'Value', kind: 'text', cell: ({ value }) => <div class="mono">{clip(oneLine(value))}</div> },
  { title: 'Sent', kind: 'number', cell: ({ sentAt }) => <Moment time={sentAt} /> },
];

const UnreadEvents = ({ unread, unreadCount }: WireSteps) => (
  <Card
    title="Unread events"
    aside={
      unreadCount > unread.length && (
        <span class="muted">
          The oldest {unread.length} of {count(unreadCount)}
        </span>
      )
    }
  >
    <Table
      rows={unread.map((event, place) => ({ ...event, place }))}
      columns={EVENT_COLUMNS}
      keyOf={({ place }) => String(place)}
    />
  </Card>
);

const Checkpoint = ({ value, at }: NonNullable<WireSteps['checkpoint']>) => (
  <Card
    title="Checkpoint"
    aside={
      <span class="muted">
        <Moment time={at} />
      </span>
    }
  >
    {value === undefined ? <p class="none">It has no value.</p> : <JsonCode value={value} />}
  </Card>
);

/** A job's steps, checkpoint and unread events. Most jobs have none, and then nothing is shown. */
export function Steps(props: Props) {
  if (props.page.value === undefined && props.page.error === undefined) return null;
  return (
    <Loaded resource={props.page}>
      {(steps) => (
        <>
          {steps.total > 0 && <Timeline {...props} {...steps} />}
          {(steps.checkpoint || steps.unreadCount > 0) && (
            <div class="pair">
              {steps.checkpoint && <Checkpoint {...steps.checkpoint} />}
              {steps.unreadCount > 0 && <UnreadEvents {...steps} />}
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}
