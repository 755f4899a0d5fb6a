import { sleep } from '../../shared/clock.js';
import { digest } from '../../shared/digest.js';
import type { SingleCall } from '../admission/calls.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { groupFor } from '../permits/charge.js';
import { policyOf } from '../runtime/policy.js';
import { retryTransient } from '../runtime/retry-transient.js';
import type { Runtime } from '../runtime/runtime.js';
import { HEARTBEAT, RENEWAL } from '../scheduler/leases.js';
import type { JobStore } from '../store/job-store.js';

/** Another process hears of a cancellation by its next renewal at the latest. */
export const NOTICE = RENEWAL + 2 * HEARTBEAT;

/** A job on the main thread cannot be ended. `stop` waits this long beyond its grace for it to return. */
export const PATIENCE = 5000;

const ASK_EVERY = 25;

/**
 * Cancelling a run frees its key at once, though its code has yet to wind down. So the runs of an atomic job
 * have a group of their own, which is parked meanwhile, and a cell lets one process at a time do that. Both
 * expire if that process dies.
 */
export class Fence {
  /** Of the cell, and of the group of runs without a tenant. */
  readonly #name: string;

  constructor(
    private readonly runtime: Runtime,
    private readonly connection: JobStore,
    run: string,
  ) {
    this.#name = `atomic:${digest(run)}`;
  }

  /** Makes a call put its job in the group. */
  behind(call: SingleCall): SingleCall {
    const groupOf = (row: StoredJob) => this.#groupOf(row);
    return {
      get jobs() {
        return call.jobs;
      },
      set jobs(row) {
        call.jobs = row && Object.assign(row, { group: groupOf(row) });
      },
      accepted: (existing) => call.accepted(existing),
      refused: (error) => call.refused(error),
    };
  }

  async around<Answer>(
    find: () => Promise<StoredJob | undefined>,
    act: (run: StoredJob | undefined) => Promise<Answer>,
  ): Promise<Answer> {
    const mine = crypto.randomUUID();
    while (!(await this.#swap(null, mine, PATIENCE))) await sleep(ASK_EVERY);
    let parked: StoredJob | undefined;
    try {
      const run = await find();
      if (!run) return await act(undefined);
      const duration = NOTICE + policyOf(run.options, {}).grace + PATIENCE;
      parked = run;
      await Promise.all([this.#swap(mine, mine, duration), this.#park(run, duration)]);
      // The run is read again: it may have been claimed before the park took effect.
      return await act(await find());
    } finally {
      await this.#lift(parked, mine);
    }
  }

  /** A group belongs to one tenant. */
  #groupOf({ tenant }: StoredJob): string {
    return tenant ? groupFor(this.#name, [], tenant) : this.#name;
  }

  async #lift(parked: StoredJob | undefined, mine: string): Promise<void> {
    try {
      if (parked) await this.#park(parked, 0);
      await this.#swap(mine, null);
    } catch (error) {
      if (this.runtime.state !== 'closed') this.connection.failed(error);
    }
  }

  async #park(run: StoredJob, duration: number): Promise<void> {
    this.runtime.assertOpen(true);
    const { driver, hints } = this.connection;
    await retryTransient(() =>
      driver.settle([], [{ queue: run.queue, group: this.#groupOf(run), duration }]),
    );
    hints.publish({ kind: 'due', in: duration });
  }

  async #swap(expect: string | null, value: string | null, ttl?: number): Promise<boolean> {
    this.runtime.assertOpen(true);
    const { cells } = this.connection.driver;
    return retryTransient(() => cells.swap([{ key: this.#name, expect, value, ttl }]));
  }
}
