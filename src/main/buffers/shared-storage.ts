import { clearTimeout, now, setTimeout } from '../../shared/clock.js';
import { asText } from '../../shared/codec/decode.js';
import { InvalidDataError, StoreError } from '../../shared/errors.js';
import { RESERVED_QUEUES } from '../../shared/job-options.js';
import type { Settlement } from '../drivers/driver.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Events } from '../runtime/events.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { encodeHints } from '../store/hints.js';
import type { Intake } from '../store/intake.js';
import { JobRow } from '../store/job-row.js';
import type { JobStore } from '../store/job-store.js';
import type { Poller } from '../store/poller.js';
import type { Backlog, Held, Storage } from './backlog.js';

/** The name of the jobs that are a buffer's items. */
const ITEM = `${RESERVED_QUEUES}item`;
const NO_CAPS = new Map<string, number>();
const LARGEST_CLAIM = 2 ** 31 - 1;

/** A shared buffer's queue, which is also the topic of its hints. */
export const queueOf = (name: string): string => `${RESERVED_QUEUES}buffer:${name}`;

export interface BufferStore extends JobStore {
  readonly intake: Pick<Intake, 'commit'>;
  readonly poller: Pick<Poller, 'poll'>;
}

/** A buffer as a reserved queue: an item is a job, and a hold is a lease. */
export class SharedStorage implements Storage, Backlog {
  readonly commitBytes = 2 ** 20;
  readonly pollEvery: number;
  readonly #queue: string;

  /** `leases` is shared by the mill's buffers, and says when the store last took back those that ran out. */
  constructor(
    private readonly name: string,
    private readonly connection: BufferStore,
    private readonly events: Events,
    private readonly leases: { sweptAt: number },
  ) {
    this.#queue = queueOf(name);
    this.pollEvery = this.connection.driver.traits.pollEvery;
  }

  async open(): Promise<Backlog> {
    return this;
  }

  admit(items: readonly string[]): void {
    const { maxBytes, label } = this.connection.driver.traits;
    if (items.some((item) => item.length * 3 > maxBytes && Buffer.byteLength(item) > maxBytes)) {
      throw new InvalidDataError(
        `Buffer "${this.name}" got an item over the ${maxBytes} bytes that ${label} takes.`,
      );
    }
  }

  async push(items: string[]): Promise<void> {
    const { intake, hints } = this.connection;
    const kind = { name: ITEM, queue: this.#queue, priority: 0, options: '' };
    const jobs = items.map((item) => new JobRow(kind, item));
    const hint = encodeHints([{ kind: 'changed', topic: this.#queue }], hints.nodeId);
    await intake.commit(jobs, hint);
  }

  async hold(wanted: number): Promise<Held | undefined> {
    const { driver, lease, durable } = this.connection;
    // A mill that works no jobs does not poll, and then nothing else would free a dead consumer's items.
    if (durable && now() - this.leases.sweptAt > Math.min(1000, lease / 4)) {
      this.leases.sweptAt = now();
      await retryTransient(() => this.connection.poller.poll());
    }
    const count = Math.min(wanted, LARGEST_CLAIM);
    const jobs = await retryTransient(() =>
      driver.claim({ queue: this.#queue, names: [ITEM], count, caps: NO_CAPS, lease }),
    );
    if (jobs.length === 0) return undefined;
    const stopRenewing = durable ? this.#keepRenewing(jobs) : undefined;
    return {
      items: jobs.map(({ data }) => asText(data)),
      release: (consumed) => this.#release(jobs, consumed).finally(stopRenewing),
      remove: () => this.#settle(jobs, true).finally(stopRenewing),
    };
  }

  async size(): Promise<number> {
    const counts = (await retryTransient(() => this.connection.driver.records.count({ brief: true }))).get(
      this.#queue,
    );
    return counts ? counts.waiting + counts.claimed : 0;
  }

  async close(): Promise<void> {}

  #keepRenewing(jobs: StoredJob[]): () => void {
    const { connection } = this;
    let held = true;
    const timer = setTimeout(async () => {
      const reports = jobs.map((job) => ({ job, startedAt: 0, trail: undefined }));
      await connection.driver.extend(reports, connection.lease).catch((error) => connection.failed(error));
      if (held) timer.refresh();
    }, connection.lease / 4).unref();
    return () => {
      held = false;
      clearTimeout(timer);
    };
  }

  async #release(jobs: StoredJob[], consumed: boolean): Promise<void> {
    const { size: lost } = await this.#settle(jobs, consumed);
    if (!consumed) this.connection.hints.send([{ kind: 'changed', topic: this.#queue }]);
    else if (lost > 0) {
      const message = `Buffer "${this.name}" lost its lease on ${lost} of its items, so they may be delivered twice.`;
      this.events.report(new StoreError(message, { transient: false }));
    }
  }

  /** Resolves to the indexes of the items whose leases were lost. */
  async #settle(jobs: StoredJob[], consumed: boolean): Promise<Set<number>> {
    const { driver } = this.connection;
    const finishedAt = consumed ? Date.now() : 0;
    const settlements = jobs.map(
      (job): Settlement => ({
        job,
        state: consumed ? 'completed' : 'waiting',
        started: false,
        discard: consumed,
        finishedAt,
        startedAt: 0,
        delay: 0,
        attempts: 0,
        group: '',
        result: '',
        error: '',
        trail: '',
      }),
    );
    const lost = await retryTransient<{ id: string }[]>(async (isRepeat) => {
      const refusals = await driver.settle(settlements, []);
      // A repeat is also refused for items that the failed try deleted, so only those that still exist count as lost.
      return isRepeat
        ? driver.records.get(
            refusals.map(({ id }) => id),
            { brief: true },
          )
        : refusals;
    });
    const ids = new Set(lost.map(({ id }) => id));
    return new Set(ids.size > 0 ? jobs.flatMap(({ id }, index) => (ids.has(id) ? index : [])) : []);
  }
}
