import { checkArguments } from '../arguments.js';
import type { CallArguments, CallOptions } from '../call-options.js';
import { aBoolean, aFunction, aName, anObject, refuse, shape } from '../checks.js';
import { type Duration, toMilliseconds } from '../duration.js';
import { InvalidOptionError } from '../errors.js';
import type { Link } from '../job/link.js';
import type { JobOptions } from '../job-options.js';
import { type JobTarget, nameOf } from '../job-target.js';
import { copyOf } from '../snapshot.js';
import type { AddArguments } from './adds.js';
import { type ChildCall, resultsOfChildren, settledChildren } from './children.js';
import type { StepEntry } from './entries.js';
import { Interest, promiseOfStep } from './interest.js';
import { scopeOf } from './scope.js';
import { type Steps, stepsOf } from './steps.js';

/** Options of `job.run` and `job.runMany`. */
export type ChildOptions = JobOptions & Pick<CallOptions, 'delay' | 'at' | 'ordered' | 'tenant'>;

export type JobStep = <Result>(name: string, run: () => Result | PromiseLike<Result>) => Promise<Result>;

export type JobSleep = (name: string, duration: Duration) => Promise<void>;

export interface JobWaitFor {
  <Value = unknown>(name: string, options?: { timeout?: undefined }): Promise<{ value: Value }>;
  <Value = unknown>(name: string, options: { timeout?: Duration }): Promise<{ value: Value } | undefined>;
}

export type JobRun = <Input, Result>(
  name: string,
  job: JobTarget<Input, Result>,
  ...args: CallArguments<NoInfer<Input>, ChildOptions>
) => Promise<Result>;

export interface JobRunMany {
  <Input, Result>(
    name: string,
    job: JobTarget<Input, Result>,
    items: Iterable<NoInfer<Input>>,
    options: ChildOptions & { settled: true },
  ): Promise<PromiseSettledResult<Result>[]>;
  <Input, Result>(
    name: string,
    job: JobTarget<Input, Result>,
    items: Iterable<NoInfer<Input>>,
    options?: ChildOptions & { settled?: false },
  ): Promise<Result[]>;
}

export type JobCheckpoint = (value: unknown) => Promise<void>;

/** A child is a new job on its parent's connection, which only its parent waits for or cancels. */
const NOT_FOR_CHILDREN = [
  'id',
  'key',
  'onDuplicate',
  'debounce',
  'connection',
  'onDone',
  'signal',
  'tx',
  'transfer',
];

const aWait = shape({ timeout: toMilliseconds });

/** One call of one of the context's functions. */
interface Calling {
  readonly steps: Steps;
  readonly interest: Interest;
}

/** Makes one of the context's functions. It rejects and never throws. */
function stepCall<Call>(
  link: Link,
  call: string,
  most: number,
  perform: (calling: Calling, ...args: never[]) => Promise<unknown>,
): Call {
  return ((...args: never[]) => {
    const interest = new Interest();
    const outcome = new Promise((resolve) => {
      checkArguments(call, most, args);
      resolve(perform({ steps: stepsOf(link), interest }, ...args));
    });
    return promiseOfStep(outcome, interest);
  }) as Call;
}

export const stepFor = (link: Link, job: object): JobStep =>
  stepCall(link, 'job.step', 2, ({ steps }, name: unknown, run: () => unknown) => {
    const checked = aName(name, 'The name of a step');
    aFunction(run, `The second argument of step "${checked}"`);
    return steps.step(checked, run, job).then((entry) => steps.decode(entry));
  });

export const sleepFor = (link: Link): JobSleep =>
  stepCall(link, 'job.sleep', 2, async ({ steps, interest }, name: unknown, duration: unknown) => {
    const checked = aName(name, 'The name of a sleep');
    await steps.wait(
      'sleep',
      checked,
      toMilliseconds(duration, `The duration of sleep "${checked}"`),
      interest,
    );
  });

export const waitFor = (link: Link): JobWaitFor =>
  stepCall(link, 'job.waitFor', 2, async ({ steps, interest }, name: unknown, options: unknown = {}) => {
    const checked = aName(name, 'The name of an event');
    const entry = await steps.wait(
      'event',
      checked,
      aWait(options, 'The options of job.waitFor').timeout,
      interest,
    );
    return entry.event ? { value: steps.decode(entry) } : undefined;
  });

export const checkpointFor = (link: Link): JobCheckpoint =>
  stepCall(link, 'job.checkpoint', 1, ({ steps }, value: unknown) => steps.checkpoint(value));

function runChildren(
  link: Link,
  { steps, interest }: Calling,
  [method, given, target]: [method: ChildCall['method'], name: unknown, job: JobTarget],
  itemsOf: (job: string) => unknown[],
  options: Record<string, unknown>,
  settles: boolean,
): Promise<StepEntry> {
  const name = aName(given, `The first argument of ${method}, which names the step,`);
  const job = nameOf(target);
  const misfit = NOT_FOR_CHILDREN.find((key) => options[key] !== undefined);
  if (misfit) {
    throw new InvalidOptionError(
      `The children of step "${name}" cannot have the option "${misfit}". Add a job that needs it with job.add.`,
    );
  }
  const items = steps.hasChildren(name) ? [] : itemsOf(job);
  return steps.children(
    name,
    { method, target, job, items, options, captured: link.plugins.capture() },
    settles,
    interest,
  );
}

export const runFor = (link: Link): JobRun =>
  stepCall(
    link,
    'job.run',
    4,
    async (calling, name: unknown, child: JobTarget, data: unknown, given: unknown = {}) => {
      const { types } = link.plugins;
      const options = { ...anObject(given, 'The options of job.run') };
      const entry = await runChildren(
        link,
        calling,
        ['job.run', name, child],
        (job) => [copyOf(data, job, types)],
        options,
        false,
      );
      return resultsOfChildren(entry, types)[0];
    },
  );

export const runManyFor = (link: Link): JobRunMany =>
  stepCall(
    link,
    'job.runMany',
    4,
    async (calling, name: unknown, child: JobTarget, items: unknown, given: unknown = {}) => {
      const { types } = link.plugins;
      const { settled = false, ...options } = anObject(given, 'The options of job.runMany');
      const settles = aBoolean(settled, '"settled" in the options of job.runMany');
      if (typeof items !== 'object' || !items || !(Symbol.iterator in items))
        refuse('The items of job.runMany', 'a list', items);
      const itemsOf = (job: string) => copyOf([...(items as Iterable<unknown>)], job, types) as unknown[];
      const entry = await runChildren(link, calling, ['job.runMany', name, child], itemsOf, options, settles);
      return settles ? settledChildren(entry, types) : resultsOfChildren(entry, types);
    },
  );

/** Makes one of the mill's calls that add jobs. Inside a step it adds them only once. */
export function addFrom<Answer>(
  link: Link,
  method: 'add' | 'addMany',
  ...args: AddArguments
): Promise<Answer> {
  const scope = link.steps && scopeOf(link);
  return link.owe(
    scope ? stepsOf(link).add<Answer>(scope, method, args) : link.call<Answer>(method, ...args),
  );
}
