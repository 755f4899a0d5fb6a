import { clearTimeout, now, setTimeout } from '../../../shared/clock.js';
import { StoreError } from '../../../shared/errors.js';
import { isTransient } from '../../runtime/retry-transient.js';
import type { StoredJob } from '../stored-job.js';
import type { Database } from './database.js';
import { ignore } from './pools.js';

const BUSY_EVERY = 250;
const IDLE_EVERY = 30_000;
const VACUUM_TIMEOUT = 600_000;
/** The pause after a vacuum or a tidying, as a multiple of the time that it took. */
const REST = 10;
/** Counts that are not summed up slow every poll, so tidying never rests for longer. */
const LONGEST_REST = 2000;
/** A task that fails this many times in a row is reported, and then again at this interval. */
const PERSISTENT = 3;
const REPORT_EVERY = 600_000;
/** Transient failures, as during a restart or a failover, are not reported before they have lasted this long. */
const OUTAGE = 60_000;

/** A row of `leases`, and how many of its jobs still depend on it. */
interface Lease {
  readonly id: number;
  held: number;
}

/**
 * Clears away what the work leaves behind, in the background. Autovacuum comes once a minute at best, and by
 * then each claim would be stepping over millions of dead tickets. Nothing here is needed for correctness.
 */
export class Upkeep {
  report: ((error: Error) => void) | undefined;
  /** By task, its failures since it last succeeded. */
  readonly #failing = new Map<string, { times: number; since: number; reportedAt: number }>();
  /** Weak, since a job that is cancelled before it starts is never heard of again. Its row just runs out. */
  readonly #leases = new WeakMap<StoredJob, Lease>();
  /** The tables that are being vacuumed or resting, each with a way to stop waiting for its vacuum. */
  readonly #vacuuming = new Map<string, () => void>();
  readonly #spent: number[] = [];
  #timer: NodeJS.Timeout | undefined;
  #tidying: Promise<void> | undefined;
  #tidiedAt = 0;
  #tidyAfter = BUSY_EVERY;
  #closed = false;

  constructor(private readonly database: Database) {}

  claimed(id: number, jobs: readonly StoredJob[]): void {
    const lease = { id, held: jobs.length };
    for (const job of jobs) this.#leases.set(job, lease);
  }

  /** The server has confirmed that the job is settled, lost, or has a lease of its own. */
  released(job: StoredJob): void {
    const lease = this.#leases.get(job);
    if (!lease) return;
    this.#leases.delete(job);
    if (--lease.held === 0) this.#spent.push(lease.id);
  }

  /** Calls a function that writes, and has the tidying follow soon. */
  async write(name: string, ...values: unknown[]) {
    const rows = await this.database.call(name, ...values);
    this.soon();
    return rows;
  }

  soon(): void {
    if (this.#closed) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#tidying ??= this.#tidy();
    }, this.#tidyAfter).unref();
  }

  /** Cells expire, and other processes leave things behind, also while this one writes nothing. */
  idle(): void {
    if (now() - this.#tidiedAt > IDLE_EVERY) this.soon();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const abandon of this.#vacuuming.values()) abandon();
    await this.#tidying;
  }

  async #tidy(): Promise<void> {
    this.#tidiedAt = now();
    try {
      const tables = await this.database.call('tidy', this.#spent.splice(0));
      this.#tidyAfter = Math.min(Math.max(REST * (now() - this.#tidiedAt), BUSY_EVERY), LONGEST_REST);
      this.#failing.delete('tidy');
      for (const [table] of tables) void this.#vacuum(String(table));
    } catch (error) {
      if (this.#failed('tidy', error) < PERSISTENT) this.soon();
    } finally {
      this.#tidying = undefined;
    }
  }

  /** Returns how many times in a row the task has failed. */
  #failed(task: string, cause: unknown): number {
    const failing = this.#failing.get(task) ?? { times: 0, since: now(), reportedAt: -Infinity };
    this.#failing.set(task, failing);
    const transient = isTransient(cause);
    const persists = ++failing.times >= PERSISTENT && (!transient || now() - failing.since > OUTAGE);
    if (persists && !this.#closed && now() - failing.reportedAt > REPORT_EVERY) {
      failing.reportedAt = now();
      const message = `Upkeep keeps failing to ${task}, so the store will grow and slow down. ${(cause as Error).message}`;
      this.report?.(new StoreError(message, { cause, transient }));
    }
    return failing.times;
  }

  async #vacuum(table: string): Promise<void> {
    if (this.#closed || this.#vacuuming.has(table)) return;
    const abandoned = new Promise<never>((_, reject) => this.#vacuuming.set(table, reject));
    abandoned.catch(ignore);
    // Truncating would wait for a lock that a busy table never gives.
    const vacuum = `VACUUM (SKIP_LOCKED, TRUNCATE false) ${this.database.quotedSchema}.${table}`;
    const start = now();
    await this.database
      .session((query) => Promise.race([query(vacuum), abandoned]), VACUUM_TIMEOUT)
      .then(
        () => this.#failing.delete(`vacuum ${table}`),
        (error) => this.#failed(`vacuum ${table}`, error),
      );
    // Dead rows that an old snapshot needs survive a vacuum. The pause keeps repeated vacuums from taking all the time.
    setTimeout(() => this.#vacuuming.delete(table), REST * (now() - start)).unref();
  }
}
