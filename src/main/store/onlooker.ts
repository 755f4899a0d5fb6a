import type { StoredJob } from '../drivers/stored-job.js';
import type { Standing } from './record.js';

/** A claimed job, or a batch of them. */
export interface Reporter {
  readonly job: StoredJob;
  readonly members: readonly { readonly job: StoredJob }[] | undefined;
}

/** Hears what this process does to the jobs of a store. A connection has one only while a job is watched. */
export interface Onlooker {
  follows(id: string): boolean;
  /** A job has started, or the store has taken its outcome. Its record may be gone a moment later. */
  moved(job: StoredJob, standing: Standing): void;
  /** It has logged or progressed. */
  reported(call: Reporter): void;
  storedSteps(id: string): void;
}
