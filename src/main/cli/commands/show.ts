import { inspect } from 'node:util';
import { formatDuration } from '../../../shared/duration.js';
import type { AttemptRecord, JobPage, JobRecord, LogEntry } from '../../../shared/record.js';
import { Presenter } from '../../http/presenter.js';
import { internalsOf } from '../../mill/internals.js';
import type { Explanation } from '../../monitoring/explanation.js';
import { describeWaits } from '../../monitoring/suspension.js';
import { type JobSteps, readSteps, toJobSteps } from '../../steps/step-record.js';
import type { StoreFlags } from '../flags.js';
import { inert, inertLines, jsonLine } from '../inert.js';
import { paint, print, report } from '../output.js';
import { logWords, preview, progressWords, stepWords } from '../step-words.js';
import { typesOf, withStore } from '../store.js';
import { clockTime, counted, headline, moment } from '../words.js';
import { STATE_STYLES } from './jobs.js';

const LABEL = 10;
const CHILDREN = 20;
/** The most steps, and unread events, that are listed for people. */
const STEPS = 100;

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
  `${clockTime(time)} ${level.padEnd(5)} ${logWords({ values })}`;

const logEntries = ({ logs, droppedLogs }: JobRecord): string[] => [
  ...(droppedLogs > 0 ? [`(${counted(droppedLogs, 'earlier line')} dropped)`] : []),
  ...logs.map(logEntry),
];

const childEntries = ({ jobs, cursor }: JobPage): string[] => [
  ...jobs.map(({ id, name, state }) => `${state.padEnd(9)} ${name} ${id}`),
  ...(cursor ? ['(and older ones, which "threadmill jobs --parent" lists)'] : []),
];

const stepEntries = ({ steps }: JobSteps): string[] => [
  ...(steps.length > STEPS ? [`(${counted(steps.length - STEPS, 'earlier step')}, which --json lists)`] : []),
  ...steps
    .slice(-STEPS)
    .map((step) => `${clockTime(step.startedAt)} ${step.kind.padEnd(8)} ${stepWords(step)}`),
];

const unreadEntries = ({ unread }: JobSteps): string[] => [
  ...unread
    .slice(0, STEPS)
    .map(
      ({ name, value, sentAt }) =>
        `${clockTime(sentAt)} "${inert(name)}"${value === undefined ? '' : `: ${preview(value)}`}`,
    ),
  ...(unread.length > STEPS
    ? [`(${counted(unread.length - STEPS, 'later event')}, which --json lists)`]
    : []),
];

const checkpointEntries = ({ checkpoint }: JobSteps): string[] =>
  checkpoint ? [`${clockTime(checkpoint.at)} ${preview(checkpoint.value)}`] : [];

function reasonOf({ message, until, startsAt }: Explanation): string {
  if (startsAt !== undefined) return `${message}\nExpected at ${moment(startsAt)}`;
  return until === undefined ? message : `${message}\nUntil ${moment(until)}`;
}

const page = (job: JobRecord, children: JobPage, steps: JobSteps, why: Explanation | undefined): string[] => [
  `${paint('bold', inert(job.name))} ${inert(job.id)} ${paint(STATE_STYLES[job.state], job.state)}`,
  ...field('Why', why && reasonOf(why)),
  ...field('Waits for', why?.reason !== 'suspended' && job.waitingFor && describeWaits(job.waitingFor)),
  ...field('Queue', job.queue),
  ...field('Priority', job.priority !== 0 && job.priority),
  ...field('Key', job.key),
  ...field('Tenant', job.tenant && inert(job.tenant)),
  ...field('Order key', job.ordered && inert(job.ordered)),
  ...field('Parent', job.parent),
  ...field(
    'Progress',
    job.state !== 'completed' &&
      (job.progress > 0 || job.progressDetail !== undefined) &&
      progressWords(job.progress, job.progressDetail),
  ),
  ...field('Added', moment(job.addedAt)),
  ...field('Due', job.dueAt && moment(job.dueAt)),
  ...field('Expires', job.finishedAt === undefined && job.expiresAt && moment(job.expiresAt)),
  ...field('Finished', job.finishedAt && moment(job.finishedAt)),
  ...field('Data', pretty(job.data)),
  ...field('Result', pretty(job.result)),
  ...field('Error', pretty(job.error)),
  ...section(
    'Attempts',
    job.attempts.map((each, index, { length }) => attemptEntry(each, job.attemptCount - length + index + 1)),
  ),
  ...section('Steps', stepEntries(steps)),
  ...section('Checkpoint', checkpointEntries(steps)),
  ...section('Unread events', unreadEntries(steps)),
  ...section('Children', childEntries(children)),
  ...section('Log', logEntries(job)),
];

export const show = (id: string, flags: StoreFlags): Promise<void> =>
  withStore(flags, async (mill) => {
    const job = await mill.get(id);
    const steps = job && (await readSteps(internalsOf(mill).connections, id));
    if (!job || !steps) throw unknownJob(id);
    if (flags.json) {
      const presenter = new Presenter(typesOf(mill));
      const all = presenter.steps(steps, { full: true, limit: Infinity });
      const { checkpoint, unread } = all;
      return print(jsonLine({ ...presenter.job(job, true), steps: all.steps, checkpoint, unread }));
    }
    const why = job.finishedAt === undefined ? await mill.explain(id) : undefined;
    const children = await mill.list({ parent: id, limit: CHILDREN });
    return print(
      page(job, children, toJobSteps(steps, typesOf(mill)), why?.reason === 'running' ? undefined : why),
    );
  });

export const explain = (id: string, flags: StoreFlags): Promise<void> =>
  withStore(flags, async (mill) => {
    const explanation = await mill.explain(id);
    if (explanation.reason === 'unknown') throw unknownJob(id);
    return report(flags, explanation, reasonOf(explanation));
  });
