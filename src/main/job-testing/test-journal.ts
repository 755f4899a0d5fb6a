import { now } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import { snapshotText } from '../../shared/snapshot.js';
import { type Entry, keyOfEntry, type SentEvent } from '../../shared/steps/entries.js';
import type { Changes, News, Opened, Question, Suspension } from '../../shared/steps/protocol.js';
import { sendingOf } from '../steps/send.js';
import { StepTrace } from './step-trace.js';
import { type ChildRunner, MissingSupplyError, TestChildren } from './test-children.js';
import type { TestClock } from './test-clock.js';
import type { TestedJob } from './test-link.js';

/** What a store would hold for one job's steps, and what would wake the job. */
export class TestJournal {
  readonly trace: StepTrace;
  readonly children: TestChildren;
  /** A stored step makes up for the attempts that failed before it. */
  attempt: number;
  /** In the order of their storing. */
  readonly #entries = new Map<string, Entry>();
  readonly #events: SentEvent[] = [];
  /** How many events the job can see. They are held back so that it is suspended, and replayed, for each. */
  #sent = 0;

  constructor(
    private readonly job: TestedJob,
    private readonly clock: TestClock,
    runner: ChildRunner,
  ) {
    const { attempt = 1, events = [], resumeFrom } = job.settings;
    const { types } = job.plugins;
    this.attempt = attempt;
    this.trace = new StepTrace(job.trace.steps, types);
    this.children = new TestChildren(job, clock, runner);
    for (const { name, value, after = 0 } of events) {
      const sentAt = Math.max(clock.start + Math.ceil(after), this.#events.at(-1)?.sentAt ?? 0);
      this.#events.push({ ...sendingOf(name, value, types), number: this.#events.length + 1, sentAt });
    }
    if (resumeFrom === undefined) return;
    const value = snapshotText(resumeFrom, types, 'resumeFrom', 'testJob got a checkpoint');
    this.#entries.set('checkpoint', { type: 'checkpoint', at: clock.start, waits: [], value });
  }

  open(): Opened {
    return { entries: [...this.#entries.values()], ended: 0, origin: this.clock.now - now() };
  }

  save({ entries, drop }: Changes): void {
    const { trace, plugins } = this.job;
    for (const key of [...drop, ...entries.map(keyOfEntry)]) this.#entries.delete(key);
    for (const entry of entries) {
      this.#entries.set(keyOfEntry(entry), entry);
      if (entry.type === 'checkpoint') trace.checkpoints.push(decode(entry.value, true, plugins.types));
      if (entry.type !== 'step') continue;
      this.trace.stored(entry);
      if (entry.state !== 'waiting') this.attempt = 1;
    }
  }

  /** Adds the children whose ids the job has just stored. */
  async addChildren(id: string): Promise<void> {
    for (const entry of this.#entries.values()) {
      if (entry.type !== 'step' || entry.children?.id !== id) continue;
      const call = this.trace.childSteps.get(entry.name);
      if (call) return this.children.add(id, entry.name, call);
    }
  }

  /** Nothing is held back from a job that `isBusy`. */
  async check({ afterEvent, groups }: Question, isBusy: boolean): Promise<News> {
    if (isBusy) {
      await this.children.run();
      while (this.#nextEventAt <= this.clock.now) this.#sent++;
    }
    return {
      ...this.children.check(groups),
      events: this.#events.slice(afterEvent ?? this.#sent, this.#sent),
      now: this.clock.now,
    };
  }

  /** Brings about the first thing that would wake the job. */
  async wake({ until = Infinity, events, children, waitingFor }: Suspension): Promise<void> {
    const eventAt = events === undefined ? Infinity : this.#nextEventAt;
    const waitsForChildren = children !== undefined && eventAt > this.clock.now;
    if (waitsForChildren) await this.children.run();
    const time = Math.min(until, eventAt, waitsForChildren ? this.children.nextEndAt : Infinity);
    if (time === Infinity) throw this.#neverWoken(waitingFor.map(({ name }) => name));
    if (time === eventAt) this.#sent++;
    this.clock.skipTo(time);
  }

  get #nextEventAt(): number {
    return this.#events[this.#sent]?.sentAt ?? Infinity;
  }

  #neverWoken(awaited: string[]): Error {
    const names = [...new Set(awaited)].map((name) => JSON.stringify(name));
    return new MissingSupplyError(
      this.job,
      `waits for the event ${names.join(' or ')} with no timeout, and none is left to send`,
      `events: [{ name: ${names[0]}, value }]`,
    );
  }
}
