import type { JobFilter } from '../../portable/job-filter.js';
import { aName, aNumber, refuse, shape } from '../../shared/checks.js';
import type { JobPage, JobRecord } from '../../shared/record.js';
import { copyOf } from '../../shared/snapshot.js';
import { aTime } from '../admission/call-checks.js';
import { resultOf } from '../admission/callers.js';
import { has } from '../drivers/features.js';
import { isFinal, type StoredJob } from '../drivers/stored-job.js';
import type { Part } from '../part.js';
import { CallOrder } from '../runtime/call-order.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { Runtime } from '../runtime/runtime.js';
import { connectionIn, type JobStore } from '../store/job-store.js';
import { toRecord } from '../store/record.js';
import type { BulkOptions } from './bulk.js';
import { byIdOrFilter } from './by-filter.js';
import { type Changes, lookUp } from './changes.js';
import { filterShape, jobChecks } from './filter-checks.js';
import { aListFilter, type ListFilter } from './listing.js';
import { scan } from './scan.js';
import type { UpdatableStore, UpdateHost } from './update.js';

/** What `update` changes. What is left out stays as it is. */
export interface JobUpdate {
  priority?: number;
  /** When it is due: a Date, epoch milliseconds, or ISO 8601 text with its zone. A time in the past means now. */
  at?: Date | number | string;
  /** Replaces all its data. */
  data?: unknown;
}

export interface RecordsApi {
  /** A job's record, or `undefined` if none is kept. */
  get(id: string): Promise<JobRecord | undefined>;
  /** A page of records, newest first. */
  list(filter?: ListFilter): Promise<JobPage>;
  /** Waits for a job, and resolves to its result or rejects with the error that ended it. */
  result<Result = unknown>(id: string): Promise<Result>;
  /** Changes a job that is waiting, delayed or dead. Resolves to `false` for any other, and for an unknown id. */
  update(id: string, changes: JobUpdate): Promise<boolean>;
  /** Cancels the unfinished jobs that match now, and resolves to how many that was. */
  cancel(filter: JobFilter, options?: BulkOptions): Promise<number>;
  /** Resolves to `true` if the job ends as `cancelled`, and to `false` if it had finished or is unknown. */
  cancel(id: string): Promise<boolean>;
  /** Deletes the jobs that match now, cancelling those that are unfinished. Resolves to how many that was. */
  remove(filter: JobFilter, options?: BulkOptions): Promise<number>;
  /** Deletes a job's record, cancelling it first if need be. Resolves to whether there was one. */
  remove(id: string): Promise<boolean>;
}

export interface RecordsHost extends UpdateHost {
  readonly runtime: Runtime;
  readonly connections: readonly UpdatableStore[];
  readonly changes: Changes;
}

export const anId = (id: unknown): string => aName(id, "A job's id");

/** A broker without records throws when asked for a job, so it is asked last. */
export const inSearchOrder = <Store extends JobStore>(connections: readonly Store[]): Store[] =>
  connections.toSorted(
    (a, b) => Number(has(b.driver.traits, 'records')) - Number(has(a.driver.traits, 'records')),
  );

/** Finds a job on whichever connection has it. */
export async function locate<Store extends JobStore>(
  connections: readonly Store[],
  id: string,
): Promise<{ job: StoredJob; connection: Store } | undefined> {
  for (const connection of inSearchOrder(connections)) {
    await connection.synced();
    const [job] = await retryTransient(() => connection.driver.records.get([id]));
    if (job) return { job, connection };
  }
  return undefined;
}

/** The connection that has a job. With only one there is no need to look, and no time is lost. */
export function connectionOf<Store extends JobStore>(
  connections: readonly Store[],
  id: string,
): Store | Promise<Store> {
  anId(id);
  if (connections.length === 1) return connectionIn(connections);
  return locate(connections, id).then((found) => found?.connection ?? connectionIn(connections));
}

const aFilter = filterShape(jobChecks);

const anUpdate = shape({ priority: aNumber, at: aTime, data: (value: unknown) => value });

export const filtering = () => import('./filtering.js');

export function recordsPart(host: RecordsHost): Part<RecordsApi> {
  const { runtime, connections, changes } = host;
  const updates = new CallOrder(runtime.background);
  const onFilter = (action: 'cancel' | 'remove') => async (given: unknown, options: BulkOptions) => {
    const filter = aFilter(given, `The filter of ${action}`);
    return (await filtering()).changeJobs(host, action, filter, options);
  };

  async function on<T>(id: string, act: (connection: UpdatableStore) => Promise<T>): Promise<T> {
    const connection = connectionOf(connections, id);
    return act(connection instanceof Promise ? await connection : connection);
  }

  return {
    api: {
      async get(id) {
        const found = await locate(connections, anId(id));
        return found && toRecord(found.job, found.connection.types);
      },
      async list(given = {}) {
        const filter = aListFilter(given, 'The filter of list');
        return (await filtering()).list(host, filter);
      },
      result: <Result>(id: string) =>
        on(id, async (connection) => {
          await connection.intake.flushed();
          return (await resultOf({ id }, connection.results)) as Result;
        }),
      async update(id, given) {
        runtime.assertOpen();
        anId(id);
        const what = 'The changes of update';
        const checked = anUpdate(given, what);
        if (Object.keys(checked).length === 0) refuse(what, 'given "priority", "at" or "data"', given);
        const data = copyOf(checked.data, id, runtime.plugins.types);
        return updates.take(id, import('./update.js'), async ({ update }) => {
          const found = await locate(connections, id);
          return found !== undefined && update(host, found.connection, found.job, { ...checked, data });
        });
      },
      cancel: byIdOrFilter(
        'mill.cancel',
        (id: string) => on(id, async ({ cancellations }) => (await cancellations.cancel([id])).length > 0),
        onFilter('cancel'),
      ),
      remove: byIdOrFilter(
        'mill.remove',
        (id: string) =>
          on(id, async (connection) => {
            const cancelled = await connection.cancellations.cancel([id]);
            // A job that has been added with its id since is another job.
            const final = (await lookUp(connection, [id])).filter((job) => isFinal(job.state));
            return cancelled.length + (await changes.remove(connection, final)) > 0;
          }),
        onFilter('remove'),
      ),
    },
    calls: {
      async children(from, parent: string, cursor: string | undefined) {
        const connection = from?.connection ?? connectionIn(connections);
        const children: JobPage = { jobs: [], cursor };
        // With a budget of 0, a scan reads some hundreds of jobs, or a few large ones.
        for await (const page of scan(connection, { parent, cursor }, { budget: 0 })) {
          children.jobs.push(...page.jobs.map((job) => toRecord(job, connection.types)));
          children.cursor = page.cursor;
        }
        return children;
      },
    },
  };
}
