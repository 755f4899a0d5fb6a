import type { Payload } from '../../shared/codec/payload.js';
import type { Journals, Wake } from './journal.js';
import type { FinalState, NewJob, StoredJob, StoredState } from './stored-job.js';

/**
 * The seam between threadmill and a store. A driver stores decisions and makes none.
 *
 * - Calls may overlap, within a process and across processes, and each is atomic for each job it touches.
 * - Delays, leases and expiry are given as milliseconds from now, and measured on the store's clock.
 * - The times in a job are on that clock too. The mill learns it from `cells.read`.
 * - A call resolves once its change is as durable as the store makes it.
 * - A failure is a `StoreError` that names the store and the cause, never a password. If it is `transient`
 *   the same call is made again, though it may have taken effect. No call hangs for good.
 * - A job that is to become `waiting` while its `dueAt` is ahead becomes `delayed` instead, whatever moves it.
 *
 * The jobs of one queue that have the same `ordered` text share an *order key*, and one of them holds it.
 *
 * - A job that is added or revived takes its key if that is free. If not, it is `blocked`.
 * - The holder keeps the key until it is final. One with `hold` keeps it while it is `dead` too, until it is deleted.
 * - The key then goes to the `blocked` job with the lowest position, in the same atomic step if the store has
 *   such steps, and by the next `poll` at the latest. It never has two holders.
 */
export interface Driver {
  readonly traits: Traits;
  /**
   * Connects, and creates or migrates the schema. Safe when many processes start at once. `report` is for
   * failures that no call waits for, such as those of upkeep. They become the mill's `error` events.
   */
  open(report?: (error: Error) => void): Promise<void>;
  /** At the signal, which may have come already, it stops waiting for the store and drops its sockets. */
  close(signal?: AbortSignal): Promise<void>;

  /**
   * Stores the jobs, all or none, in order. A job is a duplicate if its id is stored already, or else if an
   * unfinished job (also an earlier one in this call) has its name and key. A job that is added with `tx` may stay
   * `blocked` until the next `poll`, though its order key is free.
   *
   * On a durable store, a call that comes again with its `receipt` changes nothing that the first one
   * changed, and gives the same answer, even if the jobs have finished and were deleted in between.
   */
  add(jobs: readonly NewJob[], options: AddContext): Promise<Duplicate[]>;

  /**
   * Leases waiting jobs, and returns them in the order in which it took them. The highest priority comes first.
   * Among equals the tenants take turns, a job each, as `after` says, and each tenant's jobs go by position. No
   * job goes to two claims. It returns fewer than `count` only if there are no more, a cap held some back,
   * or `bytes` was reached. Its cost does not grow with the tenants, nor with the jobs it may not take: other
   * names, parked groups, excepted tenants, other states.
   */
  claim(request: Claim): Promise<StoredJob[]>;

  /** Renews leases and stores news of the jobs. Resolves to the ids whose token no longer holds. */
  extend(reports: readonly Report[], lease: number): Promise<string[]>;

  /**
   * Ends leases, and parks groups. A job that becomes final frees its key and counts down its parent if
   * that is `blocked`; at zero the parent is `waiting`. Resolves to the settlements that were refused.
   */
  settle(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]>;

  /**
   * Brings the store up to its clock, and says where there is work. Jobs that are due become `waiting`. So
   * do jobs whose lease ran out, with `lost` raised and `startedAt` cleared. It may do a bounded part of
   * this and answer `dueIn: 0`.
   *
   * With `reapBy`, in epoch milliseconds on the store's clock, it takes back only the leases that had ended by
   * then. The others do not count for `dueIn`. Until a lease is taken back it can be renewed and settled. A
   * broker without `state` ends its deliveries itself, whatever `reapBy` is.
   */
  poll(reapBy?: number): Promise<Outlook>;

  /** Carries hints between processes. Without one they find each other's work by polling. */
  readonly channel?: Channel;
  readonly records: Records;
  readonly cells: Cells;
  /**
   * Having it says that the driver keeps order keys, tenants, expiry and debounce. One without it is given no job
   * that uses them.
   */
  readonly flow?: Flow | undefined;
  /** Without it, jobs have no steps, and none is settled as `delayed`. */
  readonly journals?: Journals | undefined;

  /** For a broker: called once, before any claim. Without a worker to wake, claims ask the broker themselves. */
  attend?(worker: Worker): void;
  /** For a broker: a driver on the same broker that keeps records and cells in `state`. Use it instead. */
  withState?(state: Driver): Driver;
}

/** The driver of a broker that has no `state` yet. */
export type BrokerDriver = Driver & Required<Pick<Driver, 'attend' | 'withState'>>;

/**
 * What a database has and a broker may lack.
 *
 * - `records`: `records`, keys, parents, parks, duplicate ids, and due times in `poll`.
 * - `cells`: without them, `read` finds nothing and `swap` is `UNSUPPORTED`.
 * - `deadLetters`: `records.list`, `revive` and `remove`, at least for the `dead`.
 * - `priority`: claims follow priority and position. Without it every priority is 0.
 * - `renewal`: `extend` renews leases. Without it a lease lasts for as long as the job may run.
 * - `fencing`: a job that another process has claimed since cannot be settled.
 */
export type Feature = 'records' | 'cells' | 'deadLetters' | 'priority' | 'renewal' | 'fencing';

/** The mill, as a broker needs it: a broker hands over whatever comes next, and whenever it comes. */
export interface Worker {
  /** The queues that its options and its jobs name. */
  queues(): Iterable<string>;
  /** For a broker that takes queues in order: those to be emptied before this one, first to last. */
  ahead(queue: string): string[];
  /** Whether it starts jobs of this queue now. */
  works(queue: string): boolean;
  /** The most milliseconds that an attempt can take, or `undefined` for a job that it does not know. */
  timeFor(job: Pick<StoredJob, 'name' | 'queue' | 'options'>): number | undefined;
  /** There is something to claim. */
  wake(queue: string): void;
  /** Reports a failure that no call is waiting for. */
  failed(error: Error): void;
  /** The broker wants it gone within this many milliseconds. */
  dismiss(within: number): void;
}

export interface Traits {
  /** The store and its address, for messages. It holds no password. */
  readonly label: string;
  /** Jobs outlive this process, and other processes may work on them. */
  readonly durable: boolean;
  /** The most bytes of UTF-8 in one job's data, and in its result. */
  readonly maxBytes: number;
  /** Milliseconds between polls of a durable store. */
  readonly pollEvery: number;
  /** `add` can join the caller's transaction. */
  readonly transactions: boolean;
  /** Calls that overlap usually take effect in the order in which they were made. */
  readonly inOrder?: boolean;
  /** A call that needs one of these is refused. Left out, the driver has every feature. */
  readonly lacks?: readonly Feature[];
  /** The names that queues may have, if not all. */
  readonly queueNames?: RegExp;
}

export interface AddContext {
  /** The caller's transaction. Then the call is made once, and the store's own errors pass through. */
  readonly tx?: unknown;
  /** To send on the channel, if there is one, when the jobs are committed. */
  readonly hint?: string;
  /** The very same object for each try of one call. A call that is made only once has none. */
  readonly receipt?: Receipt;
}

/**
 * Tells the repeat of a call from a new one, for at least half an hour. A sender makes its next call only
 * once the last has succeeded, so a store need remember only each sender's last number, and its answer. A
 * try with a lower number was held up on its way: it must change nothing, and nobody reads its answer.
 */
export interface Receipt {
  readonly sender: string;
  /** Counts the sender's calls, from 1. */
  readonly number: number;
}

export interface Duplicate {
  /** Where the job stands in the call. */
  readonly index: number;
  /** The job that is there already. */
  readonly id: string;
}

export interface Claim {
  readonly queue: string;
  readonly names: readonly string[];
  readonly count: number;
  /**
   * The claim stops once the data, errors and trails of its jobs reach this many bytes of UTF-8. So it goes over
   * by one job at most, and takes a job however large. A driver that is not durable may ignore it, since its
   * jobs are in this process already.
   */
  readonly bytes?: number;
  /** By job name: the most jobs to take from each of its groups. Jobs without a group have no cap. */
  readonly caps: ReadonlyMap<string, number>;
  /**
   * By priority: the tenant whose turn was last. Turns go round the tenants in a fixed order, which for ASCII is
   * that of the codes, so `''` is first. They begin with the one after this, or else with the first.
   */
  readonly after?: ReadonlyMap<number, string> | undefined;
  /** Tenants whose jobs it must not take. `''` is never one. */
  readonly except?: readonly string[] | undefined;
  readonly lease: number;
}

export interface Report {
  /** As `claim` returned it, with its token. */
  readonly job: StoredJob;
  /** If above 0, the job is `running` since then, and its `expiresAt` is cleared. */
  readonly startedAt: number;
  /** `undefined` if it has not changed. */
  readonly trail: string | undefined;
}

/** The fields of a leased job as they shall be. One that goes back to `waiting` keeps its position. */
export interface Settlement {
  /** As `claim` returned it, with its token. */
  readonly job: StoredJob;
  readonly state: FinalState | 'waiting' | 'retrying' | 'delayed';
  /** For `retrying` and `delayed`: how long until it is due. A later `dueAt`, which a debounce has set, stays. */
  readonly delay: number;
  /**
   * For `delayed`, which is as `retrying` in all else: what wakes it sooner. The job has a journal. If this is met
   * already, the job is woken at once. A duplicate with `rerun` meets any `Wake`, even one that no count can reach.
   */
  readonly wake?: Wake | undefined;
  readonly group: string;
  readonly attempts: number;
  /** The job has started under this lease. If it is to run again, its `expiresAt` is cleared. */
  readonly started: boolean;
  readonly startedAt: number;
  readonly finishedAt: number;
  readonly result: Payload;
  readonly error: string;
  readonly trail: string;
  /** For a final state: count the job, and delete its record at once. */
  readonly discard: boolean;
}

export interface Refusal {
  readonly id: string;
  /**
   * - `lost`: the token does not hold. The job was cancelled, settled, or taken back when its lease ran out.
   * - `rerun`: the job has next data, so it may not complete, fail, die or be `delayed` yet. The lease still holds.
   */
  readonly reason: 'lost' | 'rerun';
}

/** Keeps a group from being claimed, jobs added later included. It is one write, whatever the backlog. */
export interface Park {
  readonly queue: string;
  readonly group: string;
  /** Replaces an earlier park of the group; 0 lifts it. */
  readonly duration: number;
}

export interface Outlook {
  /** The queues that have jobs to claim, each with the highest priority among them. */
  readonly ready: readonly { queue: string; priority: number }[];
  /** Until the next job is due or expires, or the next park ends; `Infinity` if there is none. */
  readonly dueIn: number;
  /**
   * The ids of up to 1,000 unfinished jobs that are not leased and whose `expiresAt` has passed. The mill cancels
   * them and polls again. No job whose `expiresAt` has passed counts for `dueIn` by that.
   */
  readonly expired?: readonly string[];
}

/** Hints are short text, under 7,000 bytes. They may be lost or repeated, and may return to their sender. */
export interface Channel {
  /** Never throws. */
  send(hint: string): void;
  /** Called once. The listener gets `undefined` when hints may have been missed, as after reconnecting. */
  listen(listener: (hint: string | undefined) => void): Promise<void>;
}

export interface Records {
  /**
   * The jobs that exist, in any order. With `brief`, their `data` and `trail` may be left empty. With `tx`, they
   * are those that the caller's transaction sees.
   */
  get(ids: readonly string[], options?: { brief: boolean; tx?: unknown }): Promise<StoredJob[]>;
  /** Newest first. A page may be short while `cursor` says there is more. Fast beside a million other jobs. */
  list(query: Query): Promise<{ jobs: StoredJob[]; cursor: string | undefined }>;
  /** By queue. Its cost does not grow with the number of jobs. With `brief`, `oldestWaiting` may be left 0. */
  count(options?: { brief: boolean }): Promise<Map<string, Counts>>;
  /**
   * Counts the `waiting` jobs of a queue by name and group, a page at a time, in any order. A line may come in
   * several parts. Without it, the newest jobs that `list` gives are taken as a sample.
   */
  lines?(query: LineQuery): Promise<LinePage>;
  /**
   * Makes unfinished jobs `cancelled`, leased ones too, with the effects that `settle` has on key and
   * parent. Next data replaces a job's data. `finishedAt` is the store's time, and a job for which `hasExpired`
   * then holds counts as `expired` too. Resolves to the jobs that it changed, as they are now. With
   * `brief`, their `data` and `trail` may be left empty in the answer.
   * With `expired`, it leaves alone the jobs that have no `expiresAt` or whose `expiresAt` is ahead.
   */
  cancel(ids: readonly string[], options?: { brief: boolean; expired?: boolean }): Promise<StoredJob[]>;
  /**
   * Makes `dead` jobs `waiting`, with `attempts`, `lost`, `startedAt`, `finishedAt`, `expiresAt` and `error` cleared. A
   * parent that is still blocked waits for them again. A job whose key another one holds stays dead.
   * Of those that share a free order key, the lowest position takes it.
   * Resolves to the ids that it changed.
   */
  revive(ids: readonly string[]): Promise<string[]>;
  /** Deletes jobs that are final. Resolves to the ids that it deleted. */
  remove(ids: readonly string[]): Promise<string[]>;
  /**
   * Deletes final jobs beyond a bound, those that finished first going first, but no child of an unfinished
   * parent. It may stop after some thousands, and is then called again. Resolves to the ids that it deleted
   * if they were dead letters, and to their number always.
   */
  trim(bound: Bound): Promise<{ count: number; deadIds: string[] }>;
  /** For a store that history could fill, such as one in a server's memory: how much of it fits just now. */
  room?(): Promise<Room>;
}

export interface Flow {
  /**
   * Changes jobs that are `blocked`, `delayed`, `retrying`, `waiting` or `dead`, and no others. The ids are distinct.
   * Resolves to those of the jobs that it changed.
   */
  update(changes: readonly JobChange[]): Promise<string[]>;
  /** The tenants that have unfinished jobs, over all queues, and how many. `''` is left out. */
  tenants(query: BacklogQuery): Promise<BacklogPage<{ tenant: string }>>;
  /** The order keys that have `blocked` jobs, and how many. */
  keys(query: BacklogQuery): Promise<BacklogPage<{ queue: string; ordered: string }>>;
}

/** What is left out stays as it is. The job keeps its position, its tenant and its order key. */
export interface JobChange {
  readonly id: string;
  readonly priority?: number | undefined;
  readonly data?: Payload | undefined;
  readonly group?: string | undefined;
  /**
   * Sets `dueAt` to this many milliseconds from now. With 0 a `delayed` or `retrying` job becomes `waiting` at once,
   * and with more a `waiting` one becomes `delayed`.
   */
  readonly delay?: number | undefined;
}

export interface BacklogQuery {
  /** The most entries on a page. */
  readonly limit: number;
  /** Counting an entry's jobs may stop at this many. */
  readonly most: number;
  readonly cursor?: string | undefined;
}

/** In any order. A page may be short while `cursor` says there is more. */
export interface BacklogPage<Whose> {
  readonly backlogs: (Whose & { readonly jobs: number })[];
  readonly cursor: string | undefined;
}

/** The most history that leaves a store enough space for unfinished jobs. */
export interface Room extends Pick<Bound, 'count' | 'bytes'> {
  /** The store does not tell its size, so this is a cautious guess. */
  readonly guessed: boolean;
}

export interface Query {
  readonly states?: readonly StoredState[];
  readonly queue?: string;
  readonly name?: string;
  /** With `name`: the unfinished job that holds this key. */
  readonly key?: string;
  /** The children of this job. */
  readonly parent?: string;
  /** Never `''`. With `states` it is fast beside a million jobs of this tenant in other states, too. */
  readonly tenant?: string;
  /** With `queue`: the job that holds this order key. */
  readonly ordered?: string;
  readonly limit: number;
  readonly cursor?: string;
}

/**
 * Jobs now in each state. `completed`, `failed` and `cancelled` are running totals instead, which do not
 * fall when records are deleted; so are `added`, `died` for jobs that became dead letters, and `expired`.
 */
export interface Counts extends Record<StoredState | 'added' | 'died' | 'expired', number> {
  /**
   * Since when a waiting job could have run (`dueAt`, or else `addedAt`), or 0. It is the earliest among at
   * least the 16 with the lowest positions: one alone may be just back from a retry, and hide older ones.
   */
  oldestWaiting: number;
}

/** Where a job stands in the order of its queue. */
export type Place = Pick<StoredJob, 'priority' | 'position'>;

export interface LineQuery {
  readonly queue: string;
  /** A page costs about as much as reading this many entries of an index. */
  readonly limit: number;
  /** A line that alone fills a page is counted up to this many jobs, and may be estimated from there. */
  readonly most: number;
  /** Counts only the jobs that go before this one. A line may then have 0. */
  readonly before?: Place | undefined;
  readonly cursor?: string | undefined;
}

/** The waiting jobs of one queue, name and group. */
export interface Line {
  /** `''` for jobs that the store cannot tell apart, whatever `before` is. They must be the newest that wait. */
  readonly name: string;
  readonly group: string;
  readonly jobs: number;
  /** False if `jobs` is an estimate. */
  readonly exact: boolean;
  /** The highest among its jobs. */
  readonly priority: number;
  /** The lowest and the highest position. Where its jobs differ in priority, those of any two will do. */
  readonly first: number;
  readonly last: number;
}

export interface LinePage {
  readonly lines: Line[];
  readonly cursor: string | undefined;
}

/** Each number may be `Infinity`. */
export interface Bound {
  /** `history` is the `completed`, `failed` and `cancelled` jobs of all queues together. */
  readonly of: 'history' | 'dead';
  readonly count: number;
  /** Of data, results, errors and trails together. */
  readonly bytes: number;
  /** Since `finishedAt`. */
  readonly age: number;
  /** A job that finished less long ago than this stays, whatever the other bounds say. */
  readonly minAge: number;
}

/** Small values with expiry, on which schedules, limits, pauses and the store are built. */
export interface Cells {
  /** The unexpired cells with these keys, or with this prefix, and the store's time in epoch milliseconds. */
  read(which: readonly string[] | { prefix: string }): Promise<{ now: number; values: Map<string, string> }>;
  /** Makes all the changes, or none if an expectation fails. Keys are up to 2,000 bytes, and distinct. */
  swap(changes: readonly CellChange[]): Promise<boolean>;
}

export interface CellChange {
  readonly key: string;
  /** The value it must have now: `null` for none. Left out, any will do. */
  readonly expect?: string | null;
  /** `null` deletes it. Text without NUL or lone surrogates. */
  readonly value: string | null;
  /** Left out, it never expires. An expired cell takes no room for long. */
  readonly ttl?: number;
}
