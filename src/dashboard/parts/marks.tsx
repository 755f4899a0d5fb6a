import type { JobState } from '../../main/http/wire.js';
import { now, stats } from '../api/live.js';
import { date, NOTHING, relative } from '../format.js';
import { useWatched } from '../watched.js';

export const Badge = ({ state }: { state: JobState | 'paused' }) => (
  <span class={`badge ${state}`}>{state}</span>
);

export function Meter({ value, max, label }: { value: number; max: number; label: string }) {
  return <progress class={value >= max ? 'full' : ''} value={value} max={max} aria-label={label} />;
}

/** "3m ago", kept current, with the date in its tooltip. */
export function Moment({ time }: { time: number | undefined }) {
  useWatched(stats);
  return time === undefined ? NOTHING : <time title={date(time)}>{relative(time, now())}</time>;
}
