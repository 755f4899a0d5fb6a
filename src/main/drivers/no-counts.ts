import type { Counts } from './driver.js';
import { STORED_STATES } from './stored-job.js';

const FIELDS = [...STORED_STATES, 'added', 'died', 'oldestWaiting'] as const;

/** The counts of a queue that has never had a job. */
export const noCounts = (): Counts =>
  Object.fromEntries(FIELDS.map((field) => [field, 0])) as Record<(typeof FIELDS)[number], number>;
