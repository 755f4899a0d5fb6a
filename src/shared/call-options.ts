import type { Transfer } from './codec/encode.js';
import type { Duration } from './duration.js';
import type { Debounce, FlowOptions } from './flow.js';
import type { JobOptions } from './job-options.js';
import type { JobTarget } from './job-target.js';

/** Options of `run`, `add` and their like. */
export interface CallOptions extends JobOptions, FlowOptions {
  /** Not before this long from now. */
  delay?: Duration;
  /** Not before this time: a Date, epoch milliseconds, or ISO 8601 text with its zone. */
  at?: Date | number | string;
  /** While a job of this name and key is unfinished, adding another gives that job. */
  key?: string;
  /** With `'rerun'`, a duplicate's data replaces the job's, and a job that is running runs once more. */
  onDuplicate?: 'ignore' | 'rerun';
  /** With `key`: each add replaces the job's data and restarts this wait. One during the run causes one more run. */
  debounce?: Duration | Debounce;
  /** Your own id. Adding it again changes nothing while its record is kept. */
  id?: string;
  /** Cancels the job when it aborts. */
  signal?: AbortSignal;
  /** The name of one of the mill's `connections`. */
  connection?: string;
  /** Your open transaction. The job is added if and when it commits. */
  tx?: unknown;
  /** Buffers and MessagePorts in the data to move instead of copying, or `true` for all. The job then has one attempt. */
  transfer?: Transfer;
}

/** Options of `addMany`. They apply to every item. */
export interface BatchOptions extends Omit<CallOptions, 'key' | 'onDuplicate' | 'debounce'> {
  /** The items get the ids `ID:0`, `ID:1` and so on, and the `onDone` job gets `ID`. While any is kept, the call adds nothing. */
  id?: string;
  /** A job to add once, when all of these have finished. It reads them with `job.children()`. */
  onDone?: {
    job: JobTarget;
    data?: unknown;
    options?: Omit<JobOptions, 'expiresIn'> & Pick<FlowOptions, 'tenant'>;
  };
}

/** The arguments after the job. Data may be left out if the job takes none. */
export type CallArguments<Input, Options = CallOptions> = undefined extends Input
  ? [data?: Input, options?: Options]
  : [data: Input, options?: Options];
