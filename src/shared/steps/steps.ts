import { decode } from '../codec/decode.js';
import { InvalidOptionError } from '../errors.js';
import { decodeError, encodeError, toError } from '../failure.js';
import type { Link, StepsInUse } from '../job/link.js';
import { snapshotText } from '../snapshot.js';
import { type AddArguments, Adds } from './adds.js';
import { addChildren, type ChildCall } from './children.js';
import { type StepEntry, type StepKind, stepKey } from './entries.js';
import type { Interest } from './interest.js';
import { Names } from './names.js';
import { inScope, type Scope, scopeOf } from './scope.js';
import { type Open, Stretch } from './stretch.js';
import { Turns } from './turns.js';
import { isFailure, outcomesIn, type Wait } from './waits.js';

const MAX_STORED_ERROR = 64 * 1024;

/** Takes a step as far as it can go now, and resolves to its entry: to nothing if it was abandoned. */
type Begin = (entry: StepEntry, open: Open) => StepEntry | undefined | Promise<StepEntry | undefined>;

/** The steps of one attempt: each is replayed if it is stored, and else performed and stored. */
export class Steps implements StepsInUse {
  private readonly stretch: Stretch;
  readonly #names: Names;
  readonly #turns = new Turns();
  /** The key of the last completed step that the job was given. */
  #lastGiven: string | undefined;
  #adds: Adds | undefined;
  /** Gives the checkpoint from before this run. */
  #resumeFrom: (() => unknown) | undefined;

  constructor(private readonly link: Link) {
    this.#names = new Names(link.name);
    this.stretch = new Stretch(link);
  }

  async resume(): Promise<void> {
    const { journal } = await this.stretch.opened;
    const { checkpoint } = journal;
    if (!checkpoint) return;
    this.#resumeFrom = () => {
      const value = this.decode(checkpoint);
      this.#names.skipTo(checkpoint);
      this.#resumeFrom = () => value;
      return value;
    };
  }

  finish(): Promise<void> {
    return this.stretch.finish();
  }

  get resumeFrom(): unknown {
    return this.#resumeFrom?.();
  }

  decode({ value }: { value: string }): unknown {
    return decode(value, true, this.link.plugins.types);
  }

  /** Whether the children of a call are known to have been added, so that its items are not needed. */
  hasChildren(name: string): boolean {
    return this.stretch.open?.journal.step(stepKey('children', name))?.children?.added === true;
  }

  step(name: string, run: () => unknown, job: object): Promise<StepEntry> {
    return this.#perform('step', name, async (entry, open) => {
      const { journal } = open;
      const returned = await inScope({ link: this.link, job, name }, run);
      if (!returned) return undefined;
      const subject = `Step "${name}" of job "${this.link.name}" returned a result`;
      const value = snapshotText(returned.value, this.link.plugins.types, 'result', subject);
      const done: StepEntry = { ...entry, state: 'completed', finishedAt: journal.now, value };
      await journal.save([done], this.#addsOf(open).takeKeys(name));
      return done;
    });
  }

  /** Without a `duration` it waits for good. */
  wait(
    kind: 'sleep' | 'event',
    name: string,
    duration: number | undefined,
    interest: Interest,
  ): Promise<StepEntry> {
    const begin: Begin = (entry, { journal }) =>
      duration === undefined || journal.step(stepKey(kind, name, entry.nth))
        ? entry
        : { ...entry, until: entry.startedAt + Math.ceil(duration) };
    return this.#perform(kind, name, begin, { settles: false, interest });
  }

  children(name: string, call: ChildCall, settles: boolean, interest: Interest): Promise<StepEntry> {
    const begin: Begin = (entry, open) => addChildren(this.link, open, entry, call);
    return this.#perform('children', name, begin, { settles, interest });
  }

  async checkpoint(given: unknown): Promise<void> {
    const { stretch, link } = this;
    const value = snapshotText(given, link.plugins.types, 'value', `Job "${link.name}" got a checkpoint`);
    const scope = scopeOf(link);
    if (stretch.isOver && !scope) return stretch.never();
    const goesOn = await stretch.work(async (open) => {
      const { journal } = open;
      const waits = this.#names.endedWaits;
      const failuresStored = stretch.goOn(open);
      if (failuresStored) await failuresStored;
      const last = journal.checkpoint;
      // The same again is no progress, and must not make up for a crash.
      if (last?.value !== value || String(last.waits) !== String(waits))
        await journal.save([{ type: 'checkpoint', at: journal.now, waits, value }]);
      if (journal.isClosing) stretch.hold();
      return !journal.isClosing;
    });
    if (goesOn) return;
    scope?.abandon();
    return stretch.never();
  }

  add<Answer>(scope: Scope, method: 'add' | 'addMany', args: AddArguments): Promise<Answer> {
    return this.stretch.work((open) => this.#addsOf(open).add<Answer>(scope, method, args));
  }

  /** Resolves to the entry of a step that has completed. The promise of a wait that suspends the job never settles. */
  #perform(
    kind: StepKind,
    name: string,
    begin: Begin,
    terms?: Pick<Wait, 'settles' | 'interest'>,
  ): Promise<StepEntry> {
    const { stretch, link } = this;
    const outer = scopeOf(link);
    if (outer) {
      throw new InvalidOptionError(
        `Job "${link.name}" began "${name}" inside its step "${outer.name}". Steps, waits and children do not nest: move it out.`,
      );
    }
    if (stretch.isOver) return stretch.never();
    const nth = this.#names.use(kind, name);
    const key = stepKey(kind, name, nth);
    return new Promise((resolve, reject) => {
      const perform = async (open: Open) => {
        const { journal } = open;
        const give = (entry: StepEntry) =>
          this.#turns.add(journal.orderOf(key), () => {
            if (kind === 'event') this.#names.waitEnded(name, nth);
            if (entry.state === 'failed') return reject(decodeError(entry.value));
            this.#lastGiven = key;
            resolve(entry);
          });
        const fail = (entry: StepEntry, value: string, finishedAt: number) =>
          this.#turns.add(journal.orderOf(key), () => {
            stretch.failures.push({ ...entry, state: 'failed', finishedAt, after: this.#lastGiven, value });
            reject(decodeError(value));
          });
        const end = (entry: StepEntry) => {
          const failure = entry.state === 'waiting' ? outcomesIn(entry).find(isFailure) : undefined;
          if (failure) fail(entry, failure.error, entry.finishedAt ?? 0);
          else give(entry);
        };
        const stored = journal.step(key);
        if (stored && stored.state !== 'waiting') return give(stored);
        if (kind === 'step' && journal.isClosing) return stretch.hold();
        const failuresStored = stretch.goOn(open);
        if (failuresStored) await failuresStored;
        const begun = stored ?? {
          type: 'step',
          kind,
          name,
          nth: nth || undefined,
          place: journal.admitStep(kind, name),
          state: 'waiting',
          startedAt: journal.now,
          // A spread that adds a field gives each entry a shape of its own, which slows every read.
          finishedAt: undefined,
          value: '',
        };
        try {
          const entry = await begin(begun, open);
          if (terms && entry?.state === 'waiting') stretch.wait({ ...terms, entry, end, fail: reject });
          else if (entry) give(entry);
        } catch (error) {
          if (journal.fault || !link.isRunning()) throw error;
          fail(journal.step(key) ?? begun, encodeError(toError(error), MAX_STORED_ERROR), journal.now);
        }
      };
      stretch.work(perform).catch(reject);
    });
  }

  #addsOf({ journal }: Open): Adds {
    this.#adds ??= new Adds(this.link, journal);
    return this.#adds;
  }
}

export function stepsOf(link: Link): Steps {
  link.steps ??= new Steps(link);
  return link.steps as Steps;
}
