import { decode } from '../../../shared/codec/decode.js';
import type { Types } from '../../../shared/codec/types.js';
import type { JobRecord, JobState, LogLevel } from '../../../shared/record.js';
import { keyOfEntry, type StepEntry } from '../../../shared/steps/entries.js';
import type { LogLine } from '../../store/history.js';
import { entryOf } from '../../store/record.js';
import { type StepRecord, toStepRecord } from '../step-record.js';

/** What `mill.watch` yields. */
export type WatchEvent =
  | { type: 'state'; state: JobState; job: JobRecord }
  | { type: 'progress'; percent: number; detail: unknown }
  | { type: 'log'; level: LogLevel; time: number; values: unknown[] }
  | { type: 'step'; step: StepRecord };

/** An event whose values are still encoded, and shared with other watchers. */
export type News =
  | { type: 'state'; job: JobRecord }
  | { type: 'progress'; percent: number; detail: string }
  | { type: 'log'; line: LogLine }
  | StepEntry;

/** How many of each a slow reader is kept. It is kept every step, since a job's limits bound those. */
export const KEPT = { state: 10, progress: 1, log: 1000 };

export function toEvent(news: News, types: Types): WatchEvent {
  switch (news.type) {
    case 'state':
      return { type: 'state', state: news.job.state, job: news.job };
    case 'progress':
      return { ...news, detail: decode(news.detail, true, types.lenient) };
    case 'log':
      return { type: 'log', ...entryOf(news.line, types) };
    case 'step':
      return { type: 'step', step: toStepRecord(news, types) };
  }
}

/** What a watcher has not read yet, in order. The newest of a kind pushes out the oldest. */
export class Unread {
  readonly #bySlot = new Map<string, News>();
  readonly #counts = { state: 0, progress: 0, log: 0 };

  add(news: News): void {
    const slot =
      news.type === 'step' ? keyOfEntry(news) : `${news.type}${this.#counts[news.type]++ % KEPT[news.type]}`;
    this.#bySlot.delete(slot);
    this.#bySlot.set(slot, news);
  }

  take(): News | undefined {
    const [first] = this.#bySlot;
    if (first) this.#bySlot.delete(first[0]);
    return first?.[1];
  }

  clear(): void {
    this.#bySlot.clear();
  }
}
