/** `waiting` also covers limited, paused and prefetched jobs; `delayed` also covers those backing off, suspended, or behind their order key. */
export type JobState = 'waiting' | 'delayed' | 'running' | 'completed' | 'dead' | 'cancelled';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

/** One call of `job.log`, `job.debug`, `job.info`, `job.warn` or `job.error`. */
export interface LogEntry {
  level: LogLevel;
  time: number;
  values: unknown[];
}

/** One run of a job. */
export interface AttemptRecord {
  startedAt: number;
  finishedAt: number | undefined;
  error: Error | undefined;
}

/** What is known of a job. Times are epoch milliseconds. */
export interface JobRecord<Data = unknown, Result = unknown> {
  id: string;
  name: string;
  queue: string;
  state: JobState;
  /** It is `dead` and can be retried. A failure that went to a caller of `run` or `map` is only history. */
  deadLetter: boolean;
  priority: number;
  key: string | undefined;
  tenant: string | undefined;
  /** Its order key. */
  ordered: string | undefined;
  /** The id of the job that runs it as a child, or of the `onDone` job that follows it. `list({ parent })` gives them all. */
  parent: string | undefined;
  data: Data;
  result: Result | undefined;
  /** Why its last attempt failed, unless it has completed since. For a job that expired, `JOB_EXPIRED`. */
  error: Error | undefined;
  /** From 0 to 100. */
  progress: number;
  /** What the job gave with its last `job.progress`. */
  progressDetail: unknown;
  addedAt: number;
  /** While it is `delayed`: when it is due, unless it only waits for children, an event or its order key. */
  dueAt: number | undefined;
  /** While it is suspended: its first ten sleeps, events and children, by the names of their steps. */
  waitingFor: { kind: 'sleep' | 'event' | 'children'; name: string }[] | undefined;
  /** Until it has started: by when it must. */
  expiresAt: number | undefined;
  finishedAt: number | undefined;
  /** How often it has been started. */
  attemptCount: number;
  /** The latest of those starts: 50 that did not complete, and one that did. */
  attempts: AttemptRecord[];
  logs: LogEntry[];
  /** How many lines before those in `logs` were dropped to make room. */
  droppedLogs: number;
}

/** A page of records, newest first. Pass `cursor` back for the next; it is `undefined` after the last. */
export interface JobPage {
  jobs: JobRecord[];
  cursor: string | undefined;
}
