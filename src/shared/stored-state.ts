/**
 *     blocked ──┐                              ┌─► completed
 *     delayed ──┼─► waiting ─► claimed ─► running ─► failed, dead
 *     retrying ─┘      ▲          │            │
 *        ▲             └──────────┴────────────┤     any unfinished state ─► cancelled
 *        └─────────────────────────────────────┘
 *
 * - `blocked`: a follow-up job whose children are unfinished, or a job whose order key another one holds.
 * - `retrying`: like `delayed`, but between attempts, so `idle()` waits for it.
 * - `claimed`: leased to a process that has not reported its start. A short job settles straight from here.
 * - `failed`: its error went to a `run` caller, so it is history. `dead` is a dead letter.
 */
export const STORED_STATES = [
  'blocked',
  'delayed',
  'retrying',
  'waiting',
  'claimed',
  'running',
  'completed',
  'failed',
  'dead',
  'cancelled',
] as const;

export type StoredState = (typeof STORED_STATES)[number];

export type FinalState = 'completed' | 'failed' | 'dead' | 'cancelled';

export const isFinal = (state: StoredState): state is FinalState =>
  state === 'completed' || state === 'failed' || state === 'dead' || state === 'cancelled';

export const isLeased = (state: StoredState): boolean => state === 'claimed' || state === 'running';

const COUNTED = [...STORED_STATES, 'added', 'died', 'expired', 'oldestWaiting'] as const;

const NO_COUNTS = Object.fromEntries(COUNTED.map((field) => [field, 0])) as Record<
  (typeof COUNTED)[number],
  number
>;

/** The counts of a queue that has never had a job. */
export const noCounts = () => ({ ...NO_COUNTS });
