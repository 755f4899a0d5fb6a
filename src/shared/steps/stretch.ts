import { detached } from '../async-context.js';
import { Alarm, now, setImmediate } from '../clock.js';
import type { Link } from '../job/link.js';
import { compareClocks } from '../job/mill-clock.js';
import { forgetRunning } from '../job/running-classes.js';
import type { StepEntry } from './entries.js';
import { Journal } from './journal.js';
import type { Opened, Suspension } from './protocol.js';
import { type Wait, Waits } from './waits.js';

/** While a step keeps the job running, its waits are checked this often. */
const CHECK_EVERY = 1000;

const HANDED_BACK: Suspension = { waitingFor: [] };

/** What a stretch works with once the mill has answered. */
export interface Open {
  readonly journal: Journal;
  readonly waits: Waits;
}

/**
 * One run of a job's code, from the top until it ends or is suspended. It is suspended when it waits and has nothing in
 * flight. Its waits then never settle, so no `catch` or `finally` sees that.
 */
export class Stretch {
  readonly opened: Promise<Open>;
  open: Open | undefined;
  /** Nothing more begins. */
  isOver = false;
  /** Failures that the job has been given. Each is stored only if the job goes past it, or else it is tried again. */
  readonly failures: StepEntry[] = [];
  /** Until those that the job has gone past are stored. */
  #storingFailures: Promise<void> | undefined;
  /** A step was not begun, because the mill is closing. */
  #isHeld = false;
  #inFlight = 0;
  #isChecking = false;
  #isScheduled = false;
  #awaitedCalls: Promise<unknown> | undefined;
  #landed: (() => void) | undefined;
  readonly #alarm = new Alarm(() => this.#checkAgain());

  constructor(private readonly link: Link) {
    const open = () => link.call<Opened>('openSteps');
    this.opened = (link.crosses === 'processes' ? compareClocks(link).then(open) : open()).then((opened) => {
      const journal = new Journal(link, opened);
      this.open = { journal, waits: new Waits(journal, opened.ended) };
      return this.open;
    });
    // A call that is refused for its arguments never looks at this.
    this.opened.catch(() => {});
  }

  /** Keeps the job from being suspended, and its attempt from ending, until `task` has ended. */
  async work<Result>(task: (open: Open) => Result | Promise<Result>): Promise<Result> {
    this.#inFlight++;
    try {
      return await task(this.open ?? (await this.opened));
    } finally {
      if (--this.#inFlight === 0) this.#landed?.();
      this.review();
    }
  }

  /** For a task of `work`. */
  wait(wait: Wait): void {
    this.open?.waits.add(wait);
    wait.interest.renewed = () => this.#checkAgain();
  }

  /** The job is about to do something new, which may rest on the failures that it has caught. */
  goOn({ journal }: Open): Promise<void> | undefined {
    if (!this.link.isRunning()) throw this.link.stopReason();
    if (journal.fault) throw journal.fault.error;
    if (this.failures.length === 0) return this.#storingFailures;
    const storing = journal.save(this.failures.splice(0)).then(() => {
      if (this.#storingFailures === storing) this.#storingFailures = undefined;
    });
    this.#storingFailures = storing;
    return storing;
  }

  /** The job goes no further, and is handed back once it has nothing in flight. */
  hold(): void {
    this.#isHeld = true;
    this.link.abandonCalls();
  }

  /** For a call that this run will not answer. */
  never<Answer>(): Promise<Answer> {
    this.link.abandonCalls();
    return new Promise(() => {});
  }

  /** For when the job's code has ended. Resolves when its steps have. */
  async finish(): Promise<void> {
    this.isOver = true;
    this.#alarm.clear();
    this.review();
    if (this.#inFlight > 0) {
      await new Promise<void>((resolve) => {
        this.#landed = resolve;
      });
    }
    const fault = this.open?.journal.fault;
    if (fault) throw fault.error;
  }

  /** Looks at the job a turn later, when all the code that could go on has. */
  review(): void {
    if (this.isOver && this.open?.waits.size) this.link.abandonCalls();
    if (this.#isScheduled || this.isOver || !(this.#isHeld || this.open?.waits.size)) return;
    this.#isScheduled = true;
    detached(() => setImmediate(() => this.#review(this.open as Open)));
  }

  #review({ journal, waits }: Open): void {
    this.#isScheduled = false;
    const { owed } = this.link;
    if (this.isOver || this.#isChecking || !(this.#isHeld || waits.size > 0)) return;
    if (waits.areUnchecked) void this.work(() => this.#check(waits));
    else if (!this.#isHeld && !waits.areWanted) return;
    else if (this.#inFlight > 0)
      this.#alarm.ringBy(now() + Math.min((waits.until ?? Infinity) - journal.now, CHECK_EVERY));
    else if (owed !== this.#awaitedCalls) {
      this.#awaitedCalls = owed;
      void this.work(() => owed);
      // A throttled call may itself be waiting for one of the waits.
      this.review();
    } else if (this.failures.length > 0 && !this.#isHeld && this.link.isRunning()) void this.#storeFailures();
    else this.#suspend(this.#isHeld ? HANDED_BACK : waits.suspension);
  }

  async #check(waits: Waits): Promise<void> {
    this.#isChecking = true;
    await waits.check();
    this.#isChecking = false;
  }

  #storeFailures(): Promise<void> {
    return this.work(async ({ journal }) => {
      try {
        await journal.save(this.failures.splice(0));
      } catch (error) {
        journal.fault ??= { error };
      }
    });
  }

  #checkAgain(): void {
    if (this.open) this.open.waits.areUnchecked = true;
    this.review();
  }

  #suspend(suspension: Suspension): void {
    this.isOver = true;
    this.link.tell('suspend', suspension);
    forgetRunning(this.link.id);
    this.link.leave?.(undefined);
  }
}
