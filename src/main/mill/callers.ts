import { now } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import type { Payload } from '../../shared/codec/payload.js';
import { idFromSerial } from '../../shared/job-id.js';
import type { Connection } from '../connection/connection.js';
import type { Waiter } from '../connection/results.js';
import { ID_PREFIX } from '../drivers/job-index.js';
import type { JobIdentity } from '../drivers/stored-job.js';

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

/** Settles a promise with a job's outcome. */
export class Caller extends JobWaiter {
  constructor(
    private readonly resolve: (result: unknown) => void,
    protected readonly reject: (error: Error) => void,
  ) {
    super();
  }

  finish(error: Error | undefined, result: Payload): boolean {
    if (error) this.reject(error);
    else this.resolve(decode(result));
    return true;
  }
}

export const resultOf = (job: JobIdentity, connection: Connection): Promise<unknown> =>
  new Promise((resolve, reject) => connection.results.watch(new Caller(resolve, reject).identify(job), true));

/** Keeps a job's outcome for its handle, which may ask long after the record is gone. */
class KeptOutcome extends JobWaiter {
  #outcome: Error | Payload | undefined = undefined;
  #failed = false;
  #promise: Promise<unknown> | undefined = undefined;
  #caller: Caller | undefined = undefined;

  finish(error: Error | undefined, result: Payload): boolean {
    this.#outcome = error ?? result;
    this.#failed = error !== undefined;
    return this.#caller?.finish(error, result) ?? false;
  }

  get promise(): Promise<unknown> {
    this.#promise ??= new Promise((resolve, reject) => {
      if (this.#outcome === undefined) this.#caller = new Caller(resolve, reject);
      else if (this.#failed) reject(this.#outcome);
      else resolve(decode(this.#outcome as Payload));
    });
    return this.#promise;
  }
}

/** A job that was added. */
export interface JobHandle<Result = unknown> {
  readonly id: string;
  /** Resolves to its result, or rejects with the error that ended it. */
  result(): Promise<Result>;
  /** Resolves to `true` if the job ends as `cancelled`, and to `false` if it had finished. */
  cancel(): Promise<boolean>;
}

export class Handle implements JobHandle {
  readonly #outcome: KeptOutcome;
  readonly #connection: Connection;
  #watching: boolean;
  readonly #inTransaction: boolean;

  /** `isNew` is false for a duplicate, which may have finished already. */
  constructor(job: JobIdentity, connection: Connection, isNew: boolean, inTransaction: boolean) {
    this.#outcome = new KeptOutcome().identify(job);
    this.#connection = connection;
    this.#inTransaction = inTransaction;
    // Watching a store costs polls, so there it begins only when the result is asked for.
    this.#watching = !connection.durable;
    if (this.#watching) connection.results.watch(this.#outcome, !isNew);
  }

  get id(): string {
    return this.#outcome.id;
  }

  result(): Promise<unknown> {
    if (!this.#watching) {
      this.#watching = true;
      const expectedBy = this.#inTransaction ? now() + COMMIT_PATIENCE : 0;
      this.#connection.results.watch(Object.assign(this.#outcome, { expectedBy }), true);
    }
    return this.#outcome.promise;
  }

  async cancel(): Promise<boolean> {
    return (await this.#connection.cancellations.cancel([this.id])).length > 0;
  }

  toJSON(): { id: string } {
    return { id: this.id };
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }
}
