import type { Types } from '../../shared/codec/types.js';
import { isError } from '../../shared/failure.js';
import type { JobPage, JobRecord } from '../../shared/record.js';
import { type StepRecord, type StoredSteps, toJobSteps, toStepRecord } from '../steps/step-record.js';
import type { WatchEvent } from '../steps/watch/unread.js';
import type { StepsQuery } from './api.js';
import { JsonWriter, REDACTED } from './json.js';
import type {
  JobSummary,
  Json,
  WireError,
  WireJob,
  WirePage,
  WireStep,
  WireSteps,
  WireWatchEvent,
} from './wire.js';

/**
 * What to hide of data, results, logs and the fields of errors: the fields with these names at any depth,
 * `true` for all, or a function that returns what to show in place of each value. An event's value counts as data,
 * and a step's result, a checkpoint and the detail of progress as results.
 */
export type Redact =
  | boolean
  | readonly string[]
  | ((value: unknown, of: { job: string; part: 'data' | 'result' | 'log' | 'error' }) => unknown);

/** Characters for each value: in a list, on a job's own page, and for each log line, attempt and checkpoint there. */
const IN_LIST = 500;
const ON_PAGE = 100_000;
const IN_TRAIL = 8000;

/** The one way in which jobs' values leave for the outside: redacted, bounded, and as JSON. */
export class Presenter {
  readonly #hidden: ReadonlySet<string>;

  constructor(
    readonly types: Types,
    private readonly redact: Redact = false,
  ) {
    this.#hidden = new Set(typeof redact === 'object' ? redact.map((field) => field.toLowerCase()) : []);
  }

  page({ jobs, cursor }: JobPage): WirePage {
    return { jobs: jobs.map((job) => this.summary(job)), cursor };
  }

  summary(job: JobRecord, room = IN_LIST): JobSummary {
    const { attempts, logs, droppedLogs, data, result, error, progressDetail, ...plain } = job;
    const writer = new JsonWriter(this.#hidden, this.types);
    return {
      ...plain,
      data: this.value(data, job.name, 'data', room, writer),
      result: this.value(result, job.name, 'result', room, writer),
      error: error && this.error(error, job.name, room, writer),
      progressDetail: this.value(progressDetail, job.name, 'result', room, writer),
      startedAt: attempts.at(-1)?.startedAt,
      clipped: writer.clipped,
    };
  }

  /** With `full`, nothing is cut short. */
  job(job: JobRecord, full = false): WireJob {
    const summary = this.summary(job, full ? Infinity : ON_PAGE);
    const room = full ? Infinity : IN_TRAIL;
    const writer = new JsonWriter(this.#hidden, this.types);
    return {
      ...summary,
      attempts: job.attempts.map((each) => ({
        ...each,
        error: each.error && this.error(each.error, job.name, room, writer),
      })),
      logs: job.logs.map((line) => ({
        ...line,
        values: line.values.map((value) => this.value(value, job.name, 'log', room, writer) ?? null),
      })),
      droppedLogs: job.droppedLogs,
      clipped: summary.clipped || writer.clipped,
    };
  }

  /** The fewer steps are asked for, the more room each has. With `full`, nothing is cut short. */
  steps(stored: StoredSteps, query: StepsQuery): WireSteps {
    const { job } = stored;
    const { name, full, limit = 100 } = query;
    const room = full ? Infinity : Math.max(Math.floor(ON_PAGE / limit), IN_LIST);
    const seen = new Map<string, number>();
    const chosen = stored.steps.flatMap((step) => {
      const nth = seen.get(step.name) ?? 0;
      seen.set(step.name, nth + 1);
      return name === undefined || step.name === name ? { step, nth } : [];
    });
    const from = Math.min(query.from ?? Math.max(chosen.length - limit, 0), chosen.length);
    const page = chosen
      .slice(from, from + limit)
      .map(({ step, nth }) => ({ ...this.#step(toStepRecord(step, this.types), job, room), nth }));
    const rest = { ...stored, steps: [], unread: stored.unread.slice(0, limit) };
    const { checkpoint, unread } = toJobSteps(rest, this.types);
    const writer = new JsonWriter(this.#hidden, this.types);
    return {
      steps: page,
      from,
      total: chosen.length,
      checkpoint: checkpoint && {
        ...checkpoint,
        value: this.value(checkpoint.value, job, 'result', Math.max(room, IN_TRAIL), writer),
      },
      unread: unread.map((event) => ({
        ...event,
        value: this.value(event.value, job, 'data', room, writer),
      })),
      unreadCount: stored.unread.length,
      clipped: writer.clipped || page.some(({ clipped }) => clipped),
    };
  }

  #step({ value, error, ...plain }: StepRecord, job: string, room: number): WireStep {
    const writer = new JsonWriter(this.#hidden, this.types);
    return {
      ...plain,
      value: this.value(value, job, plain.kind === 'event' ? 'data' : 'result', room, writer),
      error: error && this.error(error, job, room, writer),
      clipped: writer.clipped,
    };
  }

  watched(event: WatchEvent, job: string): WireWatchEvent {
    switch (event.type) {
      case 'state':
        return { ...event, job: this.summary(event.job, IN_TRAIL) };
      case 'progress':
        return { ...event, detail: this.value(event.detail, job, 'result', IN_TRAIL) };
      case 'log':
        return {
          ...event,
          values: event.values.map((each) => this.value(each, job, 'log', IN_TRAIL) ?? null),
        };
      case 'step':
        return { ...event, step: this.#step(event.step, job, IN_TRAIL) };
    }
  }

  /** A schedule or a preset. */
  stored<Stored extends { job: string; data: unknown }>(stored: Stored, full = false) {
    return { ...stored, data: this.value(stored.data, stored.job, 'data', full ? Infinity : IN_TRAIL) };
  }

  value(
    value: unknown,
    job: string,
    part: 'data' | 'result' | 'log',
    room = Infinity,
    writer = new JsonWriter(this.#hidden, this.types),
  ): Json | undefined {
    if (value === undefined) return undefined;
    if (this.redact === true) return REDACTED;
    return writer.value(typeof this.redact === 'function' ? this.redact(value, { job, part }) : value, room);
  }

  error(
    error: Error,
    job: string,
    room = IN_LIST,
    writer = new JsonWriter(this.#hidden, this.types),
  ): WireError {
    const shown = typeof this.redact === 'function' ? this.redact(error, { job, part: 'error' }) : error;
    if (!isError(shown)) return { name: error.name, message: typeof shown === 'string' ? shown : REDACTED };
    const whole = writer.error(shown, room);
    const { name, message, stack, code } = whole;
    return this.redact === true ? { name, message, stack, code } : whole;
  }
}
