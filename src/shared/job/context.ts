import type { Added } from '../added.js';
import { checkArguments, strict, strictAsync } from '../arguments.js';
import type { BatchOptions, CallArguments, CallOptions } from '../call-options.js';
import { aNumber } from '../checks.js';
import type { Transferable } from '../codec/encode.js';
import { InvalidOptionError } from '../errors.js';
import { type JobTarget, nameOf } from '../job-target.js';
import type { JobPage, JobRecord, LogLevel } from '../record.js';
import {
  addFrom,
  checkpointFor,
  type JobCheckpoint,
  type JobRun,
  type JobRunMany,
  type JobSleep,
  type JobStep,
  type JobWaitFor,
  runFor,
  runManyFor,
  sleepFor,
  stepFor,
  waitFor,
} from '../steps/calls.js';
import { createStore, type Store } from '../store.js';
import { bufferFor, type JobBuffer } from './buffer.js';
import { emitFor, type JobEmit } from './emit.js';
import type { Link } from './link.js';
import { encodeLogValues } from './log-values.js';
import { encodeDetail } from './progress.js';
import { chargeFor, fetchFor, type JobCharge, type JobThrottle, throttleFor } from './throttle.js';

/**
 * The types of `job.services`. Declare yours by augmenting this interface:
 * `declare module 'threadmill' { interface Services { users: { find(id: number): Promise<User> } } }`
 */
// biome-ignore lint/suspicious/noEmptyInterface: users augment it
export interface Services {}

/** Options that cannot leave the thread that holds them. */
const LOCAL = ['signal', 'tx', 'transfer'] as const;
type Local = (typeof LOCAL)[number];

function portable<Options>(options: Options): Options {
  const local = LOCAL.find((key) => Object(options)[key] !== undefined);
  if (local)
    throw new InvalidOptionError(`A job cannot give the option "${local}" to the jobs that it adds.`);
  return options;
}

type Log = (...values: unknown[]) => void;

/** The second argument of a job's `run`. It is the same in a thread and on the main thread. */
export class JobContext<Context = undefined> {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  // Functions are getters, so that a job pays only for those it uses and may destructure them.

  get id(): string {
    return this.#link.id;
  }

  get name(): string {
    return this.#link.name;
  }

  get queue(): string {
    return this.#link.queue;
  }

  /** Which attempt this is, from 1. */
  get attempt(): number {
    return this.#link.attempt;
  }

  /** Names the mill that runs the job: host, process id and a random part. */
  get nodeId(): string {
    return this.#link.nodeId;
  }

  /** For a run of a schedule: its tick, in epoch milliseconds. */
  get scheduledFor(): number | undefined {
    return this.#link.scheduledFor;
  }

  /** What `setup` returned in this thread. */
  get context(): Context {
    return this.#link.context as Context;
  }

  /** Aborts on a timeout or a cancellation. */
  get signal(): AbortSignal {
    return this.#link.signal;
  }

  /** False once the job is told to stop. It works inside a loop that never yields. */
  get isRunning(): () => boolean {
    return () => this.#link.isRunning();
  }

  /** Reports progress, from 0 to 100, and with it a storable value of up to 4 KB. Each call replaces both. */
  get progress(): (percent: number, detail?: unknown) => void {
    const link = this.#link;
    return strict('job.progress', 2, (percent, detail) =>
      link.progress(
        Math.min(Math.max(aNumber(percent, 'Progress'), 0), 100),
        detail === undefined ? '' : encodeDetail(detail, link.name, link.plugins.types),
      ),
    );
  }

  /** Keeps values of any type in the job's record, at level `info`. */
  get log(): Log {
    return this.#logAt('info');
  }

  get debug(): Log {
    return this.#logAt('debug');
  }

  get info(): Log {
    return this.#logAt('info');
  }

  get warn(): Log {
    return this.#logAt('warn');
  }

  get error(): Log {
    return this.#logAt('error');
  }

  /** Marks a buffer or a MessagePort in the result, or the next item, to be moved: `return job.transfer(pixels)`. */
  get transfer(): <Moved extends Transferable>(buffer: Moved) => Moved {
    return strict('job.transfer', 1, (buffer) => {
      this.#link.moving = [...(this.#link.moving ?? []), buffer];
      return buffer;
    });
  }

  /** Has this thread or process replaced once the job has ended. On the main thread it does nothing. */
  get retireThread(): () => void {
    return strict('job.retireThread', 0, () => this.#link.retireThread());
  }

  /** Calls a function and stores its result. When the job runs again, that result comes back and no call is made. */
  get step(): JobStep {
    return stepFor(this.#link, this);
  }

  /** Suspends the job for this long. It then holds no thread, and runs again from the top. */
  get sleep(): JobSleep {
    return sleepFor(this.#link);
  }

  /** Suspends the job until `mill.send` gives it an event of this name. At the timeout it resolves to `undefined`. */
  get waitFor(): JobWaitFor {
    return waitFor(this.#link);
  }

  /** Adds a child once, suspends the job until that has finished, and gives its result or throws its error. */
  get run(): JobRun {
    return runFor(this.#link);
  }

  /** As `run`, with a child for each item. It gives their results in order. */
  get runMany(): JobRunMany {
    return runManyFor(this.#link);
  }

  /** Stores how far the job has come, in place of its last checkpoint. */
  get checkpoint(): JobCheckpoint {
    return checkpointFor(this.#link);
  }

  /** The last checkpoint of an earlier run, or `undefined`. */
  // biome-ignore lint/suspicious/noExplicitAny: its type is that of the job's own checkpoints, which cannot be inferred
  get resumeFrom(): any {
    return this.#link.steps?.resumeFrom;
  }

  /** Adds a job, and does not wait for it: see `run` for that. Inside a step it adds the job only once. */
  get add(): <Input>(
    job: JobTarget<Input>,
    ...args: CallArguments<NoInfer<Input>, Omit<CallOptions, Local>>
  ) => Promise<Added> {
    return strict('job.add', 3, (job, ...[data, options]) =>
      addFrom(this.#link, 'add', nameOf(job), data, portable(options), this.#link.plugins.capture()),
    );
  }

  /** Adds a job for each item, all or none. */
  get addMany(): <Input>(
    job: JobTarget<Input>,
    items: Iterable<NoInfer<Input>>,
    options?: Omit<BatchOptions, Local>,
  ) => Promise<Added[]> {
    return strict('job.addMany', 3, (job, items, options) => {
      const onDone = options?.onDone && { ...options.onDone, job: nameOf(options.onDone.job) };
      const list = typeof items === 'string' ? items : [...items];
      const call = { ...portable(options), onDone };
      return addFrom(this.#link, 'addMany', nameOf(job), list, call, this.#link.plugins.capture());
    });
  }

  /** In an `onDone` job: the records of the jobs that it waited for, dead ones too, newest first. */
  get children(): <Data = unknown, Result = unknown>() => AsyncGenerator<JobRecord<Data, Result>> {
    const link = this.#link;
    return async function* <Data, Result>(...args: unknown[]) {
      checkArguments('job.children', 0, args);
      if (link.isBatch)
        throw new InvalidOptionError(
          `Job "${link.name}" runs in batches, so job.children cannot tell whose are meant. Give it "run" instead.`,
        );
      let cursor: string | undefined;
      do {
        const page: JobPage = await link.call('children', link.id, cursor);
        yield* page.jobs as JobRecord<Data, Result>[];
        cursor = page.cursor;
      } while (cursor);
    };
  }

  /** The values that `mill.store` holds. */
  get store(): Store {
    return createStore(
      {
        read: (key) => this.#link.call('readCell', key),
        swap: (change) => this.#link.owe(this.#link.call('swapCell', change)),
      },
      this.#link.plugins.types,
    );
  }

  /** The mill's `services`. Their functions run on the main thread, and always return a promise. */
  get services(): Services {
    return remote(this.#link, []);
  }

  /** Adds a job for each rule that matches. */
  get emit(): JobEmit {
    return strictAsync('job.emit', 2, emitFor(this.#link));
  }

  /** A FIFO of items, as `mill.buffer` gives it. */
  get buffer(): JobBuffer {
    return strict('job.buffer', 2, bufferFor(this.#link));
  }

  /** Calls a function once a limit allows it. */
  get throttle(): JobThrottle {
    return strictAsync('job.throttle', 2, throttleFor(this.#link));
  }

  /** Settles the true cost under a limit, once it is known: `job.charge('tokens', usage.total)`. */
  get charge(): JobCharge {
    return chargeFor(this.#link);
  }

  /** `fetch` that stops with the job, and backs off when the server says so. */
  get fetch(): typeof fetch {
    return strictAsync('job.fetch', 2, fetchFor(this.#link));
  }

  #logAt(level: LogLevel): Log {
    return (...values) => this.#link.log(level, encodeLogValues(values, this.#link.plugins.types));
  }
}

function remote(link: Link, path: string[]): object {
  return new Proxy((...args: unknown[]) => link.call('service', path, args), {
    // Without `then`, awaiting or returning a service does not call it.
    get: (_, key) => (typeof key === 'symbol' || key === 'then' ? undefined : remote(link, [...path, key])),
  });
}
