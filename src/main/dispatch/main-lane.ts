import { now } from '../../shared/clock.js';
import { detach } from '../../shared/codec/encode.js';
import type { Payload } from '../../shared/codec/payload.js';
import { toError } from '../../shared/failure.js';
import { Link } from '../../shared/job/link.js';
import { Runner } from '../../shared/job/runner.js';
import { stopError } from '../../shared/lane/protocol.js';
import type { LogLevel } from '../../shared/record.js';
import type { JobCalls } from '../mill/job-calls.js';
import type { Attempt } from './attempt.js';
import type { Lane, LaneListener } from './lane.js';

/** How many jobs run at once on the main thread, over all queues that set no `concurrency` of their own. */
const SHARED_PLACES = 100;

/** A stopped job whose promise has been collected can never return, so its place is free after all. */
const NEVER_SETTLING = new FinalizationRegistry<() => void>((forget) => forget());

type Reporter = Pick<LaneListener, 'progressed' | 'logged'>;

/** Links a job on the main thread to its attempt. Each is a lane of one job. */
export class MainLink extends Link implements Lane {
  readonly attempt: number;
  /** What the job returned, while that is pending, and how to end the attempt without it. */
  pending: { result: Promise<unknown>; forget(): void } | undefined;
  #stopReason: Error | undefined;

  constructor(
    private readonly of: Attempt,
    private readonly calls: JobCalls,
    private readonly reporter: Reporter,
    attempt = of.job.attempts + 1,
  ) {
    super();
    this.attempt = attempt;
  }

  get id(): string {
    return this.of.job.id;
  }

  get name(): string {
    return this.of.job.name;
  }

  get queue(): string {
    return this.of.job.queue;
  }

  get nodeId(): string {
    return this.calls.nodeId;
  }

  get scheduledFor(): number | undefined {
    return this.of.policy.scheduledFor;
  }

  stopReason(): Error | undefined {
    return this.#stopReason;
  }

  progress(percent: number): void {
    this.reporter.progressed(this.of, percent);
  }

  log(level: LogLevel, values: string): void {
    this.reporter.logged(this.of, level, values);
  }

  call<Answer>(method: string, ...args: unknown[]): Promise<Answer> {
    return this.calls.call(this.of, method, args) as Promise<Answer>;
  }

  revoke(): boolean {
    return false;
  }

  stop(_: Attempt, reason: number): void {
    this.#stopReason = stopError(reason, this.name);
    this.isRunning();
    if (this.pending) NEVER_SETTLING.register(this.pending.result, this.pending.forget);
    this.pending = undefined;
  }

  async stackOf(): Promise<string[]> {
    return [];
  }
}

/** Runs jobs on the main thread. It cannot end one, so a job keeps its place until it returns. */
export class MainLane {
  #shared = 0;

  constructor(
    private readonly listener: LaneListener,
    private readonly calls: JobCalls,
  ) {}

  /** Free places for the queues that set no `concurrency`. */
  get room(): number {
    return SHARED_PLACES - this.#shared;
  }

  /** Whether the attempt takes one of the shared places. */
  static shares({ feed }: Pick<Attempt, 'feed'>): boolean {
    return feed.settings.concurrency === undefined && !feed.connection.inline;
  }

  run(attempt: Attempt): void {
    const { runner } = attempt.handler;
    const link = new MainLink(attempt, this.calls, this.listener);
    attempt.lane = link;
    if (MainLane.shares(attempt)) this.#shared++;
    if (runner.ready) this.#start(attempt, link);
    else {
      runner.prepare().then(
        () =>
          link.isRunning() ? this.#start(attempt, link) : this.#end(attempt, toError(link.stopReason())),
        (error) => this.#end(attempt, toError(error)),
      );
    }
  }

  #start(attempt: Attempt, link: MainLink): void {
    try {
      const data = Runner.unpack(attempt.job.data, link, false);
      this.listener.started(attempt, now());
      const run = () => attempt.handler.runner.run(data, link, attempt.policy.validated === true);
      const result = this.calls.within(attempt, run);
      if (result instanceof Promise) {
        link.pending = { result, forget: () => attempt.lane === link && this.#end(attempt, '') };
        result.then(
          (late) => this.#succeed(attempt, link, late),
          (error) => this.#end(attempt, toError(error)),
        );
      } else this.#succeed(attempt, link, result);
    } catch (error) {
      this.#end(attempt, toError(error));
    }
  }

  #succeed(attempt: Attempt, link: MainLink, result: unknown): void {
    let outcome: Payload | Error;
    try {
      outcome = detach(Runner.pack(result, link, attempt.feed.connection.durable));
    } catch (error) {
      outcome = toError(error);
    }
    this.#end(attempt, outcome);
  }

  #end(attempt: Attempt, outcome: Payload | Error): void {
    if (MainLane.shares(attempt)) this.#shared--;
    const time = now();
    this.listener.ended(attempt, attempt.startedAt || time, time, outcome);
    this.listener.wake();
  }
}
