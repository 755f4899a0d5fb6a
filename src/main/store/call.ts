import type { NewJob } from '../drivers/stored-job.js';

/** One call of `add`, `run` or their like. Its jobs are stored all or none. */
export interface Call {
  readonly jobs: NewJob | NewJob[];
  /** If its queue is full it waits for room, instead of being refused. */
  readonly patient?: boolean;
  /** Its job takes the place of one that was just cancelled, so a full queue does not refuse it. */
  readonly replaces?: boolean;
  /** Its caller has lost interest while it waited. */
  readonly withdrawn?: boolean;
  /** `existing` is the id of the job that was there already, in place of the call's first. */
  accepted(existing: string | undefined): void;
  refused(error: Error): void;
}

export const jobsOf = ({ jobs }: Call): NewJob[] => (Array.isArray(jobs) ? jobs : [jobs]);
