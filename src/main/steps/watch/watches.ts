import { Alarm, now, sleep } from '../../../shared/clock.js';
import { MillClosedError } from '../../../shared/errors.js';
import type { StoredJob } from '../../drivers/stored-job.js';
import { Serial } from '../../runtime/serial.js';
import { Batch } from '../../scheduler/batches/batch.js';
import { runningStanding } from '../../scheduler/progress.js';
import type { Scheduler } from '../../scheduler/scheduler.js';
import { isLeased } from '../../scheduler/states.js';
import type { ClaimHolder } from '../../store/claim-holder.js';
import type { Hint } from '../../store/hints.js';
import type { Intake } from '../../store/intake.js';
import type { JobStore } from '../../store/job-store.js';
import type { Onlooker, Reporter } from '../../store/onlooker.js';
import type { Standing } from '../../store/record.js';
import { readJournals, readRecords } from './reads.js';
import { WatchedJob } from './watched-job.js';
import type { Watcher } from './watcher.js';

/** The time between polls, in milliseconds. It grows from the first to the second after a watcher has come. */
const [SOONEST, LATEST] = [25, 250];

/** How long `close` waits for a last look. */
const LAST_LOOK = 5000;

export interface WatchedStore extends JobStore {
  readonly holder: Pick<ClaimHolder, 'unsettledIds'>;
  readonly intake: Pick<Intake, 'flushed'>;
  readonly cutoff: { readonly passed: Promise<unknown> };
  onlooker: Onlooker | undefined;
}

export type WatchedScheduler = Pick<Scheduler, 'consumerOf' | 'executors'>;

/** Brings news to the watchers of one store: directly from this process, by one shared poll from others. */
export class Watches implements Onlooker {
  readonly #jobs = new Map<string, WatchedJob>();
  /** What the next look is for. */
  readonly #due = new Set<WatchedJob>();
  readonly #dueBatches = new Set<Reporter>();
  #isPollDue = false;
  readonly #looks = new Serial(() => this.#look());
  readonly #alarm = new Alarm(() => void this.#poll());
  #interval = SOONEST;
  #stopListening: (() => void) | undefined;
  #isClosed = false;

  constructor(
    private readonly connection: WatchedStore,
    private readonly scheduler: WatchedScheduler,
  ) {}

  add(watcher: Watcher): void {
    const { connection } = this;
    const { id } = watcher;
    if (this.#isClosed && connection.durable) throw new MillClosedError('The mill is closed.');
    if (this.#jobs.size === 0) {
      connection.onlooker = this;
      this.#stopListening = connection.hints.listen((hint) => this.#follow(hint));
      this.#alarm.ringBy(now() + SOONEST);
    }
    const job = this.#jobs.get(id) ?? new WatchedJob(id, connection.types);
    this.#jobs.set(id, job);
    job.watchers.add(watcher);
    this.#interval = SOONEST;
    this.#lookAt(job);
  }

  remove(watcher: Watcher): void {
    const job = this.#jobs.get(watcher.id);
    if (!job?.watchers.delete(watcher) || job.watchers.size > 0) return;
    this.#jobs.delete(job.id);
    this.#due.delete(job);
    if (this.#jobs.size > 0) return;
    this.connection.onlooker = undefined;
    this.#stopListening?.();
    this.#alarm.clear();
  }

  follows(id: string): boolean {
    return this.#jobs.has(id);
  }

  moved(stored: StoredJob, standing: Standing): void {
    const job = this.#jobs.get(stored.id);
    if (!job) return;
    job.moves++;
    job.see(stored, standing);
    this.#lookAt(job);
  }

  reported(call: Reporter): void {
    if (call instanceof Batch) {
      this.#dueBatches.add(call);
      void this.#looks.request();
    } else this.#lookAt(this.#jobs.get(call.job.id));
  }

  storedSteps(id: string): void {
    const job = this.#jobs.get(id);
    if (job) job.mayHaveNewSteps = true;
    this.#lookAt(job);
  }

  /** Looks once more, and ends those that still watch. */
  async close(): Promise<void> {
    const { connection } = this;
    if (this.#jobs.size > 0) {
      const lastLook = connection.synced().then(() => this.#poll());
      const deadlines = [connection.cutoff.passed, sleep(LAST_LOOK, undefined, { ref: false })];
      await Promise.race([lastLook.catch((error) => connection.failed(error)), ...deadlines]);
    }
    this.#isClosed = true;
    for (const watcher of [...this.#jobs.values()].flatMap(({ watchers }) => [...watchers])) {
      watcher.fail(new MillClosedError('The mill closed before the job finished.'));
      this.remove(watcher);
    }
  }

  #follow(hint: Hint): void {
    if (hint.kind !== 'finished' && hint.kind !== 'cancelled') return;
    for (const id of hint.ids ?? []) this.#lookAt(this.#jobs.get(id));
  }

  #lookAt(job: WatchedJob | undefined): void {
    if (!job) return;
    this.#due.add(job);
    void this.#looks.request();
  }

  #poll(): Promise<void> {
    this.#isPollDue = true;
    return this.#looks.request();
  }

  async #look(): Promise<void> {
    const [began, isPoll] = [now(), this.#isPollDue];
    const jobs = this.#takeDue();
    try {
      const hasNewcomer = jobs.some((job) => job.hasNewcomer);
      if (hasNewcomer) await this.connection.intake.flushed();
      // A job that began in a thread before it was watched has not said so.
      if (hasNewcomer || isPoll) this.scheduler.executors.collect();
      await this.#see(jobs);
      await this.#tell(jobs);
    } catch (error) {
      for (const job of jobs) job.mayHaveNewSteps = true;
      this.connection.failed(error);
    }
    if (!isPoll || this.#jobs.size === 0) return;
    this.#interval = Math.min(this.#interval * 1.5, LATEST);
    // However many watch, looking for them takes only a small share of the store's time.
    this.#alarm.ringBy(now() + Math.max(this.#interval, 4 * (now() - began)));
  }

  #takeDue(): WatchedJob[] {
    for (const { members = [] } of this.#dueBatches)
      for (const { job } of members) {
        const watched = this.#jobs.get(job.id);
        if (watched) this.#due.add(watched);
      }
    const jobs = [...(this.#isPollDue ? this.#jobs.values() : this.#due)];
    this.#isPollDue = false;
    this.#due.clear();
    this.#dueBatches.clear();
    return jobs;
  }

  async #see(jobs: readonly WatchedJob[]): Promise<void> {
    const { driver, holder } = this.connection;
    const elsewhere = jobs.filter((job) => !this.#seeRunningHere(job) && job.sightings.length === 0);
    if (elsewhere.length === 0) return;
    // The store knows less of these than this process has told already.
    const unsettled = holder.unsettledIds();
    await readRecords(
      driver,
      elsewhere.filter(({ id }) => !unsettled.has(id)),
    );
  }

  #seeRunningHere(job: WatchedJob): boolean {
    const claimed = this.scheduler.consumerOf(this.connection).table.get(job.id);
    if (!claimed?.startedAt || !isLeased(claimed.state)) return false;
    if (claimed.batch instanceof Batch) claimed.batch.shareNews();
    job.see(claimed.job, runningStanding(claimed));
    return true;
  }

  async #tell(jobs: readonly WatchedJob[]): Promise<void> {
    const { journals } = this.connection.driver;
    const tellings = jobs.map((job) => job.prepareTelling());
    const behind = jobs.flatMap((job) => (job.mayHaveNewSteps ? [...job.watchers] : []));
    for (const job of jobs) job.mayHaveNewSteps = false;
    const grown = journals && (await readJournals(journals, behind));
    for (const job of jobs) if (grown?.has(job.id) && job.hasRunUnseen()) this.#lookAt(job);
    for (const tell of tellings) tell();
    for (const { watchers } of jobs) for (const watcher of watchers) if (watcher.end) this.remove(watcher);
  }
}
