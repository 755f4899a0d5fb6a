/** Why a job is where it is. The first five say that it is not waiting. */
export type Reason =
  | 'running'
  | 'completed'
  | 'dead'
  | 'cancelled'
  | 'unknown'
  | 'delayed'
  | 'backoff'
  | 'children'
  | 'paused'
  | 'no-worker'
  | 'limit'
  | 'concurrency'
  | 'behind'
  | 'threads-busy'
  | 'starting';

/** What `mill.explain` resolves to. */
export interface Explanation {
  reason: Reason;
  /** One sentence, for people. */
  message: string;
  /** When this reason ends, in epoch milliseconds, if that is known. */
  until?: number;
  /** For `limit`: its name. A queue's own `rate` has none. */
  limit?: string;
  /** For `limit`: the key, if it has one. */
  key?: string;
  /** For `behind`: the waiting jobs of its queue that go first. */
  ahead?: number;
  /** For `behind`: false if the queue was too long to go through, and `ahead` is an upper bound. */
  exact?: boolean;
}
