import { isolated } from '../../shared/async-context.js';
import { shape } from '../../shared/checks.js';
import { Alarm, now, sleep } from '../../shared/clock.js';
import { type Duration, toMilliseconds } from '../../shared/duration.js';
import { MillClosedError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import { Runner } from '../../shared/job/runner.js';
import type { Part } from '../part.js';
import type { LimitSettings } from '../permits/job-charges.js';
import { idle } from '../queues/idle.js';
import { scan } from '../records/scan.js';
import type { Registry } from '../registry/registry.js';
import { Latch } from '../runtime/latch.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Scheduler } from '../scheduler/scheduler.js';
import { State } from '../scheduler/states.js';
import type { Connection } from '../store/connection.js';
import { areAllPaused } from './paused-jobs.js';

export interface CloseOptions {
  /** How long jobs get to finish. Default: `'30s'` on a durable connection, and no bound in memory. */
  timeout?: Duration;
}

export interface Closed {
  /** In memory: the jobs that were dropped. On a durable connection: the running jobs that were handed back. */
  unfinished: number;
}

const closeOptions = shape({ timeout: toMilliseconds });

const DURABLE_TIMEOUT = 30_000;

/** How long each last step may take, such as a teardown. A silent store is given up sooner: see `Cutoff`. */
const LAST_STEP = 5000;

const lastStep = () => sleep(LAST_STEP, undefined, { ref: false });

const tooLate = () => new MillClosedError('The mill closed before the job finished.');

/** A time that can be brought forward, as a promise. */
class Deadline {
  readonly #latch = new Latch();
  readonly passed = this.#latch.next();
  readonly alarm = new Alarm(() => this.#latch.open());
}

interface ClosingHost {
  readonly runtime: Runtime;
  readonly registry: Registry;
  readonly scheduler: Scheduler;
  readonly connections: readonly Connection[];
  readonly settings: LimitSettings & { readonly onClose?: () => unknown };
}

/** Closes a mill, once. A later call can only shorten the wait. */
export class Closing {
  readonly #inMemory = new Deadline();
  readonly #durable = new Deadline();
  #closed: Promise<Closed> | undefined;

  constructor(
    private readonly host: ClosingHost,
    private readonly parts: readonly Part<unknown>[],
  ) {}

  async close(options: unknown = {}): Promise<Closed> {
    const { timeout } = closeOptions(options, 'The options of close');
    this.#inMemory.alarm.ringBy(now() + (timeout ?? Infinity));
    if (timeout !== undefined || !this.#closed)
      this.#durable.alarm.ringBy(now() + (timeout ?? DURABLE_TIMEOUT));
    this.#closed ??= isolated(() => this.#close());
    return this.#closed;
  }

  async #close(): Promise<Closed> {
    const { runtime, connections, scheduler, settings } = this.host;
    const durable = connections.filter((connection) => connection.durable);
    const inMemory = connections.filter((connection) => !connection.durable);
    runtime.state = 'closing';
    runtime.keepAlive.hold();
    scheduler.flushBatches();
    for (const connection of durable) connection.stopClaiming();
    for (const { cutoff } of durable) void this.#durable.passed.then(() => cutoff.hurry());
    const stopping = this.#each(this.parts, (part) => part.stop?.());
    await (durable.length > 0 ? Promise.race([stopping, this.#durable.passed]) : stopping);

    const interrupted = await Promise.all(durable.map((connection) => this.#finishRunning(connection)));
    const workedOff = idle(
      { runtime, scheduler, connections: inMemory },
      { workedOnly: true, leavesOut: (connection, queue) => areAllPaused(this.host, connection, queue) },
    );
    await Promise.race([
      workedOff,
      this.#stalled(),
      (inMemory.length > 0 ? this.#inMemory : this.#durable).passed,
    ]);
    runtime.state = 'closed';
    // This comes first, since dropping jobs makes room, and the adds that wait for room would then succeed.
    for (const { intake } of connections) intake.close(tooLate());
    const dropped = await Promise.all(inMemory.map((connection) => this.#dropTheRest(connection)));

    for (const { cutoff } of durable) cutoff.arm();
    await Promise.all([stopping, scheduler.pools.close(lastStep()), this.#tearDownMain()]);
    scheduler.close();
    const refusal = new MillClosedError('The mill closed while the call waited for its limit.');
    await Promise.all([
      this.#each(connections, (connection) => scheduler.permitsOf(connection).close(refusal)),
      this.#each(this.parts, (part) => part.close?.()),
    ]);
    await this.#each(connections, (connection) => this.#disconnect(connection));
    for (const { alarm } of [this.#inMemory, this.#durable]) alarm.clear();
    await this.#each([settings.onClose], (onClose) => onClose?.(), false);
    runtime.keepAlive.close();
    return { unfinished: [...interrupted, ...dropped].reduce((sum, count) => sum + count, 0) };
  }

  /** Waits for the running jobs, then hands back those that ran out of time. Resolves to their number. */
  async #finishRunning(connection: Connection): Promise<number> {
    const consumer = this.host.scheduler.consumerOf(connection);
    let late = false;
    const passed = this.#durable.passed.then(() => {
      late = true;
    });
    await Promise.race([consumer.claimsAnswered(), passed]);
    while (!late && consumer.isBusy()) await Promise.race([connection.nextProgress(), passed]);
    // A `failed` hook begins once its outcome is stored, and is to be waited for too.
    const { settler } = consumer;
    // Large outcomes take many calls, so the wait goes on while the store takes them.
    for (let left = Infinity; !late && settler.unsent.length < left; ) {
      left = settler.unsent.length;
      await Promise.race([settler.flushed(), passed, lastStep()]);
      if (!settler.busy) break;
    }
    return (await consumer.interrupt()) + consumer.handedBackAtStep;
  }

  /** Resolves when jobs that ignore their signals have kept all others from starting for a long time. */
  async #stalled(): Promise<void> {
    const { runtime, scheduler } = this.host;
    for (let starts = -1; runtime.state === 'closing'; ) {
      const isStuck = scheduler.count(State.Stopping) > 0 && scheduler.count(State.Running) === 0;
      if (isStuck && starts === scheduler.starts) return;
      starts = isStuck ? scheduler.starts : -1;
      await sleep(isStuck ? DURABLE_TIMEOUT : 1000, undefined, { ref: false });
    }
  }

  /** Cancels the unfinished jobs in memory, so that their callers get an error. Resolves to how many jobs that was. */
  async #dropTheRest(connection: Connection): Promise<number> {
    connection.stopClaiming();
    await this.host.scheduler.consumerOf(connection).interrupt();
    const ids: string[] = [];
    const states = ['blocked', 'delayed', 'retrying', 'waiting', 'claimed', 'running'] as const;
    for await (const { jobs } of scan(connection, { states })) ids.push(...jobs.map(({ id }) => id));
    const errorFor = ({ name }: { name: string }) =>
      new MillClosedError(`The mill closed before job "${name}" finished.`);
    const { length } = await connection.cancellations.cancel(ids, errorFor);
    if (length > 0)
      this.host.runtime.events.log.warn(`The mill closed with ${length} unfinished in memory, now dropped.`);
    return length;
  }

  async #tearDownMain(): Promise<void> {
    const runners = this.host.registry.all.map(({ runner }) => runner);
    const { events, plugins } = this.host.runtime;
    for (const tearDown of [() => Runner.teardown(runners), () => plugins.teardown()])
      for (const error of (await Promise.race([tearDown(), lastStep()])) ?? []) events.report(error);
  }

  async #disconnect(connection: Connection): Promise<void> {
    const deadline = Promise.race([lastStep(), connection.cutoff.passed]);
    const { intake, cancellations, holder } = connection;
    // A claim that is still under way brings jobs to hand back, and an add whose signal has aborted a cancellation.
    const answered = Promise.all([intake.flushed(), holder.claimsAnswered()]);
    await Promise.race([answered.then(() => cancellations.caughtUp()), deadline]);
    const { settler, permits } = this.host.scheduler.consumerOf(connection);
    while (settler.busy && (await Promise.race([settler.flushed().then(() => true), deadline])));
    await Promise.race([connection.lateStarts.flushed(), deadline]);
    await connection.results.close(tooLate(), deadline);
    await connection.close(permits.limits.draining);
  }

  /** A step that fails is reported, and closing goes on. */
  async #each<T>(items: readonly T[], step: (item: T) => unknown, bounded = true): Promise<void> {
    const steps = items.map(async (item) => isolated(() => step(item)));
    const all = Promise.all(
      steps.map((each) => each.catch((error) => this.host.runtime.events.report(toError(error)))),
    );
    await (bounded ? Promise.race([all, lastStep().then(lastStep)]) : all);
  }
}
