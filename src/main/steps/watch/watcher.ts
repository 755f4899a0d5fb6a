import type { JobRecord } from '../../../shared/record.js';
import { keyOfEntry, type StepEntry } from '../../../shared/steps/entries.js';
import { type JournalPage, NOTHING_AFTER } from '../../drivers/journal.js';
import { Latch } from '../../runtime/latch.js';
import type { History, LogLine } from '../../store/history.js';
import { JournalReader } from '../../store/journal-text.js';
import { byPlace, stateOfStep } from '../step-record.js';
import { LogCursor } from './log-cursor.js';
import { type News, Unread } from './unread.js';

/** A job as it was seen once. */
export interface Sighting {
  /** It differs between two sightings that deserve a `state` event each. */
  readonly stamp: string;
  readonly isFinal: boolean;
  /** Only if a watcher may need it, since it holds the job's data. */
  readonly record: JobRecord | undefined;
  history: History;
}

const timeOf = (step: StepEntry): number => step.finishedAt ?? step.startedAt;

/** Keeps the order of storing, which no clock can upset, but for neighbours that share a millisecond. */
function* inOrder(steps: Iterable<StepEntry>): Generator<StepEntry> {
  const tied: StepEntry[] = [];
  for (const step of steps) {
    if (tied[0] && timeOf(tied[0]) !== timeOf(step)) yield* tied.splice(0).sort(byPlace);
    tied.push(step);
  }
  yield* tied.sort(byPlace);
}

/** Puts lines among steps by their times, and keeps the order of each. */
function* interleave(lines: readonly LogLine[], steps: Iterable<StepEntry>): Generator<News> {
  let next = 0;
  function* linesUntil(time: number): Generator<News> {
    for (let line = lines[next]; line && line.time <= time; line = lines[++next]) yield { type: 'log', line };
  }
  for (const step of inOrder(steps)) {
    yield* linesUntil(timeOf(step));
    yield step;
  }
  yield* linesUntil(Infinity);
}

/** One call of `watch`: it turns sightings and pages of the journal into what its reader has not been told. */
export class Watcher {
  readonly journal: JournalReader;
  readonly unread = new Unread();
  /** Opens when there is something to read, or the end. */
  readonly changed = new Latch();
  /** Once nothing is added any more. The reader gets the error after all that is unread. */
  end: { readonly error?: unknown } | undefined;
  #stamp: string | undefined;
  #percent = 0;
  #detail = '';
  readonly #logs = new LogCursor();
  /** By key. An entry may be stored several times in one state. */
  readonly #stepStates = new Map<string, string>();
  /** By key, the steps that go out with the next sighting. */
  readonly #newSteps = new Map<string, StepEntry>();

  constructor(readonly id: string) {
    this.journal = new JournalReader(id, 0, NOTHING_AFTER);
  }

  get hasBegun(): boolean {
    return this.#stamp !== undefined;
  }

  read(page: JournalPage): void {
    for (const { entry } of this.journal.take(page).entries) {
      if (entry.type === 'origin') this.#stepStates.clear();
      if (entry.type !== 'step') continue;
      const [key, state] = [keyOfEntry(entry), stateOfStep(entry)];
      if (this.#stepStates.get(key) === state) continue;
      this.#stepStates.set(key, state);
      this.#newSteps.delete(key);
      this.#newSteps.set(key, entry);
    }
  }

  see({ stamp, isFinal, record, history }: Sighting): void {
    if (this.end || !(record || this.hasBegun)) return;
    const job = stamp === this.#stamp ? undefined : record;
    // What a job did comes after its start, and before its suspension or its end.
    const stateLeads = !isFinal && (!this.hasBegun || job?.state === 'running');
    if (job) this.#stamp = stamp;
    if (job && stateLeads) this.unread.add({ type: 'state', job });
    this.#seeProgress(history);
    for (const news of interleave(this.#logs.take(history), this.#newSteps.values())) this.unread.add(news);
    this.#newSteps.clear();
    if (job && !stateLeads) this.unread.add({ type: 'state', job });
    if (isFinal) this.end = {};
    this.changed.open();
  }

  fail(error: unknown): void {
    this.end ??= { error };
    this.changed.open();
  }

  /** Its reader wants no more. */
  stop(end: NonNullable<Watcher['end']>): void {
    this.end = end;
    this.unread.clear();
    this.changed.open();
  }

  #seeProgress({ progress: percent, detail = '' }: History): void {
    if (percent === this.#percent && detail === this.#detail) return;
    this.#percent = percent;
    this.#detail = detail;
    this.unread.add({ type: 'progress', percent, detail });
  }
}
