import type { Json, WireError } from '../main/http/wire.js';

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });
const timed = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export const NOTHING = '–';

export const count = (value: number): string => whole.format(value);

export const compact = (value: number): string => short.format(value);

export const rate = (value: number): string => (value < 100 ? `${+value.toFixed(1)}` : count(value));

export const percent = (share: number): string => `${rate(share * 100)}%`;

export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** A store can hold times that a `Date` cannot. */
export const date = (time: number): string => (Math.abs(time) <= 8.64e15 ? dated.format(time) : NOTHING);

export const clock = (time: number): string => timed.format(time);

export function duration(time: number | null | undefined): string {
  if (time === null || time === undefined) return NOTHING;
  if (time < 999.5) return `${time < 10 ? +time.toFixed(1) : Math.round(time)}ms`;
  if (time < 10_000) return `${+(time / 1000).toFixed(1)}s`;
  const seconds = Math.round(time / 1000);
  const parts = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  return parts
    .slice(first, first + 2)
    .flatMap(([amount, unit]) => (amount > 0 ? amount + unit : []))
    .join(' ');
}

export function relative(time: number, now: number): string {
  const seconds = Math.round(Math.abs(time - now) / 1000);
  if (seconds === 0) return 'now';
  return time > now ? `in ${duration(seconds * 1000)}` : `${duration(seconds * 1000)} ago`;
}

/** Laying out text costs time even where it is hidden, so users' text is cut before it reaches the page. */
export const clip = (text: string, room = 200): string =>
  text.length > room ? `${text.slice(0, room)}…` : text;

export const oneLine = (value: Json | undefined): string =>
  typeof value === 'string' ? value : (JSON.stringify(value) ?? '');

export const headline = ({ name, message }: WireError): string => `${name}: ${message}`;
