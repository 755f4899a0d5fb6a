import type { Figures, Stats } from '../../main/http/wire.js';
import { count, duration, NOTHING, percent, rate } from '../format.js';
import { linkTo } from '../route.js';

export function timeToDrain({ waiting, drainTime }: Figures): string {
  if (waiting === 0) return NOTHING;
  return drainTime === null ? 'stalled' : duration(drainTime);
}

const Tile = (props: { title: string; figure: string; note: string; href: string; tone: string }) => (
  <a class={`tile ${props.tone}`} href={props.href}>
    <span class="dotted">{props.title}</span>
    <strong>{props.figure}</strong>
    <small>{props.note}</small>
  </a>
);

export function Tiles({ stats }: { stats: Stats }) {
  const threads = (part: 'busy' | 'total') =>
    stats.workers.reduce((sum, each) => sum + each.threads[part], 0);
  const inState = (state: 'waiting' | 'delayed' | 'running' | 'completed') => ({
    tone: state,
    figure: count(stats[state]),
    href: linkTo('jobs', { state }),
  });
  const oldest = stats.waiting > 0 ? `oldest for ${duration(stats.oldestAge)}` : 'no backlog';
  return (
    <div class="tiles">
      <Tile title="Waiting" {...inState('waiting')} note={oldest} />
      <Tile
        title="Running"
        {...inState('running')}
        note={`${threads('busy')} of ${threads('total')} threads busy`}
      />
      <Tile title="Delayed" {...inState('delayed')} note="for later, or to retry" />
      <Tile
        title="Completed"
        {...inState('completed')}
        note={`${rate(stats.finishedPerSecond)} finish a second`}
      />
      <Tile
        title="Dead letters"
        tone="dead"
        figure={count(stats.dead)}
        href={linkTo('dead-letters')}
        note={`${percent(stats.failureRate)} of attempts fail`}
      />
      <Tile
        title="Time to drain"
        {...inState('waiting')}
        tone="cancelled"
        figure={timeToDrain(stats)}
        note={stats.waiting > 0 ? 'at the present pace' : 'nothing waits'}
      />
    </div>
  );
}
