import { isolated } from '../../shared/async-context.js';
import { followSpawn } from '../../shared/children/spawns.js';
import { Link } from '../../shared/job/link.js';
import { ProgressReports } from '../../shared/job/progress.js';
import { stopError } from '../../shared/lane/protocol.js';
import type { Captured, Plugins } from '../../shared/plugins/plugins.js';
import type { LogLevel } from '../../shared/record.js';
import { noteSpawn } from './children/children.js';
import { asHost, budgetOf, type Spawner } from './children/main-thread.js';
import type { ExecutorEvents, Lane, MillCalls, Task } from './executor.js';

/** A stopped job whose promise has been collected can never return, so its place is free after all. */
const NEVER_SETTLING = new FinalizationRegistry<() => void>((forget) => forget());

let marks = 0;

type Reporter<T extends Task> = Pick<ExecutorEvents<T>, 'progressed' | 'logged' | 'told'>;

/** Links a job on the main thread to its attempt. Each is a lane of one job. */
export class MainLink<T extends Task> extends Link implements Lane, Spawner {
  readonly attempt: number;
  /** What the job returned, while that is pending, and how to end the attempt without it. */
  pending: { result: Promise<unknown>; forget(): void } | undefined;
  /** Its code has returned, or never will. */
  ended = false;
  declare isRecalled: boolean | undefined;
  /** From when it first reports progress. */
  declare reports: ProgressReports | undefined;
  /** Frees its place among those that queues share, if it has one. */
  #freePlace: ((bytes: number) => void) | undefined;
  #bytes = 0;
  #mark: string | undefined;
  #stopReason: Error | undefined;

  constructor(
    private readonly of: T,
    private readonly calls: MillCalls<T>,
    private readonly reporter: Reporter<T>,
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

  get plugins(): Plugins {
    return this.calls.plugins;
  }

  get captured(): Captured | undefined {
    return this.of.policy.captured;
  }

  override get resumes(): boolean {
    return this.of.resumes;
  }

  override get limited(): boolean {
    return this.of.limited;
  }

  stopReason(): Error | undefined {
    return this.#stopReason;
  }

  progress(percent: number, detail: string): void {
    this.reports ??= new ProgressReports((...report) => this.reporter.progressed(this.of, ...report));
    this.reports.report(percent, detail);
  }

  log(level: LogLevel, values: string): void {
    this.reporter.logged(this.of, level, values);
  }

  tell(method: string, value: unknown): void {
    asHost(() => this.reporter.told(this.of, method, value));
  }

  call<Answer>(method: string, ...args: unknown[]): Promise<Answer> {
    return asHost(() => this.calls.call(this.of, method, args)) as Promise<Answer>;
  }

  spawning(message: unknown): void {
    if (this.ended && !this.#stopReason) return;
    const { of } = this;
    budgetOf(of.handler).lift();
    this.#mark ??= `${this.nodeId}/main/${marks++}`;
    followSpawn(message, this.#mark, {
      spawned: (child) => noteSpawn(of, child),
      exited: (pid) => of.children?.exited(pid),
    });
  }

  stop(_: Task, reason: number): void {
    this.#stopReason = stopError(reason, this.name);
    this.leavePlace();
    // This calls the listeners of the job's signal.
    isolated(() => this.isRunning());
    if (this.pending) NEVER_SETTLING.register(this.pending.result, this.pending.forget);
    this.pending = undefined;
    // It would keep that promise from being collected.
    if (!this.steps) this.leave = undefined;
  }

  recall(): void {
    this.isRecalled = true;
  }

  takePlace(bytes: number, free: (bytes: number) => void): void {
    this.#bytes = bytes;
    this.#freePlace = free;
  }

  leavePlace(): void {
    this.#freePlace?.(this.#bytes);
    this.#freePlace = undefined;
  }

  timeLost(): number {
    return 0;
  }

  async overdue(): Promise<string[]> {
    return [];
  }
}
