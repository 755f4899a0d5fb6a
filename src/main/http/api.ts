import type { BulkAction, DeadLetterFilter, JobFilter } from '../../portable/job-filter.js';
import type { Added } from '../../shared/added.js';
import type {
  Backlogs,
  DeadGroup,
  Explanation,
  HistoryPoint,
  HistoryQuery,
  JobState,
  Json,
  Stats,
  StatsByName,
  StatsHistory,
  WireError,
  WireJob,
  WireJobOptions,
  WirePage,
  WirePreset,
  WireSchedule,
  WireSteps,
  WireTask,
} from './wire.js';

// What each route takes and gives. The server and the dashboard are both checked against it.

/** Which jobs to act on: a filter, a `batch` of a count, or `{ all: true }`. It must say something. */
export interface JobSelection extends JobFilter {
  all?: boolean;
  batch?: string;
}

/** Which dead letters to act on. They can be named by `ids` too. */
export interface DeadSelection extends Omit<JobSelection, 'state'> {
  ids?: string[];
}

/** With `to`, a count is of the jobs that this action applies to, and comes with their batches. */
export type Counting = { to?: BulkAction; cursor?: string };

/** With `cursor` there are older jobs, whose count adds to this one. */
export interface Counted {
  count: number;
  /**
   * The last is to go first. Each names its jobs as they were counted, and is safe to send twice. The batches of
   * several pages are joined in order, and then sorted stably by rising `rank`.
   */
  batches: { batch: string; count: number; rank: number }[];
  cursor?: string;
}

export interface WireBatchOptions extends WireJobOptions {
  /** In a batch, the items get the ids `ID:0`, `ID:1` and so on. */
  id?: string;
  delay?: number | string;
  at?: number | string;
  connection?: string;
  tenant?: string | number;
  ordered?: string | number;
}

export interface WireCallOptions extends WireBatchOptions {
  key?: string;
  onDuplicate?: 'ignore' | 'rerun';
  debounce?: number | string | { wait: number | string; max?: number | string };
}

/** What is left out stays as it is. */
export interface WireUpdate {
  priority?: number;
  at?: number | string;
  /** An edited copy of the job's data, as `?full=true` gives it. What is unchanged keeps its type. */
  data?: Json;
  /** Takes `data` as it is given instead, like that of a new job. */
  replace?: boolean;
  /** For a dead letter: queues it again, once it is changed. */
  retry?: boolean;
}

export interface WireScheduleOptions extends WireJobOptions {
  id?: string;
  cron?: string;
  every?: number | string;
  timezone?: string;
  missed?: 'one' | 'none' | 'all';
  overlap?: 'skip' | 'allow';
}

export interface StepsQuery {
  /** Only the steps with this name. */
  name?: string;
  /** How many steps to skip. Default: all but the latest. */
  from?: number;
  limit?: number;
  full?: boolean;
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
type Count = { count: number };
type Ok = { ok: true };
/** Without a `key` it is for the whole limit. The key `''` stands for what has none. */
type LimitToggle = { body: { key?: string }; response: Ok };
type TenantToggle = { body: { tenant: string }; response: Ok };

/** Every JSON route. A path parameter that names nothing gets 404, and a job in the wrong state 409. */
export interface Api {
  'GET /api/info': {
    response: { readOnly: boolean; connections: { name: string; label: string; durable: boolean }[] };
  };
  'GET /api/stats': { response: Stats };
  /** The last fifteen minutes, oldest first. */
  'GET /api/stats/history': { response: { points: HistoryPoint[] } };
  'GET /api/history': { query: HistoryQuery; response: StatsHistory };
  'GET /api/history/names': { query: Pick<HistoryQuery, 'span'>; response: StatsByName };
  'GET /api/queues': { response: Pick<Stats, 'queues'> };
  'GET /api/limits': { response: Pick<Stats, 'limits'> };
  'GET /api/workers': { response: Pick<Stats, 'workers'> };
  'POST /api/queues/:queue/pause': { body?: Record<never, never>; response: Ok };
  'POST /api/queues/:queue/resume': { body?: Record<never, never>; response: Ok };
  'POST /api/pause': { body?: Record<never, never>; response: Ok };
  'POST /api/resume': { body?: Record<never, never>; response: Ok };
  'POST /api/limits/:name/pause': LimitToggle;
  'POST /api/limits/:name/resume': LimitToggle;
  'GET /api/backlogs': { query: { limit?: number }; response: Backlogs };
  'POST /api/tenants/pause': TenantToggle;
  'POST /api/tenants/resume': TenantToggle;

  'GET /api/jobs': { query: JobFilter & Paging; response: WirePage };
  'GET /api/count/jobs': { query: JobFilter & Counting; response: Counted };
  'POST /api/jobs/retry': { body: JobSelection; response: Count };
  'POST /api/jobs/cancel': { body: JobSelection; response: Count };
  'POST /api/jobs/remove': { body: JobSelection; response: Count };
  'POST /api/jobs': { body: { name: string; data?: Json; options?: WireCallOptions }; response: Added };
  'POST /api/jobs/batch': {
    body: { name: string; items: Json[]; options?: WireBatchOptions };
    response: { ids: string[]; duplicate: boolean };
  };
  'GET /api/jobs/:id': { query: { full?: boolean }; response: WireJob };
  /** 202 if the job is still unfinished after `timeout`. */
  'GET /api/jobs/:id/result': {
    query: { timeout?: number | string };
    response: { id: string; state: JobState; result?: Json; error?: WireError };
  };
  'GET /api/jobs/:id/explain': { response: Explanation };
  'GET /api/jobs/:id/steps': { query: StepsQuery; response: WireSteps };
  'POST /api/jobs/:id/events': { body: { name: string; value?: Json }; response: Ok };
  'POST /api/jobs/:id/cancel': { response: Ok };
  'POST /api/jobs/:id/update': { body: WireUpdate; response: Ok };
  /** For a delayed job. */
  'POST /api/jobs/:id/run': { response: Ok };
  /** For a dead letter. */
  'POST /api/jobs/:id/retry': { response: Ok };
  'DELETE /api/jobs/:id': { response: Ok };

  'GET /api/dead-letters': { query: DeadLetterFilter & Paging; response: WirePage };
  'GET /api/count/dead-letters': { query: DeadLetterFilter & Counting; response: Counted };
  /** The largest group first. With `cursor` there are older dead letters, whose groups add to these. */
  'GET /api/dead-letters/groups': {
    query: DeadLetterFilter & { cursor?: string };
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
  'POST /api/schedules/:id/run': { body: { id?: string }; response: Added };

  'GET /api/tasks': { response: { tasks: WireTask[] } };
  /** `id` is that of the schedule, or without `repeat` that of the job. */
  'POST /api/tasks/:id/schedule': {
    body: {
      params?: Json;
      options?: WireCallOptions & { repeat?: { cron?: string; every?: number | string; tz?: string } };
    };
    response: Added | { id: string; schedule: WireSchedule };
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

  /** Redirects to the dashboard. */
  'GET /sign-in': { response: never };
  /** Prometheus text. */
  'GET /metrics': { response: never };
  /** `StreamEvents`. `types` is a list with commas, `stats,alert` by default. */
  'GET /api/events': { query: { types?: string }; response: never };
  /** `WatchEvents`, until the job has ended. */
  'GET /api/jobs/:id/watch': { response: never };
}
