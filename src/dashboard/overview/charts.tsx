import { history } from '../api/live.js';
import { compact, duration, rate } from '../format.js';
import { linkWith } from '../parts/filters.js';
import { useWatched } from '../watched.js';
import { Chart } from './chart.js';
import type { Plan } from './plot.js';

const MINUTES = ['1', '5', '15'];
const minutesOf = (span = '') => (MINUTES.includes(span) ? span : '5');

// A canvas cannot use the theme's variables, so these are chosen to stand out on light and on dark.
const [GREEN, BLUE, AMBER, VIOLET] = ['#1fa971', '#5b7cfa', '#dd9314', '#a371f0'];

const PLANS: Plan[] = [
  {
    title: 'Throughput',
    format: (value) => `${value < 1000 ? rate(value) : compact(value)}/s`,
    lines: [
      { label: 'finished', colour: GREEN, of: (point) => point.finishedPerSecond },
      { label: 'added', colour: BLUE, of: (point) => point.addedPerSecond },
    ],
  },
  {
    title: 'Backlog',
    format: compact,
    lines: [
      { label: 'waiting', colour: AMBER, of: (point) => point.waiting },
      { label: 'delayed', colour: VIOLET, of: (point) => point.delayed },
    ],
  },
  {
    title: 'Latency, p95',
    format: duration,
    lines: [
      { label: 'wait', colour: AMBER, of: (point) => point.waitTime?.p95 ?? null },
      { label: 'run', colour: BLUE, of: (point) => point.runTime?.p95 ?? null },
    ],
  },
];

export const SpanChoice = ({ span }: { span: string | undefined }) => (
  <nav class="segments" aria-label="Time span">
    {MINUTES.map((minutes) => (
      <a key={minutes} href={linkWith('span', minutes)} aria-current={minutes === minutesOf(span)}>
        {minutes} min
      </a>
    ))}
  </nav>
);

export function Charts({ span }: { span: string | undefined }) {
  const all = useWatched(history);
  const from = (all.at(-1)?.time ?? 0) - Number(minutesOf(span)) * 60_000;
  const points = all.filter(({ time }) => time >= from);
  return (
    <div class="charts">
      {PLANS.map((plan) => (
        <Chart key={plan.title} plan={plan} points={points} />
      ))}
    </div>
  );
}
