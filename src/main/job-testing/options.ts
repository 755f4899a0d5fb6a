import {
  aFunction,
  aName,
  aNumber,
  anObject,
  aWholeNumber,
  check,
  listOf,
  mapOf,
  refuse,
  shape,
} from '../../shared/checks.js';
import { type Duration, toMilliseconds } from '../../shared/duration.js';
import { type Plugin, pluginOf } from '../../shared/plugins/plugin.js';
import type { JobRecord } from '../../shared/record.js';

/** An event that a test sends to its job. */
export interface TestEvent {
  name: string;
  value?: unknown;
  /** How long after the job's start it is sent. Default: in time for any wait. */
  after?: Duration;
}

/** What a test decides about the attempt that `testJob` runs. */
export interface JobTestOptions {
  /** `job.id`. Default: `'test'`. */
  id?: string;
  /** `job.attempt`. Default: 1. */
  attempt?: number;
  /** `job.scheduledFor`, in epoch milliseconds. */
  scheduledFor?: number;
  /** What the job calls as `job.services`. */
  services?: object;
  /** What `definePlugin` returns. They capture at the call of `testJob`. */
  plugins?: readonly Plugin[];
  /** What `job.store` holds at the start. */
  store?: Record<string, unknown>;
  /** What `job.children()` yields. A field that is left out is that of a completed job. */
  children?: Partial<JobRecord>[];
  /** What `job.waitFor` gets, in the order of sending. */
  events?: readonly TestEvent[];
  /** By name, the result of a `job.step` or a `job.run`, or the results of a `job.runMany`. An Error is a failure. */
  steps?: Record<string, unknown>;
  /** `job.resumeFrom`, as if an earlier run had stored this checkpoint. */
  resumeFrom?: unknown;
  /** Tells the job to stop, as a cancellation does. */
  signal?: AbortSignal;
  /** Called inside `job.progress`, so that a test can abort a job that never yields. */
  onProgress?(percent: number, detail: unknown): void;
}

export const DEFAULT_ID = 'test';

const anyValue = (value: unknown) => value;

export const aTestOptions = shape({
  id: aName,
  attempt: aWholeNumber(1),
  scheduledFor: aNumber,
  services: anObject,
  plugins: listOf(
    (value, what) =>
      pluginOf(value) ?? refuse(what, 'what definePlugin returns, imported from its file', value),
  ),
  store: mapOf(anyValue),
  children: listOf(anObject),
  events: listOf(shape({ name: aName, value: anyValue, after: toMilliseconds })),
  steps: mapOf(anyValue),
  resumeFrom: anyValue,
  signal: check('an AbortSignal', (value) => value instanceof AbortSignal),
  onProgress: aFunction,
});

export type TestSettings = ReturnType<typeof aTestOptions>;
