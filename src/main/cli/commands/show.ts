import { format, inspect } from 'node:util';
import { formatDuration } from '../../../shared/duration.js';
import type { AttemptRecord, JobRecord, LogEntry } from '../../../shared/record.js';
import { Presenter } from '../../http/presenter.js';
import type { StoreFlags } from '../flags.js';
import { inert, inertLines, jsonLine } from '../inert.js';
import { paint, print, report } from '../output.js';
import { withStore } from '../store.js';
import { clockTime, headline, moment } from '../words.js';
import { STATE_STYLES } from './jobs.js';

const LABEL = 10;

export const unknownJob = (id: string): Error =>
  new Error(`No job has the id "${id}". It may have finished longer ago than records are kept.`);

const field = (label: string, text: string | number | undefined | false): string[] =>
  text === undefined || text === false
    ? []
    : [paint('dim', label.padEnd(LABEL)) + inertLines(String(text), ' '.repeat(LABEL))];

const section = (title: string, entries: string[]): string[] =>
  entries.length > 0
    ? ['', paint('bold', title), ...entries.map((entry) => `  ${inertLines(entry, '     ')}`)]
    : [];

const pretty = (value: unknown) =>
  value !== undefined && inspect(value, { depth: 8, breakLength: (process.stdout.columns || 100) - LABEL });

function attemptEntry({ startedAt, finishedAt, error }: AttemptRecord, number: number): string {
  const took =
    finishedAt === undefined ? 'unfinished' : `took ${formatDuration(Math.round(finishedAt - startedAt))}`;
  return `${number}. ${moment(startedAt)}, ${took}${error ? `\n${headline(error)}` : ''}`;
}

const logEntry = ({ time, level, values }: LogEntry): string =>
  `${clockTime(time)} ${level.padEnd(5)} ${values.map((value) => format(value)).join(' ')}`;

const page = (job: JobRecord, why: string | undefined): string[] => [
  `${paint('bold', inert(job.name))} ${inert(job.id)} ${paint(STATE_STYLES[job.state], job.state)}`,
  ...field('Why', why),
  ...field('Queue', job.queue),
  ...field('Priority', job.priority !== 0 && job.priority),
  ...field('Key', job.key),
  ...field('Progress', job.state !== 'completed' && job.progress > 0 && `${job.progress}%`),
  ...field('Added', moment(job.addedAt)),
  ...field('Due', job.dueAt && moment(job.dueAt)),
  ...field('Finished', job.finishedAt && moment(job.finishedAt)),
  ...field('Data', pretty(job.data)),
  ...field('Result', pretty(job.result)),
  ...field('Error', pretty(job.error)),
  ...section(
    'Attempts',
    job.attempts.map((each, index, { length }) => attemptEntry(each, job.attemptCount - length + index + 1)),
  ),
  ...section('Log', job.logs.map(logEntry)),
];

export const show = (id: string, flags: StoreFlags): Promise<void> =>
  withStore(flags, async (mill) => {
    const job = await mill.get(id);
    if (!job) throw unknownJob(id);
    if (flags.json) return print(jsonLine(new Presenter().job(job, true)));
    const waits = job.state === 'waiting' || job.state === 'delayed';
    return print(page(job, waits ? (await mill.explain(id)).message : undefined));
  });

export const explain = (id: string, flags: StoreFlags): Promise<void> =>
  withStore(flags, async (mill) => {
    const explanation = await mill.explain(id);
    if (explanation.reason === 'unknown') throw unknownJob(id);
    return report(flags, explanation, explanation.message);
  });
