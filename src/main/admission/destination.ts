import type { Cancellations } from '../store/cancellations.js';
import type { Intake } from '../store/intake.js';
import type { JobStore } from '../store/job-store.js';
import type { Results } from '../store/results.js';

/** A connection as admission uses it: to add jobs, wait for them and cancel them. */
export interface Destination extends JobStore {
  readonly intake: Intake;
  readonly results: Results;
  readonly cancellations: Cancellations;
  /** This many dead letters are unfinished again. */
  revived(count: number): void;
  serves(queue: string): boolean;
  oversize(name: string, role: 'data', text: string): Error | undefined;
}
