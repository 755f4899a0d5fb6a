import { types } from 'node:util';
import { checkArguments } from './arguments.js';
import { aBatching, type Batching, checkResults, type ResultOf } from './batch.js';
import { fileThatCalled } from './call-site.js';
import { aFunction, aName, anObject, between, type Check, isError, oneOf, refuse, shape } from './checks.js';
import { now } from './clock.js';
import type { Duration } from './duration.js';
import { anOrdering, type OrderBy } from './flow.js';
import type { JobContext } from './job/context.js';
import { aBackoff, type Backoff, type CheckedBackoff, type JobOptions, jobOptions } from './job-options.js';
import { DEFINITION, type JobRef } from './job-target.js';
import { aLimitUse, type LimitKey, type LimitUse } from './limit-use.js';
import { aScheduleSpec, type ScheduleSpec } from './schedule-spec.js';
import { aSchema, type Schema } from './schema.js';

export const DEFAULT_POOL = 'default';

export type BackoffFunction = (attempt: number, error: Error) => Duration;

/** What `defineJob` takes. */
export interface JobSpec<Data = unknown, Result = unknown, Context = undefined>
  extends Omit<JobOptions, 'backoff'> {
  /** Any text, unique among the mill's jobs. */
  name: string;
  /** `'thread'` for CPU work, `'main'` for I/O, `'process'` for code that may crash. Default: `'thread'`. */
  runIn?: 'thread' | 'main' | 'process';
  /** One of the mill's `pools`. */
  pool?: string;
  /** For an asynchronous job: how many may share one thread. Default: 1. */
  perThread?: number;
  /** The wait before another attempt; a function gets the number of the attempt that failed. */
  backoff?: Duration | Backoff | BackoffFunction;
  /** The limits that it starts under. */
  limit?: LimitUse<Data>;
  /** Jobs of one queue with the same key run one at a time, in the order in which they were added. */
  ordered?: OrderBy<Data>;
  /** Among equal priorities, tenants take turns. */
  tenant?(data: Data): LimitKey;
  /** Runs it on a schedule for as long as this stands in the code. */
  schedule?: ScheduleSpec;
  /** Called once in each thread or process, before the job's first run there. What it returns is `job.context`. */
  setup?(): Context | Promise<Context>;
  /** Called wherever `setup` ran, when the mill closes or that thread or process is retired. */
  teardown?(context: Context): unknown;
  /** The work. What it returns is the job's result. A generator's items go to the caller of `stream`. */
  run(data: Data, job: JobContext<Context>): Result | Promise<Result>;
  /** Called on the main thread after the last attempt failed, also by a timeout or a crash. */
  failed?(error: Error, data: Data, job: JobContext): unknown;
}

/** What `defineJob` returns. */
export type JobDefinition<Input = unknown, Result = unknown, Data = Input, Context = unknown> = Readonly<
  JobSpec<Data, Result, Context>
> &
  JobRef<Input, Result> & { readonly input?: Schema<Input, Data> };

/** What `defineJob` takes for jobs that share their calls. `Each` is what `runBatch` gives for one item. */
export interface BatchJobSpec<Data = unknown, Each = unknown, Context = undefined>
  extends Omit<JobSpec<Data, unknown, Context>, 'run'> {
  batch: Batching;
  /** The work for many jobs. It returns a result for each item, in order. An Error there fails that job alone. */
  runBatch(items: Data[], job: JobContext<Context>): readonly Each[] | Promise<readonly Each[]>;
}

/** What `defineJob` returns for a `BatchJobSpec`. Its callers hand in one item, and get one result. */
export type BatchJobDefinition<Input = unknown, Each = unknown, Data = Input, Context = unknown> = Readonly<
  BatchJobSpec<Data, Each, Context>
> &
  JobRef<Input, ResultOf<Each>> & { readonly input?: Schema<Input, Data> };

const aBackoffOrFunction: Check<CheckedBackoff | BackoffFunction> = (value, what) =>
  typeof value === 'function' ? (value as BackoffFunction) : aBackoff(value, what);

const aSpec = shape({
  ...jobOptions,
  name: aName,
  input: aSchema,
  runIn: oneOf('thread', 'main', 'process'),
  pool: aName,
  perThread: between(1, 1000),
  backoff: aBackoffOrFunction,
  limit: aLimitUse,
  ordered: anOrdering,
  tenant: aFunction,
  schedule: aScheduleSpec,
  setup: aFunction,
  teardown: aFunction,
  run: aFunction,
  batch: aBatching,
  runBatch: aFunction,
  failed: aFunction,
});

/** A definition as threadmill reads it: checked, and with its durations in milliseconds. */
export type Definition = ReturnType<typeof aSpec> & {
  readonly name: string;
  /** With `runBatch`, it makes a call for one job alone. */
  readonly run: (data: unknown, job: JobContext<unknown>) => unknown;
  /** Only `stream` can call it. */
  readonly isGenerator: boolean;
  /** The file that defined it, which a thread can import if no job file is known to export it. */
  readonly source: string | undefined;
  /** A reading of `now`. Its file had been read by then. */
  readonly definedAt: number;
};

export const definitionOf = (value: unknown): Definition | undefined =>
  (value as { [DEFINITION]?: Definition } | null | undefined)?.[DEFINITION];

function runOf({ run, batch, runBatch }: ReturnType<typeof aSpec>, name: string): Definition['run'] {
  const what = (option: string) => `"${option}" in job "${name}"`;
  if (!batch && !runBatch) return run ?? refuse(what('run'), 'a function', undefined);
  if (!runBatch)
    return refuse(what('runBatch'), 'a function, in place of "run", since it has "batch"', undefined);
  if (!batch) refuse(what('batch'), '{ size, wait }, since it has "runBatch"', undefined);
  if (run) refuse(what('run'), 'left out, since it has "runBatch"', run);
  if (types.isGeneratorFunction(runBatch))
    refuse(what('runBatch'), 'a function that returns a list', runBatch);
  return async (data, job) => {
    const [result] = checkResults(await runBatch([data], job), 1, name);
    if (isError(result)) throw result;
    return result;
  };
}

export function checkDefinition(spec: unknown, source: string | undefined): Definition {
  const given = anObject(spec, 'A job definition');
  const name = aName(given.name, '"name" in a job definition');
  const checked = aSpec(given, `Job "${name}"`);
  const run = runOf(checked, name);
  const { runIn = 'thread', pool, perThread } = checked;
  if (pool !== undefined && runIn === 'main')
    refuse(`"pool" in job "${name}"`, "left out, since runIn: 'main' uses none", pool);
  if (perThread !== undefined && runIn !== 'thread')
    refuse(`"perThread" in job "${name}"`, `left out, since runIn: '${runIn}' uses no thread`, perThread);
  const isGenerator = types.isGeneratorFunction(run);
  if (isGenerator && checked.schedule)
    refuse(`"schedule" in job "${name}"`, 'left out, since nobody would read what it yields', given.schedule);
  return { ...checked, name, run, isGenerator, source, definedAt: now() };
}

/** Defines a job. Export it from a job file, and it can run in threads and on any connection. */
export function defineJob<Input, Data, Each, Context = undefined>(
  spec: BatchJobSpec<Data, Each, Context> & { input: Schema<Input, Data> },
): BatchJobDefinition<Input, Each, Data, Context>;
export function defineJob<Data, Each, Context = undefined>(
  spec: BatchJobSpec<Data, Each, Context>,
): BatchJobDefinition<Data, Each, Data, Context>;
export function defineJob<Input, Data, Result, Context = undefined>(
  spec: JobSpec<Data, Result, Context> & { input: Schema<Input, Data> },
): JobDefinition<Input, Result, Data, Context>;
export function defineJob<Data, Result, Context = undefined>(
  spec: JobSpec<Data, Result, Context>,
): JobDefinition<Data, Result, Data, Context>;
export function defineJob(...args: [spec: object]): object {
  checkArguments('defineJob', 1, args);
  const [spec] = args;
  const value = checkDefinition(spec, fileThatCalled(defineJob));
  return Object.defineProperty({ ...spec }, DEFINITION, { value });
}

/** A typed reference to a job whose code is not imported: `jobRef<typeof pdf>('pdf')`. */
export function jobRef<Job extends JobRef>(
  name: string,
): Job extends JobRef<infer Input, infer Result> ? JobRef<Input, Result> : never;
export function jobRef(...args: unknown[]): JobRef {
  checkArguments('jobRef', 1, args);
  return { name: aName(args[0], "A job's name") };
}
