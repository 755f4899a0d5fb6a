import type { JobRecord } from '../../../shared/record.js';
import { Presenter } from '../../http/presenter.js';
import { describeWaits } from '../../monitoring/suspension.js';
import type { WatchEvent } from '../../steps/watch/unread.js';
import type { StoreFlags } from '../flags.js';
import { inert, inertLines, jsonLine } from '../inert.js';
import { paint, print, type Style } from '../output.js';
import { logWords, preview, progressWords, stepWords } from '../step-words.js';
import { typesOf, withStore } from '../store.js';
import { clockTime, headline, moment } from '../words.js';
import { STATE_STYLES } from './jobs.js';
import { unknownJob } from './show.js';

/** 1 says that the command itself failed, and 2 that it was misused. */
const EXIT_CODES: Partial<Record<JobRecord['state'], number>> = { dead: 3, cancelled: 4 };

const LABEL = 9;

function line(time: number, label: string, text: string, style?: Style): string {
  const head = `${paint('dim', clockTime(time))} ${paint(style, label)}`;
  const padding = ' '.repeat(LABEL + 1 - label.length);
  return text ? head + padding + inertLines(text, ' '.repeat(LABEL + 10)) : head;
}

function stateWords({ state, waitingFor, dueAt, result, error }: JobRecord): string {
  if (waitingFor) return `waits for ${describeWaits(waitingFor)}`;
  if (state === 'completed') return result === undefined ? '' : preview(result);
  const failure = state !== 'running' && error && headline(error);
  return [dueAt && `until ${moment(dueAt)}`, failure].filter(Boolean).join(', after ');
}

function lineOf(event: WatchEvent): string {
  switch (event.type) {
    case 'state':
      return line(
        event.job.finishedAt ?? Date.now(),
        event.state,
        stateWords(event.job),
        STATE_STYLES[event.state],
      );
    case 'progress':
      return line(Date.now(), 'progress', progressWords(event.percent, event.detail));
    case 'log':
      return line(event.time, event.level, logWords(event));
    case 'step':
      return line(event.step.finishedAt ?? event.step.startedAt, event.step.kind, stepWords(event.step));
  }
}

export const watch = (id: string, flags: StoreFlags): Promise<void> =>
  withStore(flags, async (mill) => {
    const presenter = new Presenter(typesOf(mill));
    const name = (await mill.get(id))?.name;
    if (name === undefined) throw unknownJob(id);
    if (!flags.json) await print(`${paint('bold', inert(name))} ${inert(id)}`);
    // The last line holds the result, which a script needs whole.
    const asJson = (event: WatchEvent) =>
      event.type === 'state' && event.job.finishedAt !== undefined
        ? { ...event, job: presenter.summary(event.job, Infinity) }
        : presenter.watched(event, name);
    for await (const event of mill.watch(id)) {
      await print(flags.json ? jsonLine(asJson(event)) : lineOf(event));
      if (event.type === 'state') process.exitCode = EXIT_CODES[event.state];
    }
  });
