export type { JobHandle } from './main/admission/callers.js';
export type * from './main/buffers/public.js';
export type { Driver } from './main/drivers/driver.js';
export type { PoolOptions, RecycleOptions, ThreadRange } from './main/executors/pools/options.js';
export type { MapOptions, StreamOptions, Task } from './main/jobs/part.js';
export type { JobStream } from './main/jobs/stream.js';
export type * from './main/limits/public.js';
export type { Mill } from './main/mill/api.js';
export type { Closed, CloseOptions } from './main/mill/closing.js';
export { createMill, defineConfig } from './main/mill/create.js';
export type { JobSource, KeepOptions, MillOptions, QueueOptions } from './main/mill/options.js';
export type * from './main/monitoring/public.js';
export type { BulkOptions } from './main/records/bulk.js';
export type { DeadLetters } from './main/records/dead-letters.js';
export type { ListFilter } from './main/records/listing.js';
export type { JobUpdate } from './main/records/part.js';
export type * from './main/rules/public.js';
export type { MillEvents } from './main/runtime/events.js';
export type { Logger } from './main/runtime/log.js';
export type * from './main/schedules/public.js';
export type { JobSteps, StepRecord } from './main/steps/step-record.js';
export type { WatchEvent } from './main/steps/watch/unread.js';
export type { WatchOptions } from './main/steps/watch/watching.js';
export type { DeadGroup, DeadLetterFilter, JobFilter } from './portable/job-filter.js';
export type { Added } from './shared/added.js';
export type { Batching } from './shared/batch.js';
export type { BatchOptions, CallOptions } from './shared/call-options.js';
export type { EncodedValue, ValueType } from './shared/codec/types.js';
export type { BatchJobDefinition, BatchJobSpec, JobDefinition, JobSpec } from './shared/definition.js';
export { defineJob, jobRef } from './shared/definition.js';
export type { Duration } from './shared/duration.js';
export {
  AddUncertainError,
  BufferDamagedError,
  BufferLockedError,
  InvalidDataError,
  InvalidOptionError,
  JobCancelledError,
  JobExpiredError,
  JobFinishedError,
  JobTimeoutError,
  MillClosedError,
  PermanentError,
  QueueFullError,
  ResultGoneError,
  RetryAfter,
  StoreError,
  ThreadmillError,
  UnknownJobError,
  UnsupportedError,
  WorkerCrashedError,
} from './shared/errors.js';
export type { Debounce, FlowOptions, OrderBy } from './shared/flow.js';
export type { JobContext, Services } from './shared/job/context.js';
export { type Dispatch, type Dispatched, Job, type JobClassOptions } from './shared/job-class.js';
export type { Backoff, JobOptions } from './shared/job-options.js';
export type { JobRef, JobTarget } from './shared/job-target.js';
export { definePlugin, type Plugin, type PluginSpec } from './shared/plugins/plugin.js';
export type * from './shared/record.js';
export type { Schema } from './shared/schema.js';
export type { ChildOptions } from './shared/steps/calls.js';
export type { Store } from './shared/store.js';
