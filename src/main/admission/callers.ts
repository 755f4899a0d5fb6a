import { type Added, addedOf } from '../../shared/added.js';
import { strictCalls } from '../../shared/arguments.js';
import { now } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import { isSpent, type Payload } from '../../shared/codec/payload.js';
import { NO_TYPES, type Types } from '../../shared/codec/types.js';
import { ResultGoneError } from '../../shared/errors.js';
import { isError } from '../../shared/failure.js';
import { idFromSerial } from '../../shared/job-id.js';
import { ID_PREFIX } from '../drivers/job-index.js';
import type { JobIdentity } from '../drivers/stored-job.js';
import type { Results, Waiter } from '../store/results.js';
import type { Destination } from './destination.js';

/** How long the result of a job added with `tx` waits for that transaction to commit. */
const COMMIT_PATIENCE = 60_000;

/** Waits for one job, and knows it by its number so as not to keep its data alive. */
export abstract class JobWaiter implements Waiter {
  earlier: Waiter | undefined = undefined;
  serial = 0;
  #ownId = '';

  get id(): string {
    return this.#ownId || idFromSerial(ID_PREFIX, this.serial);
  }

  /** Says which job it waits for. */
  identify(job: JobIdentity): this {
    this.serial = job.serial ?? 0;
    this.#ownId = this.serial ? '' : job.id;
    return this;
  }

  abstract finish(error: Error | undefined, result: Payload): boolean;
}

export type Resolve = (result: unknown) => void;

/** Rejects through `resolve` too, so that a waiting job need not keep a `reject` function in memory. */
function settle(resolve: Resolve, outcome: Error | Payload, isLast = false, types = NO_TYPES): void {
  if (isError(outcome)) resolve(Promise.reject(outcome));
  else if (isSpent(outcome))
    settle(resolve, new ResultGoneError("The job's result was moved to its caller, and is not kept."));
  else {
    try {
      resolve(decode(outcome, isLast, types));
    } catch (error) {
      resolve(Promise.reject(error));
    }
  }
}

/** Settles a promise with a job's outcome. */
export class Caller extends JobWaiter {
  constructor(private readonly resolve: Resolve) {
    super();
  }

  finish(error: Error | undefined, result: Payload, isLast = false, types?: Types): boolean {
    settle(this.resolve, error ?? result, isLast, types);
    return true;
  }
}

export const resultOf = (job: JobIdentity, results: Results): Promise<unknown> =>
  new Promise((resolve) => results.watch(new Caller(resolve).identify(job), true));

/** Keeps a job's outcome for its handle, which may ask long after the record is gone. */
class KeptOutcome extends JobWaiter {
  /** The outcome until it is asked for, or the promise's `resolve` until the outcome comes. */
  #half: Error | Payload | Resolve | undefined = undefined;
  #promise: Promise<unknown> | undefined = undefined;

  get asked(): boolean {
    return this.#promise !== undefined;
  }

  finish(error: Error | undefined, result: Payload, isLast = false, types?: Types): boolean {
    const half = this.#half;
    this.#half = this.asked ? undefined : (error ?? result);
    if (typeof half === 'function') settle(half, error ?? result, isLast, types);
    return this.asked;
  }

  promise(types: Types): Promise<unknown> {
    this.#promise ??= new Promise((resolve) => {
      const half = this.#half;
      this.#half = half === undefined ? resolve : undefined;
      if (half !== undefined && typeof half !== 'function') settle(resolve, half, false, types);
    });
    return this.#promise;
  }
}

/** The outcome of a job whose transaction may still be open. */
class UncommittedOutcome extends KeptOutcome {
  readonly expectedBy = now() + COMMIT_PATIENCE;
}

/** A job that was added. */
export interface JobHandle<Result = unknown> extends Added {
  /** Resolves to its result, or rejects with the error that ended it. */
  result(): Promise<Result>;
  /** Resolves to `true` if the job ends as `cancelled`, and to `false` if it had finished. */
  cancel(): Promise<boolean>;
}

export class Handle implements JobHandle {
  static {
    strictCalls('handle', { result: 0, cancel: 0 }, Handle.prototype);
    Object.assign(Handle.prototype, { duplicate: false });
  }

  /** Most handles read it from the prototype. */
  declare readonly duplicate: boolean;
  readonly #outcome: KeptOutcome;
  readonly #connection: Destination;

  /** `isNew` is false for a duplicate, which may have finished already. */
  constructor(job: JobIdentity, connection: Destination, isNew: boolean, inTransaction: boolean) {
    this.#outcome = (inTransaction ? new UncommittedOutcome() : new KeptOutcome()).identify(job);
    this.#connection = connection;
    if (!isNew) this.duplicate = true;
    if (!connection.durable) connection.results.watch(this.#outcome, !isNew);
  }

  get id(): string {
    return this.#outcome.id;
  }

  result(): Promise<unknown> {
    // Watching a store costs polls, so there it begins only when the result is asked for.
    if (this.#connection.durable && !this.#outcome.asked) this.#connection.results.watch(this.#outcome, true);
    return this.#outcome.promise(this.#connection.types);
  }

  async cancel(): Promise<boolean> {
    return (await this.#connection.cancellations.cancel([this.id])).length > 0;
  }

  toJSON(): Added {
    return addedOf(this);
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }
}
