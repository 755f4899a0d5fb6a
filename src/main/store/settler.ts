import { now } from '../../shared/clock.js';
import { sizeOf } from '../../shared/codec/payload.js';
import { toError } from '../../shared/failure.js';
import type { Park, Refusal, Settlement } from '../drivers/driver.js';
import { has } from '../drivers/features.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Log } from '../runtime/log.js';
import { persist } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import { BATCH_BYTES, oncePerJob, takeBatch } from './batches.js';
import type { JobStore } from './job-store.js';

/** The most settlements in one call. */
const MAX_BATCH = 4096;

interface Unsettled extends Settlement {
  /** A reading of `now`. The job's lease lasts from no earlier than this. */
  readonly leasedAt: number;
}

/** Tells a group apart from those of other queues. A queue's name holds no NUL. */
export const groupKey = (queue: string, group: string): string => `${queue}\0${group}`;

/** Hears of each batch once the store has answered. */
type Settled<Outcome> = (outcomes: Outcome[], refusals: Refusal[], parks: Park[]) => void;

const bytesOf = ({ job, result, error, trail }: Settlement): number =>
  sizeOf(job.data) + sizeOf(result) + error.length + trail.length;

/** Whether a job's record is the work of this settlement. A lease that ran out in between has raised `lost`. */
function shows(record: StoredJob | undefined, settlement: Unsettled, lease: number): boolean {
  // Once the lease is over, another process may be the one that has completed the job.
  if (!record) return settlement.discard && now() - settlement.leasedAt < lease;
  if (record.lost !== settlement.job.lost) return false;
  if (!settlement.finishedAt) return record.state !== 'cancelled';
  // A dead job that was retried counts its lost leases from 0 again, and may have ended in the same way elsewhere.
  return record.state === settlement.state && record.finishedAt === settlement.finishedAt;
}

/** Stores outcomes and parks, in order and in batches. */
export class Settler<Outcome extends Unsettled> {
  #waiting: Outcome[] = [];
  #underWay: readonly Outcome[] = [];
  /** Of those that wait and those under way, on a durable store. */
  #bytes = 0;
  readonly #parks = new Map<string, Park>();
  readonly #serial = new Serial(() => this.#flush());

  constructor(
    private readonly connection: JobStore,
    private readonly log: Log,
    private readonly settled: Settled<Outcome>,
  ) {}

  get busy(): boolean {
    return this.#serial.busy;
  }

  /** More work would only add to outcomes that fill memory, or that may reach the store too late. */
  get isBehind(): boolean {
    if (this.#waiting.length > 2 * MAX_BATCH || this.#bytes > 4 * BATCH_BYTES) return true;
    const [first] = this.#underWay;
    return (
      first !== undefined && this.connection.durable && now() - first.leasedAt > this.connection.lease / 2
    );
  }

  /** Those that wait behind the call that is under way. */
  get unsent(): readonly Outcome[] {
    return this.#waiting;
  }

  /** Those that the store has not answered for. */
  get unsettled(): Outcome[] {
    return [...this.#underWay, ...this.#waiting];
  }

  add(outcome: Outcome): void {
    if (this.connection.durable) this.#bytes += bytesOf(outcome);
    this.#waiting.push(outcome);
    void this.#serial.request();
  }

  /** Parks travel in order with outcomes, so lifting one cannot overtake making it. */
  park(park: Park): void {
    this.#parks.set(groupKey(park.queue, park.group), park);
    void this.#serial.request();
  }

  flushed(): Promise<void> {
    return this.#serial.caughtUp();
  }

  async #flush(): Promise<void> {
    const { durable, driver } = this.connection;
    let parks = this.#parks.size > 0 ? [...this.#parks.values()] : [];
    if (parks.length > 0) this.#parks.clear();
    for (let left = this.#waiting.length; left > 0 || parks.length > 0; parks = []) {
      const outcomes = durable ? this.#nextBatch(left) : this.#waiting.splice(0, Math.min(left, MAX_BATCH));
      left -= outcomes.length;
      this.#underWay = outcomes;
      const refusals = await (durable ? this.#store(outcomes, parks) : driver.settle(outcomes, parks));
      this.#underWay = [];
      if (durable) for (const outcome of outcomes) this.#bytes -= bytesOf(outcome);
      this.settled(outcomes, refusals, parks);
    }
  }

  #nextBatch(most: number): Outcome[] {
    return takeBatch(this.#waiting, Math.min(most, MAX_BATCH), oncePerJob<Outcome>(bytesOf));
  }

  #store(outcomes: Outcome[], parks: Park[]): Promise<Refusal[]> {
    const { connection } = this;
    const goOn = (error: unknown, failingFor: number) => {
      connection.failed(error);
      return connection.state !== 'closed' && failingFor < 2 * connection.lease;
    };
    const settle = async (isRepeat: boolean) => {
      const refusals = await connection.driver.settle(outcomes, parks);
      const mayBeStored = isRepeat && refusals.length > 0 && has(connection.driver.traits, 'records');
      return mayBeStored ? this.#notStored(outcomes, refusals) : refusals;
    };
    // The leases of these jobs are no longer renewed, so there must be many tries within one.
    return persist(settle, goOn, connection.lease / 16).catch((error) => {
      const message = `Outcomes could not be stored, so their jobs will run again (${outcomes.length} in all).`;
      if (outcomes.length > 0) this.log.error(message, toError(error));
      return outcomes.map(({ job }) => ({ id: job.id, reason: 'lost' }));
    });
  }

  /** Drops the refusals of outcomes that an earlier, failed try did store. Those must still be announced. */
  async #notStored(outcomes: Outcome[], refusals: Refusal[]): Promise<Refusal[]> {
    const ids = refusals.map(({ id }) => id);
    const jobs = await this.connection.driver.records.get(ids, { brief: true });
    const records = new Map(jobs.map((job) => [job.id, job]));
    const stored = new Set(
      outcomes
        .filter((each) => shows(records.get(each.job.id), each, this.connection.lease))
        .map(({ job }) => job.id),
    );
    return refusals.filter(({ id, reason }) => reason !== 'lost' || !stored.has(id));
  }
}
