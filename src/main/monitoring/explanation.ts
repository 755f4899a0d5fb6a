import type { KeyHolder } from '../../shared/backlogs.js';
import type { JobRecord } from '../../shared/record.js';

/** Why a job is where it is. The first six say that it is not waiting. */
export type Reason =
  | 'running'
  | 'completed'
  | 'dead'
  | 'cancelled'
  | 'expired'
  | 'unknown'
  | 'delayed'
  | 'suspended'
  | 'debounce'
  | 'backoff'
  | 'children'
  | 'ordered'
  | 'batch'
  | 'paused'
  | 'tenant-paused'
  | 'limit-paused'
  | 'breaker'
  | 'no-worker'
  | 'worker-lost'
  | 'stalled'
  | 'limit'
  | 'concurrency'
  | 'behind'
  | 'threads-busy'
  | 'starting';

/** What `mill.explain` resolves to. */
export interface Explanation {
  reason: Reason;
  /** For people. It gives times as spans from now. */
  message: string;
  /** When this reason ends, in epoch milliseconds, if that is known. For `breaker`: when a job may probe. */
  until?: number;
  /** An estimate of when a waiting job starts, in epoch milliseconds, if enough has been measured. */
  startsAt?: number;
  /** For `limit`, `limit-paused` and `breaker`: its name. A queue's own `rate` has none. */
  limit?: string;
  /** For `limit`: the key, if it has one. For `limit-paused` and `breaker`: what to give `limits.resume`, which may be `''`. */
  key?: string;
  /** For `ordered`: its order key, and the job that has it. */
  ordered?: string;
  holder?: KeyHolder;
  /** For `suspended`: as in the job's record. */
  waitingFor?: JobRecord['waitingFor'];
  /** For `tenant-paused`. */
  tenant?: string;
  /** For `behind`: the waiting jobs of its queue that start first. For `limit`: those under that limit and key. */
  ahead?: number;
  /** False if `ahead` is an estimate: the queue was too long to go through, or tenants take turns in it. */
  exact?: boolean;
}
