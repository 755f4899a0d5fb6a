import type { DeadGroup as GroupWith } from '../../portable/job-filter.js';
import type { Backoff } from '../../shared/job-options.js';
import type { JobRecord, JobState, LogLevel } from '../../shared/record.js';
import type { Alert, Figures, Stats } from '../../shared/stats.js';
import type { StepRecord } from '../steps/step-record.js';

// Jobs, schedules and the rest, as JSON. Times are epoch milliseconds, and so are durations unless they are text.

export type { Backlogs, KeyBacklog, TenantBacklog } from '../../shared/backlogs.js';
export type * from '../../shared/stats.js';
export type { Explanation, Reason } from '../monitoring/explanation.js';
export type {
  HistoryQuery,
  HistoryStep,
  NameStats,
  Span,
  StatsByName,
  StatsHistory,
} from '../monitoring/history/api.js';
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
  /** It is `dead` and can be retried. */
  deadLetter: boolean;
  priority: number;
  key?: string;
  tenant?: string;
  /** Its order key. */
  ordered?: string;
  /** The id of the job that runs it as a child, or of the `onDone` job that follows it. */
  parent?: string;
  data?: Json;
  result?: Json;
  error?: WireError;
  progress: number;
  progressDetail?: Json;
  addedAt: number;
  dueAt?: number;
  /** While it is suspended: its first ten sleeps, events and children, by the names of their steps. */
  waitingFor?: JobRecord['waitingFor'];
  /** By when it must start. */
  expiresAt?: number;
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
  /** How many lines before those in `logs` were dropped to make room. */
  droppedLogs: number;
}

/** Newest first. A page may be short, even empty, while `cursor` says that there is more. */
export interface WirePage {
  jobs: JobSummary[];
  cursor?: string;
}

/** A step that has ended, or a wait that has begun. */
export interface WireStep extends Omit<StepRecord, 'value' | 'error'> {
  /** A step's result, or the value of the event that it took. */
  value?: Json;
  error?: WireError;
  /** Its value or error was too large, and ends in "…". */
  clipped: boolean;
}

/** Some of a job's steps, in the order in which they began. */
export interface WireSteps {
  /** `nth` is how many steps of the same name came before. As `from`, with that `name`, it finds the step again. */
  steps: (WireStep & { nth: number })[];
  /** How many steps come before these, and how many there are in all. */
  from: number;
  total: number;
  checkpoint?: { value?: Json; at: number };
  /** The oldest of the events that the job has not taken, and how many there are in all. */
  unread: { name: string; value?: Json; sentAt: number }[];
  unreadCount: number;
  /** Something was too large, and ends in "…". */
  clipped: boolean;
}

export type DeadGroup = GroupWith<WireError>;

export interface WireJobOptions {
  queue?: string;
  priority?: number;
  timeout?: number | string;
  grace?: number | string;
  attempts?: number;
  backoff?: number | string | Backoff;
  expiresIn?: number | string;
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
  /** Its next tick should have been added by now. */
  overdue: boolean;
  nextAt?: number;
  /** When it last added a run, by a tick or by hand, and that run's id. */
  lastAt?: number;
  lastId?: string;
}

export interface WirePreset {
  name: string;
  job: string;
  data?: Json;
  options: WireJobOptions;
  description?: string;
  enabled: boolean;
}

/** A job that is registered here, or that workers have published. */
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

/** What `mill.watch` gives, as JSON. */
export type WireWatchEvent =
  | { type: 'state'; state: JobState; job: JobSummary }
  | { type: 'progress'; percent: number; detail?: Json }
  | { type: 'log'; level: LogLevel; time: number; values: Json[] }
  | { type: 'step'; step: WireStep };

/** The server-sent events of `GET /api/jobs/:id/watch`. */
export type WatchEvents = { [Event in WireWatchEvent as Event['type']]: Event } & {
  /** The last, if the job cannot be followed to its end. */
  unavailable: ErrorBody;
};
