import { type ChildOutcome, keyOfEntry, type SentEvent, type StepEntry } from './entries.js';
import type { Interest } from './interest.js';
import type { Journal } from './journal.js';
import type { Awaited, GroupEnd, GroupQuery, News, Question, Suspension } from './protocol.js';

/** A job's record names no more of its waits than this. */
const MOST_NAMED = 10;

export interface Wait {
  readonly entry: StepEntry;
  /** For children: the failure of one is among its results, and does not fail it. */
  readonly settles: boolean;
  readonly interest: Interest;
  /** Gets its entry, once that is stored. Children of which one has failed are still `waiting` there. */
  end(entry: StepEntry): void;
  fail(error: unknown): void;
}

interface Ending {
  readonly entry: StepEntry;
  readonly event?: SentEvent | undefined;
}

export const isFailure = (outcome: ChildOutcome): outcome is { error: string } => typeof outcome !== 'string';

export const outcomesIn = ({ value }: StepEntry): ChildOutcome[] => (value ? JSON.parse(value) : []);

function queryFor({ entry }: Wait): GroupQuery[] {
  if (!entry.children) return [];
  if (!entry.value) return [entry.children];
  const only = outcomesIn(entry).flatMap((outcome, index) => (isFailure(outcome) ? index : []));
  return [{ ...entry.children, only }];
}

function afterChildren({ entry, settles }: Wait, only: GroupQuery['only'], end: GroupEnd): StepEntry {
  const outcomes = outcomesIn(entry);
  for (const [at, outcome] of end.outcomes.entries())
    if (outcome !== undefined) outcomes[only?.[at] ?? at] = outcome;
  const state = settles || !outcomes.some(isFailure) ? 'completed' : 'waiting';
  return { ...entry, state, finishedAt: end.finishedAt, value: JSON.stringify(outcomes) };
}

const least = (numbers: readonly (number | undefined)[]): number | undefined =>
  numbers.reduce((a, b) => (a === undefined || (b !== undefined && b < a) ? b : a), undefined);

/** The sleeps of one run, and its waits for events and children. */
export class Waits {
  /** Since the last check one has begun or is wanted again, or time has passed. */
  areUnchecked = false;
  readonly #open = new Set<Wait>();
  /** By name, in the order of sending. */
  readonly #unread = new Map<string, SentEvent[]>();
  #lastEvent = 0;

  constructor(
    private readonly journal: Journal,
    /** How many of the job's children are known to have ended. */
    public ended: number,
  ) {
    while (journal.taken.has(this.#lastEvent + 1)) this.#lastEvent++;
  }

  get size(): number {
    return this.#open.size;
  }

  /** One that has lost a race stays as it is, unless the job turns to it again. */
  get #wanted(): Wait[] {
    return [...this.#open].filter(({ interest }) => !interest.isLost);
  }

  get areWanted(): boolean {
    return this.#wanted.length > 0;
  }

  get until(): number | undefined {
    return least(this.#wanted.map(({ entry }) => entry.until));
  }

  /** What must happen before any of them can end. It is right for what the last check saw, whatever has happened since. */
  get suspension(): Suspension {
    const entries = this.#wanted.map(({ entry }) => entry);
    const fewest = least(entries.map(({ children }) => children && children.endedBefore + children.count));
    return {
      until: this.until,
      events: entries.some(({ kind }) => kind === 'event') ? this.#lastEvent + 1 : undefined,
      children: fewest === undefined ? undefined : Math.max(fewest, this.ended + 1),
      waitingFor: entries.slice(0, MOST_NAMED).map(({ kind, name }) => ({ kind, name }) as Awaited),
    };
  }

  add(wait: Wait): void {
    this.#open.add(wait);
    this.areUnchecked = true;
  }

  /** Ends those that can end, in the order of their causes, and stores the others' beginnings. It never rejects. */
  async check(): Promise<void> {
    this.areUnchecked = false;
    const waits = [...this.#open];
    try {
      const ends = this.#upToFirstWinner(await this.#endsOf(this.#wanted));
      const begun = waits.filter((wait) => !ends.has(wait) && !this.journal.get(keyOfEntry(wait.entry)));
      const entries = [...begun.map(({ entry }) => entry), ...ends.values()];
      if (entries.length > 0) await this.journal.save(entries);
      for (const [wait, entry] of ends) if (this.#open.delete(wait)) wait.end(entry);
    } catch (error) {
      // Events may have been taken that no entry shows.
      this.journal.fault ??= { error };
      for (const wait of waits) if (this.#open.delete(wait)) wait.fail(error);
    }
  }

  /** Puts ends in order. Those after the first that is in a race are left to the next check, since they may have lost. */
  #upToFirstWinner(ends: Map<Wait, Ending>): Map<Wait, StepEntry> {
    const inOrder = [...ends].sort(([, a], [, b]) => (a.entry.finishedAt ?? 0) - (b.entry.finishedAt ?? 0));
    const winner = inOrder.findIndex(([{ interest }]) => interest.isInRace);
    const later = winner < 0 ? [] : inOrder.splice(winner + 1);
    const events = later.flatMap(([, { event }]) => event ?? []).sort((a, b) => b.number - a.number);
    for (const event of events) {
      this.journal.taken.delete(event.number);
      this.#unread.get(event.name)?.unshift(event);
    }
    this.areUnchecked ||= later.length > 0;
    return new Map(inOrder.map(([wait, { entry }]) => [wait, entry]));
  }

  async #endsOf(waits: readonly Wait[]): Promise<Map<Wait, Ending>> {
    const ofChildren = waits.filter(({ entry }) => entry.children);
    const groups = ofChildren.flatMap(queryFor);
    const afterEvent = waits.some(({ entry }) => entry.kind === 'event') ? this.#lastEvent : undefined;
    const news = await this.#ask({ afterEvent, groups });
    const ends = new Map<Wait, Ending>();
    for (const [index, wait] of ofChildren.entries()) {
      const end = news.groups[index];
      if (end) ends.set(wait, { entry: afterChildren(wait, groups[index]?.only, end) });
    }
    for (const wait of waits) {
      const { entry, interest } = wait;
      // A step may have won while the store was being asked.
      if (interest.isLost) continue;
      const timedOutAt = entry.until !== undefined && entry.until <= news.now ? entry.until : undefined;
      const event = entry.kind === 'event' ? this.#take(entry.name, timedOutAt) : undefined;
      const finishedAt = event ? Math.max(event.sentAt, entry.startedAt) : timedOutAt;
      if (finishedAt === undefined) continue;
      const value = event?.value ?? '';
      ends.set(wait, {
        entry: { ...entry, state: 'completed', finishedAt, event: event?.number, value },
        event,
      });
    }
    return ends;
  }

  async #ask(question: Question): Promise<Pick<News, 'now' | 'groups'>> {
    const { journal } = this;
    if (question.afterEvent === undefined && question.groups.length === 0)
      return { now: journal.now, groups: [] };
    const asked = journal.now;
    const news = await journal.call<News>('checkWaits', question);
    journal.now = news.now;
    this.ended = Math.max(this.ended, news.ended);
    for (const event of news.events) {
      this.#lastEvent = event.number;
      if (journal.taken.has(event.number)) continue;
      const unread = this.#unread.get(event.name);
      if (unread) unread.push(event);
      else this.#unread.set(event.name, [event]);
    }
    return { now: Math.max(news.now, asked), groups: news.groups };
  }

  /** An event that was sent after a wait had timed out is for the next wait, however late the job comes to look. */
  #take(name: string, sentBy = Infinity): SentEvent | undefined {
    const unread = this.#unread.get(name) ?? [];
    const [first] = unread;
    if (!first || first.sentAt > sentBy) return undefined;
    this.journal.taken.add(first.number);
    return unread.shift();
  }
}
