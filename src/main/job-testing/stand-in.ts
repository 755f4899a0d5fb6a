import type { Added } from '../../shared/added.js';
import type { BatchOptions, CallOptions } from '../../shared/call-options.js';
import { listOf } from '../../shared/checks.js';
import { decode } from '../../shared/codec/decode.js';
import type { Types } from '../../shared/codec/types.js';
import { InvalidOptionError } from '../../shared/errors.js';
import type { TrueCost } from '../../shared/limit-use.js';
import type { JobRecord } from '../../shared/record.js';
import { snapshot } from '../../shared/snapshot.js';
import { itemId } from '../../shared/steps/entries.js';
import { createStore, type Store, type StoreCells } from '../../shared/store.js';
import { aBatchCall, aCall } from '../admission/call-checks.js';
import { MemoryCells } from '../drivers/memory/cells.js';
import { callService } from '../services/part.js';
import { DEFAULT_ID, type TestSettings } from './options.js';

/** A job that the job under test added. */
export interface AddedJob {
  readonly name: string;
  readonly data: unknown;
  /** The options of the call, if it had any. */
  readonly options?: CallOptions;
}

/** What a job under test has asked of the mill. */
export interface Effects {
  /** The jobs that it added, in order. The `onDone` job of a batch follows that batch. */
  readonly added: AddedJob[];
  /** The data of each `job.emit`. No rule is applied to it. */
  readonly emitted: unknown[];
  /** The limit, key and cost of each `job.charge`. */
  readonly charged: TrueCost[];
  /** The store that it has as `job.store`. */
  readonly store: Store;
}

/** By name, what answers `Link.call` and `Link.tell`. */
export type Calls = Record<string, (...args: never[]) => unknown>;

const COMPLETED_CHILD: JobRecord = {
  id: 'child',
  name: 'child',
  queue: 'default',
  state: 'completed',
  deadLetter: false,
  priority: 0,
  key: undefined,
  tenant: undefined,
  ordered: undefined,
  parent: undefined,
  data: undefined,
  result: undefined,
  error: undefined,
  progress: 100,
  progressDetail: undefined,
  addedAt: 0,
  dueAt: undefined,
  waitingFor: undefined,
  expiresAt: undefined,
  finishedAt: 0,
  attemptCount: 0,
  attempts: [],
  logs: [],
  droppedLogs: 0,
};

const aList = listOf((item) => item);

/** Answers a job's calls in place of a mill. Limits allow everything at once. */
export function standIn(
  { id: tested = DEFAULT_ID, services = {}, children = [] }: TestSettings,
  types: Types,
) {
  const memory = new MemoryCells();
  const cells: StoreCells = {
    read: async (key) => (await memory.read([key])).values.get(key) ?? null,
    swap: (change) => memory.swap([change]),
  };
  const effects: Effects = { added: [], emitted: [], charged: [], store: createStore(cells, types) };
  /** What a mill would report as `error` events. */
  const faults: Error[] = [];

  const ids = new Set<string>();

  function note(job: AddedJob, given?: string): Added {
    if (given !== undefined && ids.has(given)) return { id: given, duplicate: true };
    const place = effects.added.push(job);
    if (given !== undefined) ids.add(given);
    return { id: given ?? `added-${place}`, duplicate: false };
  }

  const calls: Calls = {
    add(name: string, data: unknown, options: CallOptions = {}) {
      aCall(options, 'The options');
      return note(addedJob(types, name, data, options), options.id);
    },
    addMany(name: string, items: unknown, { onDone, ...options }: BatchOptions) {
      aBatchCall({ ...options, onDone }, 'The options');
      const jobs = aList(items, 'The items of addMany').map((data) => addedJob(types, name, data, options));
      const followUp = onDone && addedJob(types, String(onDone.job), onDone.data, onDone.options);
      const { id } = options;
      const idOf = (index: number) => id && itemId(id, index);
      if (id && ids.has(itemId(id, 0))) return jobs.map((_, index) => ({ id: idOf(index), duplicate: true }));
      const added = jobs.map((job, index) => note(job, idOf(index)));
      if (followUp) note(followUp, id);
      return added;
    },
    // With no crash and no retry, a step is never begun twice.
    addOnce: (method: string, _call: string, ...args: never[]) => calls[method]?.(...args),
    children: (parent: string) => ({
      jobs: (parent === tested ? children : []).map((child, index) => ({
        ...COMPLETED_CHILD,
        id: `child-${index + 1}`,
        ...child,
      })),
    }),
    emit(data: unknown) {
      effects.emitted.push(data);
      return { handles: [], errors: [] };
    },
    service: (path: string[], args: unknown[]) => callService(services, path, args),
    readCell: cells.read,
    swapCell: cells.swap,
    charge: (charge: TrueCost) => void effects.charged.push(charge),
    chargeFailed: (cause: string) => void faults.push(new InvalidOptionError(cause)),
    takePermit() {},
    startPermit() {},
    releasePermit() {},
  };
  return { effects, calls, faults };
}

export function addedJob(types: Types, name: string, given: unknown, options: CallOptions = {}): AddedJob {
  const data = decode(snapshot(given, 'data', name, false, types), true, types);
  return Object.keys(options).length > 0 ? { name, data, options } : { name, data };
}
