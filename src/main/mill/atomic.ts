import { setTimeout as sleep } from 'node:timers/promises';
import { decode } from '../../shared/codec/decode.js';
import { type JobTarget, nameOf } from '../../shared/definition.js';
import { HEARTBEAT, RENEWAL } from '../connection/leases.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { JobHandle } from './callers.js';
import type { Core, Part } from './core.js';
import { readPage } from './listing.js';

/** Atomic jobs: of each, at most one run is under way across all processes. */
export interface AtomicApi {
  /** Makes sure that a run is under way. If one is running, it runs once more after it ends. */
  start<Input, Result>(job: JobTarget<Input, Result>, data?: NoInfer<Input>): Promise<JobHandle<Result>>;
  /** 1 while a run is waiting or under way, and otherwise 0. */
  count(job: JobTarget): Promise<number>;
  /** Cancels the run, which turns `job.isRunning()` false. Resolves to whether there was one. */
  stop(job: JobTarget): Promise<boolean>;
  /** Stops the run and starts another, with the same data unless you give new. */
  restart<Input, Result>(job: JobTarget<Input, Result>, data?: NoInfer<Input>): Promise<JobHandle<Result>>;
}

/** The `key` of the runs that `start` adds. */
export const ATOMIC_KEY = 'threadmill:atomic';

export function atomicPart(core: Core): Part<AtomicApi> {
  async function start(job: JobTarget, data: unknown): Promise<JobHandle> {
    const timeout = core.admission.definitionFor(job)?.timeout ?? Infinity;
    return core.admission.add(
      job,
      data,
      { key: ATOMIC_KEY, onDuplicate: 'rerun', timeout },
      { resident: true },
    );
  }

  async function runOf(job: JobTarget): Promise<StoredJob | undefined> {
    core.admission.definitionFor(job);
    return (await readPage(core.connection(), { name: nameOf(job), key: ATOMIC_KEY, limit: 1 })).jobs[0];
  }

  async function stop(run: StoredJob | undefined): Promise<boolean> {
    if (!run) return false;
    const { cancellations, supervisor } = core.connection();
    const elsewhere = (run.state === 'claimed' || run.state === 'running') && !supervisor.held.get(run);
    const stopped = (await cancellations.cancel([run.id])).length > 0;
    // The other process hears of it by its next renewal at the latest. A start before then would overlap.
    if (stopped && elsewhere) await sleep(RENEWAL + 2 * HEARTBEAT);
    return stopped;
  }

  // The core works with unknown results. A job's own type holds because it alone makes its result.
  const api = {
    start,
    count: async (job: JobTarget) => ((await runOf(job)) ? 1 : 0),
    stop: async (job: JobTarget) => stop(await runOf(job)),
    async restart(job: JobTarget, data: unknown) {
      const run = await runOf(job);
      await stop(run);
      return start(job, data === undefined && run ? decode(run.data) : data);
    },
  } as AtomicApi;
  return { api };
}
