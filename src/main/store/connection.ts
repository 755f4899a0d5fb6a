import { now } from '../../shared/clock.js';
import { releaseBlocks } from '../../shared/codec/blocks.js';
import { DROPPED, LARGE_BYTES, type Payload, sizeOf } from '../../shared/codec/payload.js';
import { closePorts } from '../../shared/codec/ports.js';
import { stow } from '../../shared/codec/stow.js';
import type { Types } from '../../shared/codec/types.js';
import { InvalidDataError, MillClosedError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { Cells, Driver } from '../drivers/driver.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { Latch } from '../runtime/latch.js';
import type { Runtime } from '../runtime/runtime.js';
import type { QueueSizes } from './backpressure.js';
import { Cancellations } from './cancellations.js';
import type { ClaimHolder } from './claim-holder.js';
import { Cutoff } from './cutoff.js';
import { Families } from './families.js';
import { type Hint, Hints } from './hints.js';
import { Intake } from './intake.js';
import type { JobStore } from './job-store.js';
import { JournalStore } from './journal-store.js';
import { LateStarts, withLateStarts } from './late-starts.js';
import type { Onlooker } from './onlooker.js';
import { Pauses } from './pauses.js';
import { Poller } from './poller.js';
import { Results } from './results.js';
import { type Keep, MIN_AGE, Retention, USUAL_AGE } from './retention.js';
import { StoreTime } from './store-time.js';

/** A store that is down fails every call, so failures are reported at most once in this many milliseconds. */
const REPORT_EVERY = 10_000;

/** What a connection reads of a mill's options. */
export interface ConnectionSettings {
  readonly work: boolean | ReadonlySet<string>;
  readonly workOn?: readonly string[];
  readonly lease: number;
  readonly keep: Keep;
  readonly queues: QueueSizes;
}

/** Wires one store to the parts that stand between it and the scheduler. Only the mill and the scheduler get all of it. */
export class Connection implements JobStore {
  state: JobStore['state'] = 'opening';
  readonly driver: Driver;
  readonly cutoff: Cutoff;
  readonly durable: boolean;
  readonly worked: boolean;
  readonly lease: number;
  /** Completed jobs that nobody can ask about are deleted as they are settled. */
  readonly discards: boolean;
  /** Set by the scheduler, before the connection opens. */
  holder!: ClaimHolder;
  onlooker: Onlooker | undefined;
  readonly types: Types;
  readonly time: StoreTime;
  readonly hints: Hints;
  readonly pauses: Pauses;
  readonly intake: Intake;
  readonly results: Results;
  readonly cancellations: Cancellations;
  readonly journals: JournalStore;
  readonly families: Families;
  readonly lateStarts: LateStarts;
  readonly poller: Poller;
  readonly #retention: Retention;
  readonly #progress = new Latch();
  #reportedAt = -Infinity;

  constructor(
    readonly name: string,
    driver: Driver,
    readonly inline: boolean,
    private readonly settings: ConnectionSettings,
    private readonly runtime: Runtime,
  ) {
    this.cutoff = new Cutoff(driver);
    this.driver = driver.traits.durable ? withLateStarts(this.cutoff.driver) : driver;
    this.durable = driver.traits.durable;
    this.worked = !this.durable || (settings.work !== false && (settings.workOn?.includes(name) ?? true));
    this.lease = settings.lease;
    this.types = runtime.plugins.types;
    this.discards = settings.keep.count === 0;
    this.hints = new Hints(driver.channel, runtime.nodeId);
    this.time = new StoreTime(this.driver.cells, this.durable);
    // Pauses are read on opening and with each poll, so the time costs no call of its own.
    const cells: Cells = { read: this.time.read, swap: (changes) => this.driver.cells.swap(changes) };
    this.pauses = new Pauses(cells, () => this.#pausesChanged());
    this.intake = new Intake(this, settings.queues, runtime.keepAlive);
    this.results = new Results(this, runtime.keepAlive);
    this.cancellations = new Cancellations(this, runtime.events);
    this.journals = new JournalStore(this.driver);
    this.families = new Families(this);
    this.lateStarts = new LateStarts(this, Math.max(settings.keep.age ?? USUAL_AGE, MIN_AGE));
    this.poller = new Poller(this);
    this.#retention = new Retention(this, settings.keep, runtime.events.log);
    this.hints.listen((hint) => this.#follow(hint));
  }

  /** `alongside` makes further first calls, which then share a round trip with the connection's own. */
  async open(alongside: () => Promise<void>): Promise<void> {
    await this.driver.open((error) => {
      if (this.state !== 'closed') this.runtime.events.report(error);
    });
    await Promise.all([this.hints.open(), this.pauses.refresh(), alongside()]);
  }

  /** Looks for work, if this mill does any. It resolves to a function that begins that work. */
  async start(): Promise<() => void> {
    const found: Hint[] = [];
    const stopFinding = this.hints.listen((hint) => hint.kind === 'ready' && found.push(hint));
    if (this.worked) {
      if (this.durable) this.runtime.keepAlive.hold();
      this.#retention.start();
      this.families.start();
      await this.poller.start();
    }
    return () => {
      stopFinding();
      if (this.state === 'opening') this.state = 'open';
      this.hints.tell(found);
    };
  }

  stopClaiming(): void {
    this.state = 'closing';
    this.poller.stop();
    this.#retention.stop();
    this.holder.handBackUnworked();
  }

  /** With `lastUse`, the driver stays open until then, and that is not waited for. */
  async close(lastUse?: Promise<void>): Promise<void> {
    this.state = 'closed';
    this.families.stop();
    this.#progress.open();
    const close = () => this.driver.close(this.cutoff.signal);
    if (lastUse) lastUse.then(close).catch(() => {});
    else await close();
  }

  /** Whether this process is one that works the queue. */
  serves(queue: string): boolean {
    const { work } = this.settings;
    return this.worked && (work === true || (work !== false && work.has(queue)));
  }

  works(queue: string): boolean {
    return this.state === 'open' && this.serves(queue) && !this.pauses.has(queue);
  }

  async synced(): Promise<void> {
    if (this.state === 'closed' && this.durable) throw new MillClosedError('The mill is closed.');
    await this.intake.flushed();
    await this.holder.reported();
    if (!this.durable) await this.#retention.caughtUp();
  }

  /**
   * A job has become final. Returns whether a caller was waiting for it. In memory, the record of one that is
   * `forCallerAlone` lets go of what is large. Where the record has no need of the result's buffers, the caller gets them.
   */
  finished(job: StoredJob, error: Error | undefined, result: Payload, forCallerAlone = false): boolean {
    if (this.durable) return this.results.deliver(job, error, result);
    this.runtime.keepAlive.release();
    if (error) closePorts(job.data);
    else {
      job.data = this.#toKeep(job.data, 'data', forCallerAlone);
      job.result = this.#toKeep(result, 'result', forCallerAlone);
    }
    return this.results.deliver(job, error, result, !error && job.result !== result);
  }

  #toKeep(payload: Payload, role: 'data' | 'result', forCallerAlone: boolean): Payload {
    if (forCallerAlone && sizeOf(payload) >= LARGE_BYTES) {
      releaseBlocks(payload);
      return DROPPED;
    }
    const kept = this.discards ? payload : stow(payload, role);
    if (kept !== payload) this.#retention.hurry();
    return kept;
  }

  revived(count: number): void {
    if (!this.durable) this.runtime.keepAlive.hold(count);
    this.hints.publish({ kind: 'poll' });
  }

  /** Jobs have moved on in this process. */
  progressed(): void {
    this.#retention.jobsFinished();
    this.intake.roomMade();
    this.#progress.open();
  }

  nextProgress(): Promise<void> {
    return this.#progress.next();
  }

  failed(error: unknown): void {
    if (this.state === 'closed' || now() - this.#reportedAt < REPORT_EVERY) return;
    this.#reportedAt = now();
    this.runtime.events.report(toError(error));
  }

  /** The error for data or a result that is more than the store takes. */
  oversize(name: string, role: 'data' | 'result', text: string): Error | undefined {
    const { maxBytes, label } = this.driver.traits;
    if (text.length * 3 <= maxBytes || Buffer.byteLength(text) <= maxBytes) return undefined;
    return new InvalidDataError(
      `The ${role} of job "${name}" is ${Buffer.byteLength(text)} bytes, and ${label} takes at most ${maxBytes}. ` +
        'Store it elsewhere, and pass its address.',
    );
  }

  #follow(hint: Hint): void {
    if (hint.kind === 'due') this.poller.pollIn(hint.in);
    else if (hint.kind === 'poll') this.poller.pollIn(0);
    else if (hint.kind === 'finished' || hint.kind === 'cancelled') {
      this.results.recheck(hint.ids);
      if (hint.kind === 'cancelled') this.holder.recheck(hint.ids);
    }
  }

  #pausesChanged(): void {
    this.holder.handBackUnworked();
    this.poller.pollIn(0);
    this.progressed();
  }
}
