import type { Added } from '../added.js';
import { strict, strictCalls } from '../arguments.js';
import type { CallArguments, CallOptions } from '../call-options.js';
import { InvalidOptionError, MillClosedError, UnsupportedError } from '../errors.js';
import { type JobTarget, nameOf } from '../job-target.js';
import { OPEN_MILLS } from '../open-mills.js';
import { currentScope } from '../steps/scope.js';
import { RUNNING_CLASSES } from './running-classes.js';

/** In a thread, a global function under this key gives the context of the job that is running. */
export const RUNNING_JOB = Symbol.for('threadmill.runningJob');

/** A job that was dispatched. Inside a job there are only its `id` and `duplicate` to use. */
export interface Dispatched<Result = unknown> extends Added {
  result(): Promise<Result>;
  cancel(): Promise<boolean>;
}

/** A mill, or the context of a running job. */
export interface DispatchTarget {
  add(job: never, ...args: never): Promise<{ id: string }>;
}

/** The settings of a call of `dispatch`. Each step makes a new one, so none leaks into another call. */
export class Dispatch<Data = unknown, Result = unknown> {
  static {
    strictCalls('Job', { dispatch: 2 }, Dispatch.prototype);
    strictCalls('Job', { on: 1, onConnection: 1, onQueue: 1 }, Dispatch.prototype, strict);
  }

  constructor(
    private readonly job: JobTarget<Data, Result>,
    private readonly options: CallOptions = {},
    private readonly target?: DispatchTarget,
  ) {}

  /** Says where it goes: to a mill, or through a running job. */
  on(target: DispatchTarget): Dispatch<Data, Result> {
    return new Dispatch(this.job, this.options, target);
  }

  /** Picks one of the mill's `connections`. */
  onConnection(connection: string): Dispatch<Data, Result> {
    return new Dispatch(this.job, { ...this.options, connection }, this.target);
  }

  /** Picks the queue. */
  onQueue(queue: string): Dispatch<Data, Result> {
    return new Dispatch(this.job, { ...this.options, queue }, this.target);
  }

  /** Adds the job. */
  async dispatch(...[data, options]: CallArguments<Data>): Promise<Dispatched<Result>> {
    const name = nameOf(this.job);
    const addTo = async (target: object): Promise<Dispatched<Result>> => {
      const { add } = target as { add(...args: unknown[]): Promise<Added> };
      const added = await add.call(target, this.job, data, { ...this.options, ...options });
      return 'result' in added ? (added as Dispatched<Result>) : insideJob(name, added);
    };
    if (this.target) return addTo(this.target);
    const step = currentScope();
    if (step) return addTo(step.job);
    const [anyClass] = RUNNING_CLASSES;
    const running = Reflect.get(globalThis, RUNNING_JOB)?.() ?? anyClass;
    const [mill = running, another] = OPEN_MILLS;
    if (!mill || another) throw noOneMill(name);
    try {
      return await addTo(mill);
    } catch (error) {
      // A mill that is closing still takes what its running jobs add.
      if (running && running !== mill && (error as MillClosedError).code === 'MILL_CLOSED')
        return addTo(running);
      throw error;
    }
  }
}

function insideJob<Result>(name: string, added: Added): Dispatched<Result> {
  const refuse = () =>
    Promise.reject(
      new UnsupportedError(
        `A job cannot wait for job "${name}", or cancel it: that could deadlock a full pool. Use job.run.`,
      ),
    );
  return { ...added, result: refuse, cancel: refuse };
}

function noOneMill(name: string): Error {
  const how = 'with .on(mill), or inside a job with .on(job)';
  return OPEN_MILLS.size > 1
    ? new InvalidOptionError(
        `Job "${name}" was dispatched while ${OPEN_MILLS.size} mills are open. Pick one ${how}.`,
      )
    : new MillClosedError(
        `Job "${name}" was dispatched, but no mill is open here. Call createMill, or say where it goes ${how}.`,
      );
}
