import { isMainThread } from 'node:worker_threads';
import { decode } from '../shared/codec/decode.js';
import { encode } from '../shared/codec/encode.js';
import { decodeError } from '../shared/failure.js';
import { Link } from '../shared/job/link.js';
import { ProgressReports } from '../shared/job/progress.js';
import { idFromSerial } from '../shared/job-id.js';
import type { FromLane, JobCallEndpoint, Opening } from '../shared/lane/protocol.js';
import { capturedIn, fromLabel, stopError } from '../shared/lane/protocol.js';
import { Flag, type Slots, Stop } from '../shared/lane/slots.js';
import type { Captured, Plugins } from '../shared/plugins/plugins.js';
import type { LogLevel } from '../shared/record.js';
import { checkPortable, explain } from '../shared/snapshot.js';
import type { LanePlugins } from './lane-plugins.js';

/** What a link needs of its lane. */
export interface LinkedLane {
  readonly slots: Slots;
  readonly opening: Opening;
  readonly endpoint: JobCallEndpoint;
  readonly handlers: { readonly plugins: LanePlugins };
  /** The job that has the lane to itself. */
  readonly running: ThreadLink | undefined;
  post(message: FromLane): void;
  readPort(): void;
  retire(): void;
}

/** Links a job in a thread to its slot. The slot is reused, so it is read only while the job has it. */
export class ThreadLink extends Link {
  readonly attempt: number;
  readonly flags: number;
  /** A reading of `now`, or 0. */
  startedAt = 0;
  /** It shares the thread, and has left its slot. */
  isAway = false;
  isOver = false;
  isRecalled = false;
  /** From when it first reports progress. */
  declare reports: ProgressReports | undefined;
  readonly #serial: number;
  #stopReason: Error | undefined;

  constructor(
    private readonly lane: LinkedLane,
    readonly position: number,
    readonly handler: number,
    readonly name: string,
    private readonly label: string,
  ) {
    super();
    this.attempt = lane.slots.attempt(position);
    this.flags = lane.slots.flags(position);
    this.#serial = lane.slots.serial(position);
  }

  get id(): string {
    return this.#serial ? idFromSerial(this.lane.opening.idPrefix, this.#serial) : fromLabel(this.label).id;
  }

  get queue(): string {
    return fromLabel(this.label).queue;
  }

  get scheduledFor(): number | undefined {
    return fromLabel(this.label).scheduledFor;
  }

  get plugins(): Plugins {
    return this.lane.handlers.plugins.current;
  }

  get captured(): Captured | undefined {
    return capturedIn(this.label);
  }

  override get limited(): boolean {
    return (this.flags & Flag.Limited) !== 0;
  }

  override get resumes(): boolean {
    return (this.flags & Flag.Resumes) !== 0;
  }

  override get crosses(): 'threads' | 'processes' {
    return isMainThread ? 'processes' : 'threads';
  }

  get nodeId(): string {
    return this.lane.opening.nodeId;
  }

  stopReason(): Error | undefined {
    if (this.#stopReason || this.isOver) return this.#stopReason;
    if (this.isAway) this.lane.readPort();
    else this.stop(this.lane.slots.stop(this.position));
    return this.#stopReason;
  }

  /** `reason` is one of `Stop`. */
  stop(reason: number): void {
    if (reason === Stop.Recalled) this.isRecalled = true;
    else if (reason) this.#stopReason ??= stopError(reason, this.name);
  }

  override retireThread(): void {
    this.lane.retire();
  }

  progress(percent: number, detail: string): void {
    this.reports ??= new ProgressReports((percent, detail) =>
      this.lane.post({ type: 'progress', position: this.position, percent, detail }),
    );
    this.reports.report(percent, detail);
  }

  log(level: LogLevel, values: string): void {
    this.lane.post({ type: 'log', position: this.position, level, values });
  }

  tell(method: string, value: unknown): void {
    this.lane.post({ type: 'tell', position: this.position, method, value });
  }

  async call<Answer>(method: string, ...args: unknown[]): Promise<Answer> {
    const from = { isProcess: isMainThread, trace: this.lane.handlers.plugins.tracing?.activeTrace() };
    const reply = await this.lane.endpoint(this.id, method, this.#encode(method, args), from);
    if ('error' in reply) throw decodeError(reply.error);
    return decode(reply.answer, true, this.plugins.types) as Answer;
  }

  #encode(method: string, args: unknown[]) {
    const subject = `Job "${this.name}" called ${method} with a value`;
    try {
      const payload = encode(args, this.plugins.types);
      if (isMainThread) checkPortable(payload, subject, 'arguments');
      return payload;
    } catch (error) {
      throw explain(error, 'arguments', subject);
    }
  }
}
