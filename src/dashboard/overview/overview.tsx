import type { Alert } from '../../main/http/wire.js';
import { stats } from '../api/live.js';
import { clip } from '../format.js';
import { Page, Warning } from '../parts/layout.js';
import { Moment } from '../parts/marks.js';
import { linkTo, type Query } from '../route.js';
import { useWatched } from '../watched.js';
import { Charts, SpanChoice } from './charts.js';
import { Limits } from './limits.js';
import { Queues } from './queues.js';
import { Tiles } from './tiles.js';
import { Workers } from './workers.js';

function linkToCause({ kind, queue }: Alert): string {
  if (kind === 'deadLetters') return linkTo('dead-letters', { queue });
  return linkTo('jobs', { queue, state: kind === 'failureRate' ? undefined : 'waiting' });
}

const Firing = ({ alert }: { alert: Alert }) => (
  <Warning>
    <p aria-live="off">{clip(alert.message, 400)}</p>
    <span class="muted" aria-live="off">
      began <Moment time={alert.since} />
    </span>
    <a href={linkToCause(alert)}>Look into it</a>
  </Warning>
);

const MOST_ALERTS = 10;

export function Overview({ query }: { query: Query }) {
  const figures = useWatched(stats);
  if (!figures) return <Page title="Overview" />;
  const { alerts } = figures;
  return (
    <Page title="Overview" aside={<SpanChoice span={query.span} />}>
      {alerts.slice(0, MOST_ALERTS).map((alert) => (
        <Firing key={`${alert.kind} ${alert.threshold} ${alert.queue}`} alert={alert} />
      ))}
      {alerts.length > MOST_ALERTS && <Warning>{alerts.length - MOST_ALERTS} more are firing.</Warning>}
      <Tiles stats={figures} />
      <Charts span={query.span} />
      <Queues queues={figures.queues} />
      <div class="pair">
        <Workers workers={figures.workers} />
        <Limits limits={figures.limits} />
      </div>
    </Page>
  );
}
