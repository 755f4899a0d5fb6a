import type { Filter } from 'mongodb';
import { asText } from '../../../shared/codec/decode.js';
import type { Bound } from '../driver.js';
import type { Wake } from '../journal.js';
import type { FinalState, NewJob, StoredJob, StoredState } from '../stored-job.js';

/**
 * A job as MongoDB holds it. What a job lacks is left out. JSON stays text, since BSON would refuse some
 * keys and change some numbers.
 */
export interface JobDocument {
  _id: string;
  name: string;
  queue: string;
  state: StoredState;
  priority: number;
  position: number;
  group: string;
  data?: string;
  options?: string;
  addedAt: Date;
  dueAt?: Date;
  startedAt?: Date;
  finishedAt?: Date;
  attempts?: number;
  lost?: number;
  result?: string;
  error?: string;
  trail?: string;
  key?: string;
  parent?: string;
  /** Never stored as `null`, which is how a query asks for the jobs without one. */
  tenant?: string | null;
  ordered?: string;
  hold?: true;
  expiresAt?: Date;

  /** Only with a tenant. */
  turn?: Turn;
  /** Its queue and `ordered`, only while it holds that order key or is blocked behind it, like the next. */
  orderKey?: string;
  place?: Place;
  /** When its burst of debounced duplicates ends. */
  dueBy?: Date;
  /** `key`, while the job is unfinished. Its index is unique, so ending a job frees its key in one write. */
  heldKey?: string;
  /** Only while it is `delayed` or `retrying`. */
  wakeAt?: Date;
  /** Only while it is leased, like the next two. */
  token?: string;
  leaseEnds?: Date;
  nextData?: string;
  /** A number that all tries of its add give it, and no other job has. See `TraceDocument`. */
  origin?: number;
  /** The origins of the last few duplicates that gave it their data. */
  rerunBy?: number[];
  /** The token under which it was last settled. */
  settledBy?: string;
  /** The stamps of the calls that added it and that last made it final. See `Tally`. */
  addedBy?: string;
  endedBy?: string;
  /** The stamps of the writes that gave it its order key and that last revived it. */
  changedBy?: string;
  revivedBy?: string;
  /** Its state before the last write that had to tell that afterwards. */
  was?: StoredState;
  /** Only while it is final: the bound that it counts towards, and the bytes that it counts for. */
  shelf?: Shelf;
  size?: number;
  /** The parent or blocked job that has still to be looked at because of this one. See `releaseParents`. */
  mayRelease?: string;
  /** Its order key has still to be looked at, because of the call with this stamp. See order.ts. */
  mayPass?: string;
  /** It is to be deleted once those are done. */
  discard?: true;
  journal?: JournalHead;
}

/** What is committed of a journal. See journal.ts. A count that is left out is 0. */
export interface JournalHead {
  written?: Written;
  taken?: number;
  events?: number;
  /** The events that the last post added, in order. */
  newest?: { key: string; size: number }[];
  ended?: number;
  wake?: Wake;
}

/** The last write of entries. See entries.ts. */
export interface Written {
  readonly revision: number;
  readonly writer: string;
  /** The lowest number that this writer has stored, or `Infinity`, and the highest that any has. */
  readonly first: number;
  readonly last: number;
  /** The numbers that it dropped. The next write deletes their entries. */
  readonly drop: readonly number[];
  /** The last revision that dropped any. */
  readonly droppedIn: number;
}

export type JobFilter = Filter<JobDocument>;

/** A priority and a tenant as one value, since a scan seeks from value to value of only one field. */
export interface Turn {
  readonly rank: number;
  readonly tenant: string;
}

/** 0 for the holder of an order key. Numbers sort before objects, and objects by their first field. */
export type Place = 0 | { readonly position: number; readonly id: string };

/** Format 1 would revive a job past its order key. It does not find those on a shelf of their own. */
export type Shelf = Bound['of'] | 'deadInOrder';

export const SHELVES: Record<Bound['of'], Shelf[]> = { history: ['history'], dead: ['dead', 'deadInOrder'] };

export const LEASED: StoredState[] = ['claimed', 'running'];
export const PENDING: StoredState[] = ['blocked', 'delayed', 'retrying', 'waiting'];
export const UNFINISHED: StoredState[] = [...PENDING, ...LEASED];

export function shelfOf(state: FinalState, { ordered }: StoredJob): Shelf {
  if (state !== 'dead') return 'history';
  return ordered ? 'deadInOrder' : 'dead';
}

// MongoDB sorts text by code points and JavaScript by code units. With the high units moved up a plane they agree.
const PLANE = 0x10000;

export const toTurn = ({ priority, tenant }: Pick<StoredJob, 'priority' | 'tenant'>): Turn => ({
  rank: 0 - priority,
  tenant: tenant.replace(/[\ud800-\uffff]/g, (unit) => String.fromCodePoint(unit.charCodeAt(0) + PLANE)),
});

export const fromTurn = ({ rank, tenant }: Turn): Pick<StoredJob, 'priority' | 'tenant'> => ({
  priority: 0 - rank,
  tenant: tenant.replace(/[^\0-\uffff]/gu, (moved) =>
    String.fromCharCode(Number(moved.codePointAt(0)) - PLANE),
  ),
});

export const orderKeyOf = ({ queue, ordered }: Pick<JobDocument, 'queue' | 'ordered'>): string =>
  `${queue}\0${ordered}`;

export function splitOrderKey(orderKey: string): { queue: string; ordered: string } {
  const at = orderKey.indexOf('\0');
  return { queue: orderKey.slice(0, at), ordered: orderKey.slice(at + 1) };
}

export const dateOf = (time: number): Date | undefined => (time ? new Date(time) : undefined);

/** A job with an order key is stored as `blocked`, and then given the key if that is free. */
export function toDocument(job: NewJob, position: number, origin: number, now: number): JobDocument {
  const dueAt = job.state === 'delayed' ? new Date(now + Math.ceil(job.delay)) : undefined;
  const document: JobDocument = {
    _id: job.id,
    name: job.name,
    queue: job.queue,
    state: job.state,
    data: asText(job.data) || undefined,
    options: job.options || undefined,
    priority: job.priority,
    position,
    origin,
    group: job.group,
    addedAt: new Date(job.addedAt),
    dueAt,
    wakeAt: dueAt,
    key: job.key || undefined,
    heldKey: job.key || undefined,
    parent: job.parent || undefined,
    // Its children may all have finished by the time it is stored.
    mayRelease: job.state === 'blocked' ? job.id : undefined,
  };
  if (job.expiresAt) document.expiresAt = new Date(job.expiresAt);
  if (job.debounce > 0) document.dueBy = new Date(now + Math.ceil(job.debounce));
  if (job.hold) document.hold = true;
  if (job.tenant) Object.assign(document, { tenant: job.tenant, turn: toTurn(job) });
  if (!job.ordered) return document;
  const inLine = { ordered: job.ordered, orderKey: orderKeyOf(job), place: { position, id: job.id } };
  return { ...document, ...inLine, state: 'blocked', wakeAt: undefined };
}

export const fromDocument = (document: JobDocument): StoredJob => ({
  id: document._id,
  name: document.name,
  queue: document.queue,
  group: document.group,
  priority: document.priority,
  tenant: document.tenant ?? '',
  ordered: document.ordered ?? '',
  hold: document.hold ?? false,
  key: document.key ?? '',
  parent: document.parent ?? '',
  data: document.data ?? '',
  options: document.options ?? '',
  addedAt: document.addedAt.getTime(),
  state: document.state,
  position: document.position,
  dueAt: document.dueAt?.getTime() ?? 0,
  expiresAt: document.expiresAt?.getTime() ?? 0,
  token: document.token ?? '',
  lost: document.lost ?? 0,
  attempts: document.attempts ?? 0,
  startedAt: document.startedAt?.getTime() ?? 0,
  finishedAt: document.finishedAt?.getTime() ?? 0,
  result: document.result ?? '',
  error: document.error ?? '',
  trail: document.trail ?? '',
});

/** The fields to `$set` in a pipeline to end a lease. */
export const UNLEASE = { token: '$$REMOVE', leaseEnds: '$$REMOVE', nextData: '$$REMOVE' };

/** The same, for a job that will run again. */
export const REQUEUE = { ...UNLEASE, data: { $ifNull: ['$nextData', '$data'] } };

/** The fields to `$set` to make a job `waiting`, or `delayed` if it is not due at this time. */
export function readyAt(now: Date | '$$NOW') {
  const isEarly = { $gt: ['$dueAt', now] };
  return {
    state: { $cond: [isEarly, 'delayed', 'waiting'] },
    wakeAt: { $cond: [isEarly, '$dueAt', '$$REMOVE'] },
  };
}

/** The steps that follow a change of `dueAt`. */
export const PUT_OFF = [
  { $set: { state: { $cond: [{ $eq: ['$state', 'waiting'] }, readyAt('$$NOW').state, '$state'] } } },
  { $set: { wakeAt: { $cond: [{ $in: ['$state', ['delayed', 'retrying']] }, '$dueAt', '$$REMOVE'] } } },
];

/** The fields to `$unset` to take a job out of the line for its order key. */
export const IN_LINE = ['orderKey', 'place'];

export const SIZE = { $sum: ['$data', '$result', '$error', '$trail'].map((text) => ({ $binarySize: text })) };
