import { asText } from '../../shared/codec/decode.js';
import type { Payload } from '../../shared/codec/payload.js';
import type { StoredState } from '../../shared/stored-state.js';

export {
  type FinalState,
  isFinal,
  isLeased,
  noCounts,
  STORED_STATES,
  type StoredState,
} from '../../shared/stored-state.js';

/** Whether a job that has next data is refused this settlement, as `rerun`. */
export const yieldsToRerun = (state: StoredState): boolean =>
  state === 'completed' || state === 'failed' || state === 'dead' || state === 'delayed';

/** A job whose leases have run out this often is a dead letter. */
export const MAX_LOST = 10;

export interface JobIdentity {
  readonly id: string;
  /**
   * Set only on a job that this process made and numbered; see `JobIndex`. It is never stored. It tells a
   * driver that the id is new, unless the call is being repeated.
   */
  readonly serial?: number;
}

/**
 * A job as a driver holds it. Times are epoch milliseconds, with 0 for none. Text that is `''` means none.
 * A durable driver gets only text for a `Payload`, and narrows the type with `asText`.
 */
export interface StoredJob extends JobIdentity {
  readonly name: string;
  readonly queue: string;
  /**
   * Opaque. Jobs of one queue and group share a name, a tenant and a fate under limits. It is `''` only if they
   * have no limit and no tenant.
   */
  group: string;
  /** Any finite number. Higher is claimed first. */
  priority: number;
  /** Whose turn it uses. Jobs with `''` count as one tenant. */
  readonly tenant: string;
  /** Its order key: see `Driver`. A job that is added as `blocked` has none. */
  readonly ordered: string;
  /** As a dead letter, it keeps its order key. */
  readonly hold: boolean;
  /** While a job of this name and key is unfinished, no other is added. */
  readonly key: string;
  /** The id of the follow-up job that waits for this one. */
  readonly parent: string;
  /** JSON, or `''` for `undefined`. It may hold `\u0000` and escaped lone surrogates, and key order counts. */
  data: Payload;
  /** Opaque JSON: the options that were set, and what travels with the job, such as its trace. */
  readonly options: string;
  readonly addedAt: number;

  state: StoredState;
  /** Set by the driver: rises in the order of adding, and breaks ties in priority. A job keeps it for good. */
  position: number;
  /** Set by the driver, from its own clock: when the job is, or was, due. */
  dueAt: number;
  /** By when it must start. It is given on the store's clock. */
  expiresAt: number;
  /** Set by the driver on each claim, and never the same for two claims of one job. */
  token: string;
  /** Counted by the driver: how many of its leases ran out. */
  lost: number;

  /** Attempts spent. */
  attempts: number;
  startedAt: number;
  finishedAt: number;
  result: Payload;
  /** Opaque JSON: the last error. */
  error: string;
  /** Opaque JSON: earlier attempts, progress and logs. */
  trail: string;
}

/** The job was cancelled once its time to start had passed. */
export const hasExpired = ({ state, expiresAt, finishedAt }: StoredJob): boolean =>
  state === 'cancelled' && expiresAt > 0 && finishedAt >= expiresAt;

/** What a job of a durable store counts for against `Claim.bytes`. */
export const claimedBytes = ({ data, error, trail }: Pick<StoredJob, 'data' | 'error' | 'trail'>): number =>
  Buffer.byteLength(asText(data)) + Buffer.byteLength(error) + Buffer.byteLength(trail);

/**
 * A job on its way in: `blocked`, `delayed` or `waiting`. A driver may keep this very object.
 * For a driver that is not durable its fields may be getters or inherited, so it must not be spread.
 */
export interface NewJob extends StoredJob {
  /** For a `delayed` job: milliseconds from now, on the store's clock. It has its `dueAt` even if it is `blocked`. */
  readonly delay: number;
  /** For a `blocked` job: how many jobs in the same call name it as their parent. At least 1. */
  readonly children: number;
  /**
   * If another job holds the key, give it this data. A leased one keeps it aside as its *next data*, which
   * replaces its data whenever it returns to `waiting`, `retrying` or `delayed`. A suspended one is woken: see `Journals`.
   */
  readonly rerun: boolean;
  /**
   * Above 0 only for a `delayed` job with `rerun`: the most milliseconds for which a burst of duplicates may put a
   * job off. A burst begins when the job is added, when it first meets such a duplicate if it was added without
   * `debounce`, whenever it gets next data while it has none, and when a duplicate wakes it.
   *
   * As a duplicate, it moves the holder's `dueAt` to `delay` from now or the end of the burst, whichever is first,
   * unless that is earlier than it was. The holder gets the later `expiresAt` of the two, or none if either has none.
   */
  readonly debounce: number;
}
