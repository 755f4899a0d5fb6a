import type { Backoff } from '../../shared/job-options.js';
import type { JobState, LogLevel } from '../../shared/record.js';
import type { Explanation } from '../monitoring/explanation.js';
import type { Alert, Figures, Stats } from '../monitoring/stats.js';

// What the HTTP API takes and gives. Times are epoch milliseconds, and so are durations unless they are text.

export type { Explanation, Reason } from '../monitoring/explanation.js';
export type * from '../monitoring/stats.js';
export type { JobState, LogLevel };

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** An error, with whatever other fields it has. */
export interface WireError {
  name: string;
  message: string;
  stack?: string;
  code?: Json;
  cause?: Json;
  [field: string]: Json | undefined;
}

/** A job in a list or an event. Its values are cut short. */
export interface JobSummary {
  id: string;
  name: string;
  queue: string;
  state: JobState;
  priority: number;
  key?: string;
  data?: Json;
  result?: Json;
  error?: WireError;
  progress: number;
  addedAt: number;
  dueAt?: number;
  /** Of its latest attempt. */
  startedAt?: number;
  finishedAt?: number;
  attemptCount: number;
  /** Something was too large, and ends in "…". */
  clipped: boolean;
}

export interface WireJob extends JobSummary {
  attempts: { startedAt: number; finishedAt?: number; error?: WireError }[];
  logs: { level: LogLevel; time: number; values: Json[] }[];
}

/** Newest first. A page may be short, even empty, while `cursor` says that there is more. */
export interface WirePage {
  jobs: JobSummary[];
  cursor?: string;
}

/** The dead letters of one job whose errors differ only in numbers and ids. */
export interface DeadGroup {
  id: string;
  name: string;
  queues: string[];
  count: number;
  /** Of the newest. */
  error: WireError;
  newestId: string;
  firstAt: number;
  lastAt: number;
}

/** Which dead letters. It must say something: `{ all: true }` is all of them. */
export interface DeadSelection {
  all?: boolean;
  ids?: string[];
  group?: string;
  queue?: string;
  name?: string;
  connection?: string;
}

export interface WireJobOptions {
  queue?: string;
  priority?: number;
  timeout?: number | string;
  grace?: number | string;
  attempts?: number;
  backoff?: number | string | Backoff;
}

export interface WireBatchOptions extends WireJobOptions {
  delay?: number | string;
  at?: number | string;
  connection?: string;
}

export interface WireCallOptions extends WireBatchOptions {
  id?: string;
  key?: string;
  onDuplicate?: 'ignore' | 'rerun';
}

export interface WireScheduleOptions extends WireJobOptions {
  id?: string;
  cron?: string;
  every?: number | string;
  timezone?: string;
  missed?: 'one' | 'none' | 'all';
  overlap?: 'skip' | 'allow';
}

export interface WireSchedule {
  id: string;
  job: string;
  data?: Json;
  cron?: string;
  every?: number;
  timezone: string;
  missed: 'one' | 'none' | 'all';
  overlap: 'skip' | 'allow';
  options: WireJobOptions;
  /** It stands in its job's definition: it can be paused, but not changed or removed. */
  declared: boolean;
  paused: boolean;
  nextAt?: number;
  lastAt?: number;
}

export interface WirePreset {
  name: string;
  job: string;
  data?: Json;
  options: WireJobOptions;
  description?: string;
  enabled: boolean;
}

/** A job that is registered here or on a live worker. */
export interface WireTask {
  name: string;
  /** How many live workers have it. */
  workers: number;
}

/** One moment of the totals, for charts. */
export type HistoryPoint = Figures & { time: number; busyThreads: number };

/** The body of every answer from 400 up. */
export interface ErrorBody {
  error: {
    code: string;
    message: string;
    /** The field or parameter at fault, by its own name: `name`, `delay`, `data.to`. */
    field?: string;
    /** What the job's schema refused. */
    issues?: { path: string; message: string }[];
    /** With `ADD_UNCERTAIN`: adding the job again with this id is safe. */
    id?: string;
  };
}

/** The server-sent events of `GET /api/events`. Job events tell of the serving process's jobs only. */
export interface StreamEvents
  extends Record<'started' | 'progress' | 'completed' | 'retrying' | 'dead' | 'cancelled', JobSummary> {
  /** At once, then every second. */
  stats: Stats;
  alert: Alert;
  /** In place of `stats`, while the store is out of reach. */
  unavailable: ErrorBody;
  /** The client read too slowly, and missed this many events. */
  dropped: { count: number };
}

export interface RouteInfo {
  method: string;
  path: string;
  description: string;
  /** JSON Schemas. */
  query?: object;
  body?: object;
  response: object;
}

type Paging = { limit?: number; cursor?: string };
type Selection = { queue?: string; name?: string; connection?: string };
type Added = { id: string };
type Count = { count: number };
type Ok = { ok: true };

/** Every JSON route. A path parameter that names nothing gets 404, and a job in the wrong state 409. */
export interface Api {
  'GET /api/info': {
    response: { readOnly: boolean; connections: { name: string; label: string; durable: boolean }[] };
  };
  'GET /api/stats': { response: Stats };
  /** The last fifteen minutes, oldest first. */
  'GET /api/stats/history': { response: { points: HistoryPoint[] } };
  'GET /api/queues': { response: Pick<Stats, 'queues'> };
  'GET /api/limits': { response: Pick<Stats, 'limits'> };
  'GET /api/workers': { response: Pick<Stats, 'workers'> };
  'POST /api/queues/:queue/pause': { response: Ok };
  'POST /api/queues/:queue/resume': { response: Ok };
  'POST /api/pause': { response: Ok };
  'POST /api/resume': { response: Ok };

  'GET /api/jobs': { query: Selection & Paging & { state?: JobState; search?: string }; response: WirePage };
  'POST /api/jobs': { body: { name: string; data?: Json; options?: WireCallOptions }; response: Added };
  'POST /api/jobs/batch': {
    body: { name: string; items: Json[]; options?: WireBatchOptions };
    response: { ids: string[] };
  };
  'GET /api/jobs/:id': { query: { full?: boolean }; response: WireJob };
  /** 202 if the job is still unfinished after `timeout`. */
  'GET /api/jobs/:id/result': {
    query: { timeout?: number | string };
    response: { id: string; state: JobState; result?: Json; error?: WireError };
  };
  'GET /api/jobs/:id/explain': { response: Explanation };
  'POST /api/jobs/:id/cancel': { response: Ok };
  /** For a dead letter. */
  'POST /api/jobs/:id/retry': { response: Ok };
  'DELETE /api/jobs/:id': { response: Ok };

  'GET /api/dead-letters': { query: Selection & Paging & { group?: string }; response: WirePage };
  /** The largest group first. With `cursor` there are older dead letters, whose groups add to these. */
  'GET /api/dead-letters/groups': {
    query: Selection & { cursor?: string };
    response: { groups: DeadGroup[]; cursor?: string };
  };
  'POST /api/dead-letters/retry': { body: DeadSelection; response: Count };
  'POST /api/dead-letters/remove': { body: DeadSelection; response: Count };
  'POST /api/dead-letters/:id/retry': { response: Ok };
  'DELETE /api/dead-letters/:id': { response: Ok };

  'GET /api/schedules': { response: { schedules: WireSchedule[] } };
  'POST /api/schedules': {
    body: { name: string; data?: Json; options: WireScheduleOptions };
    response: WireSchedule;
  };
  'GET /api/schedules/:id': { response: WireSchedule };
  'DELETE /api/schedules/:id': { response: Ok };
  'POST /api/schedules/:id/pause': { response: Ok };
  'POST /api/schedules/:id/resume': { response: Ok };
  'POST /api/schedules/:id/run': { response: Added };

  'GET /api/tasks': { response: { tasks: WireTask[] } };
  /** `id` is that of the schedule, or without `repeat` that of the job. */
  'POST /api/tasks/:id/schedule': {
    body: {
      params?: Json;
      options?: WireCallOptions & { repeat?: { cron?: string; every?: number | string; tz?: string } };
    };
    response: Added & { schedule?: WireSchedule };
  };
  'POST /api/emit': {
    body: { data: Json };
    response: {
      jobs: (Added & { rule: string; job: string })[];
      errors: { rule: string; job: string; error: WireError }[];
    };
  };

  'GET /api/presets': { response: { presets: WirePreset[] } & Count };
  'GET /api/presets/:name': { response: WirePreset };
  'PUT /api/presets/:name': {
    body: { job: string; data?: Json; options?: WireJobOptions; description?: string; enabled?: boolean };
    response: WirePreset;
  };
  'DELETE /api/presets/:name': { response: Ok };
  'POST /api/presets/:name/enable': { response: Ok };
  'POST /api/presets/:name/disable': { response: Ok };
  'POST /api/presets/:name/start': { body: { data?: Json }; response: Added };
  'POST /api/presets/:name/restart': { body: { data?: Json }; response: Added };
  'POST /api/presets/:name/stop': { response: { stopped: boolean } };
  'POST /api/presets/:name/runs': {
    body: { data?: Json; options?: Omit<WireCallOptions, 'connection'> };
    response: Added;
  };
  'GET /api/presets/:name/runs': { query: Paging & { state?: JobState }; response: WirePage };
  'GET /api/presets/:name/runs/count': { response: Count };
  'GET /api/count/presets': { response: Count };
  'GET /api/count/runs': { response: Count };

  'GET /api/routes': { response: { routes: RouteInfo[] } };
  'GET /api/openapi.json': { response: object };
  /** Needs no token. 503 while a store is out of reach or the mill is closing. */
  'GET /health': { response: { status: 'ok' | 'closing' | 'unavailable' } };

  /** Prometheus text. */
  'GET /metrics': { response: never };
  /** `StreamEvents`. `types` is a list with commas, `stats,alert` by default. */
  'GET /api/events': { query: { types?: string }; response: never };
}
