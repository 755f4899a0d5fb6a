import { format, inspect } from 'node:util';
import { formatDuration } from '../../shared/duration.js';
import type { LogEntry } from '../../shared/record.js';
import type { StepRecord } from '../steps/step-record.js';
import { inert } from './inert.js';
import { figure, headline, moment } from './words.js';

const PREVIEW = 200;

/** The beginning of a value, on one line. */
export function preview(value: unknown): string {
  const text = inert(inspect(value, { breakLength: Infinity, compact: true, maxStringLength: PREVIEW }));
  return text.length > PREVIEW ? `${text.slice(0, PREVIEW)}…` : text;
}

export const progressWords = (percent: number, detail: unknown): string =>
  `${Number(percent.toFixed(1))}%${detail === undefined ? '' : ` ${preview(detail)}`}`;

export const logWords = ({ values }: Pick<LogEntry, 'values'>): string =>
  values.map((value) => format(value)).join(' ');

function outcomeOf({
  state,
  startedAt,
  finishedAt = startedAt,
  until,
  timedOut,
  value,
  error,
}: StepRecord): string {
  if (state === 'waiting') return until === undefined ? 'waiting' : `waiting until ${moment(until)}`;
  const took = formatDuration(Math.max(finishedAt - startedAt, 0));
  if (timedOut) return `timed out after ${took}`;
  if (state === 'failed') return `failed after ${took}${error ? `: ${inert(headline(error))}` : ''}`;
  return `completed in ${took}${value === undefined ? '' : `: ${preview(value)}`}`;
}

/** A step on one line, after its kind. */
export function stepWords(step: StepRecord): string {
  const { name, children } = step;
  const count = children ? ` (${figure(children.count)} of "${children.job}")` : '';
  return `${inert(`"${name}"${count}`)} ${outcomeOf(step)}`;
}
