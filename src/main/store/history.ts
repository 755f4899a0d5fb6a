import { WorkerCrashedError } from '../../shared/errors.js';
import { encodeError } from '../../shared/failure.js';
import type { LogLevel } from '../../shared/record.js';
import type { Awaited } from '../../shared/steps/protocol.js';

/** A job keeps its latest log entries, up to this many and this much text. */
const MAX_LOGS = 1000;
const MAX_LOG_TEXT = 256 * 1024;

/** A job keeps its latest attempts, each with its error. */
const MAX_ATTEMPTS = 50;
const MAX_ERROR = 16 * 1024;

export interface LogLine {
  readonly level: LogLevel;
  readonly time: number;
  readonly values: string;
}

function leaseLost(): Error {
  const error = new WorkerCrashedError(
    'The job was interrupted: its worker died, or lost touch with the store.',
  );
  return Object.assign(error, { stack: String(error) });
}

/** What has happened to a job beyond its state. Errors and log values stay encoded until they are read. */
export class History {
  /** The attempts that did not complete. */
  attempts: { startedAt: number; finishedAt: number; error: string }[] = [];
  /** How many earlier ones have been dropped. */
  forgotten = 0;
  logs: LogLine[] = [];
  /** How many earlier lines have been dropped, if any. */
  droppedLogs: number | undefined;
  progress = 0;
  /** What came with it, encoded. */
  detail: string | undefined;
  /** How often it threw `RetryAfter`. */
  deferrals = 0;
  /** The number of lost leases for which it has last waited. */
  waitedOut: number | undefined;
  /** How often it was stopped because its place was not renewed, since it last stored a step or was given up. */
  lapses: number | undefined;
  /** It may have a journal. With `dead`, it has not run since it was given up. */
  steps: 'stored' | 'dead' | undefined;
  /** While it is suspended. */
  waitingFor: readonly Awaited[] | undefined;
  /** The stamp of the data with which it was last suspended, if that has one. */
  suspendedWith: string | undefined;
  #logText = 0;

  /** Whether `steps` is set, without parsing. Quotes within values are escaped. */
  static showsSteps(text: string): boolean {
    return text !== '' && text.includes('"steps":');
  }

  /**
   * A run that the text shows as under way becomes an interrupted attempt, unless `isRunning` says that it is the
   * job's latest run.
   */
  constructor(text: string, isRunning = false) {
    if (!text) return;
    const { running, ...fields } = JSON.parse(text);
    Object.assign(this, fields);
    if (running && !isRunning) this.addAttempt(running.startedAt, running.seenAt, leaseLost());
    for (const { values } of this.logs) this.#logText += values.length;
  }

  /** Returns whether that is news. */
  setProgress(percent: number, detail: string): boolean {
    if (percent === this.progress && detail === (this.detail ?? '')) return false;
    this.progress = percent;
    this.detail = detail || undefined;
    return true;
  }

  addLog(line: LogLine): void {
    this.logs.push(line);
    this.#logText += line.values.length;
    while (this.logs.length > MAX_LOGS || this.#logText > MAX_LOG_TEXT) {
      this.#logText -= this.logs.shift()?.values.length ?? 0;
      this.droppedLogs = (this.droppedLogs ?? 0) + 1;
    }
  }

  addAttempt(startedAt: number, finishedAt: number, error: Error | undefined): void {
    this.attempts.push({ startedAt, finishedAt, error: error ? encodeError(error, MAX_ERROR) : '' });
    if (this.attempts.length <= MAX_ATTEMPTS) return;
    this.attempts.shift();
    this.forgotten++;
  }

  /** As it stands while the job runs. If its process is not heard from again, that run shows as interrupted. */
  encodeRunning(startedAt: number, seenAt: number): string {
    return JSON.stringify({ ...this, running: { startedAt, seenAt } });
  }

  encode(): string {
    return JSON.stringify(this);
  }
}
