import { decode } from '../../shared/codec/decode.js';
import { encode } from '../../shared/codec/encode.js';
import type { Definition } from '../../shared/definition.js';
import { JobCancelledError, UnsupportedError } from '../../shared/errors.js';
import { Link } from '../../shared/job/link.js';
import type { Captured, Plugins } from '../../shared/plugins/plugins.js';
import type { LogEntry, LogLevel } from '../../shared/record.js';
import { explain } from '../../shared/snapshot.js';
import { DEFAULT_ID, type TestSettings } from './options.js';
import type { Calls, Effects } from './stand-in.js';
import type { TracedStep } from './step-trace.js';

/** What a job under test has done so far. */
export interface JobTrace<Item = unknown> extends Effects {
  /** What it has yielded, if it is a generator. */
  readonly items: Item[];
  /** Each percentage that it reported. */
  readonly progress: number[];
  /** The detail that came with each percentage, or `undefined`. */
  readonly progressDetails: unknown[];
  /** Its calls of `job.log` and the like, without their times. */
  readonly logs: Omit<LogEntry, 'time'>[];
  /** Its steps, sleeps, waits and calls of `run` and `runMany`, each once however often it was replayed. */
  readonly steps: TracedStep[];
  /** The value of each checkpoint that it stored. */
  readonly checkpoints: unknown[];
}

/** The job under test, or a child that runs in place. */
export interface TestedJob {
  readonly definition: Definition;
  readonly settings: TestSettings;
  readonly queue: string;
  readonly plugins: Plugins;
  readonly captured: Captured | undefined;
  readonly trace: JobTrace;
  /** For a child: the step of the job under test that it descends from. */
  readonly underStep?: string;
}

/** Links one stretch of a job to the test that runs it. */
export class TestLink extends Link {
  readonly id: string;
  readonly name: string;
  readonly queue: string;
  readonly nodeId = 'test';
  readonly scheduledFor: number | undefined;
  readonly plugins: Plugins;
  readonly captured: Captured | undefined;
  private readonly definition: Definition;
  private readonly settings: TestSettings;
  private readonly trace: JobTrace;
  #stopReason: Error | undefined;

  constructor(
    job: TestedJob,
    readonly attempt: number,
    private readonly calls: Calls,
  ) {
    super();
    this.definition = job.definition;
    this.settings = job.settings;
    this.trace = job.trace;
    this.id = job.settings.id ?? DEFAULT_ID;
    this.name = job.definition.name;
    this.queue = job.queue;
    this.scheduledFor = job.settings.scheduledFor;
    this.plugins = job.plugins;
    this.captured = job.captured;
  }

  /** Passes the test's abort on to `job.signal`, until the function that it returns is called. */
  listen(): () => void {
    const notice = () => this.isRunning();
    this.settings.signal?.addEventListener('abort', notice);
    return () => this.settings.signal?.removeEventListener('abort', notice);
  }

  stopReason(): Error | undefined {
    const { signal } = this.settings;
    if (signal?.aborted) {
      this.#stopReason ??= new JobCancelledError(`Job "${this.name}" was cancelled.`, {
        cause: signal.reason,
      });
    }
    return this.#stopReason;
  }

  progress(percent: number, encoded: string): void {
    const detail = decode(encoded, true, this.plugins.types);
    this.trace.progress.push(percent);
    this.trace.progressDetails.push(detail);
    this.settings.onProgress?.(percent, detail);
  }

  log(level: LogLevel, values: string): void {
    this.trace.logs.push({ level, values: decode(values, true, this.plugins.types) as unknown[] });
  }

  tell(method: string, value: unknown): void {
    this.calls[method]?.(value as never);
  }

  async call<Answer>(method: string, ...args: unknown[]): Promise<Answer> {
    const call = this.calls[method];
    if (!call) {
      throw new UnsupportedError(
        `Job "${this.name}" uses a buffer, and testJob has none. Run it on a mill with connection: 'sync'.`,
      );
    }
    const answer = await call(...this.#across(args as never[], 'arguments', `called ${method} with a value`));
    return this.#across(answer, 'result', 'got a result from a service') as Answer;
  }

  /** What could not pass between a thread and the mill must fail in the test too. */
  #across<Value>(value: Value, root: string, what: string): Value {
    if (this.definition.runIn === 'main') return value;
    const { types } = this.plugins;
    try {
      return decode(encode(value, types), true, types) as Value;
    } catch (error) {
      throw explain(error, root, `Job "${this.name}" ${what}`);
    }
  }
}
