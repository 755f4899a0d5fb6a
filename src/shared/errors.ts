import { type Duration, toMilliseconds } from './duration.js';
import { ThreadmillError } from './threadmill-error.js';

export { InvalidOptionError, ThreadmillError } from './threadmill-error.js';

/** An attempt ran longer than its `timeout`. For a job in a thread, `stack` is where it was stuck. */
export class JobTimeoutError extends ThreadmillError {
  readonly code = 'JOB_TIMEOUT';
}

/** The job was cancelled by `cancel`, `remove` or its `signal`. */
export class JobCancelledError extends ThreadmillError {
  readonly code = 'JOB_CANCELLED';
}

/** The job did not start within its `expiresIn`, and ended as `cancelled`. */
export class JobExpiredError extends ThreadmillError {
  readonly code = 'JOB_EXPIRED';
}

/** An event was sent to a job that has completed, died or been cancelled. */
export class JobFinishedError extends ThreadmillError {
  readonly code = 'JOB_FINISHED';
}

/** The job ended its thread or its process: an exit, an uncaught error, or too much memory. */
export class WorkerCrashedError extends ThreadmillError {
  readonly code = 'WORKER_CRASHED';
}

/** The queue holds `maxSize` jobs already, or a job has too many unread events. Nothing was added. */
export class QueueFullError extends ThreadmillError {
  readonly code = 'QUEUE_FULL';
}

/** Data or a result cannot be stored, or the job's `input` schema refused the data. */
export class InvalidDataError extends ThreadmillError {
  readonly code = 'INVALID_DATA';
}

/** No job of this name is registered. */
export class UnknownJobError extends ThreadmillError {
  readonly code = 'UNKNOWN_JOB';
}

/** The mill closed before the call, or before the job finished. */
export class MillClosedError extends ThreadmillError {
  readonly code = 'MILL_CLOSED';
}

/** The job's record is not kept any more, or never was. */
export class ResultGoneError extends ThreadmillError {
  readonly code = 'RESULT_GONE';
}

/** The store did not say whether it kept the job. Adding it again with this `id` is safe. */
export class AddUncertainError extends ThreadmillError {
  readonly code = 'ADD_UNCERTAIN';

  constructor(
    message: string,
    readonly id: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The connection's driver cannot do this. */
export class UnsupportedError extends ThreadmillError {
  readonly code = 'UNSUPPORTED';
}

/** The store could not be reached, or refused a call. */
export class StoreError extends ThreadmillError {
  readonly code = 'STORE_FAILED';
  /** True if the same call may succeed later, and may have taken effect already. */
  readonly transient: boolean;

  constructor(message: string, options: ErrorOptions & { transient: boolean }) {
    super(message, options);
    this.transient = options.transient;
  }
}

/** Throw this from a job to skip its remaining attempts. */
export class PermanentError extends ThreadmillError {
  readonly code = 'PERMANENT';
}

/** Throw this from a job to come back later without spending an attempt. */
export class RetryAfter extends ThreadmillError {
  readonly code = 'RETRY_AFTER';
  /** Milliseconds until the job may run again. */
  readonly delay: number;
  /** The limit to pause meanwhile. By default it is the job's first. */
  readonly limit: string | undefined;

  constructor(delay: Duration, options: ErrorOptions & { limit?: string } = {}) {
    const milliseconds = toMilliseconds(delay, 'The delay of RetryAfter');
    super(`The job asked to run again in ${milliseconds} ms.`, options);
    this.delay = milliseconds;
    this.limit = options.limit;
  }
}

/** Another mill has this file buffer open. */
export class BufferLockedError extends ThreadmillError {
  readonly code = 'BUFFER_LOCKED';
}

/** A file buffer's files are not as they were written. The next call goes on with what is intact. */
export class BufferDamagedError extends ThreadmillError {
  readonly code = 'BUFFER_DAMAGED';
}
