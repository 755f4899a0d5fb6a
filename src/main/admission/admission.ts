import { aName, refuse } from '../../shared/checks.js';
import { detachData } from '../../shared/codec/ports.js';
import { type Definition, definitionOf } from '../../shared/definition.js';
import { InvalidOptionError } from '../../shared/errors.js';
import { type JobTarget, nameOf } from '../../shared/job-target.js';
import type { Captured } from '../../shared/plugins/plugins.js';
import { LONGEST_VALIDATION } from '../../shared/schema.js';
import { needsStream } from '../../shared/stream/items.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Catalogs } from '../catalog/catalogs.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { Registry } from '../registry/registry.js';
import type { StoredOptions } from '../runtime/policy.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Call } from '../store/call.js';
import { stamped } from '../store/captured-in-data.js';
import type { JobRow } from '../store/job-row.js';
import { connectionIn, type JobStore } from '../store/job-store.js';
import { aBatchCall, aCall, type CheckedCall } from './call-checks.js';
import type { JobHandle } from './callers.js';
import { Add, handleFor, ImmediateAdd, Run, type SingleCall } from './calls.js';
import type { Destination } from './destination.js';
import { type Many, storeMany } from './many.js';
import { isRerun, type Plan, planFor, withOptions } from './plan.js';
import { rowFor } from './rows.js';
import { type Send, TracedCall, withTrace } from './send.js';
import { Sequence } from './sequence.js';
import type { AdmissionSettings } from './settings.js';

const NO_OPTIONS: CheckedCall = {};
const NOTHING_EXTRA: StoredOptions = {};
const CHILD: StoredOptions = { child: true };
export const AWAITED: StoredOptions = { awaited: true };

/** A queue's counts and timings are kept for good, so queues cannot be made without end. */
const MAX_QUEUES = 10_000;

/** A call that a job has made. The mill's plugins have captured already, in the job's own thread. */
export interface FromJob {
  readonly captured: Captured | undefined;
  /** For `addMany`: the job that is to wait for them as its children. */
  readonly parent?: StoredJob;
}

const OPTIONS = 'The options of the call';

/** Turns calls into stored jobs: it checks them, takes the snapshot of their data and applies defaults. */
export class Admission {
  /** Tracing sets this, to begin the span of a call that adds jobs. */
  beginSend: ((plan: Plan) => Send | undefined) | undefined;
  /** The plans of calls that gave no options, which most do. */
  readonly #plain = { add: new Map<string, Plan>(), run: new Map<string, Plan>() };
  readonly #queues = new Set<string>();
  readonly #sequence = new Sequence();

  constructor(
    private readonly settings: AdmissionSettings,
    private readonly runtime: Runtime,
    private readonly registry: Registry,
    private readonly connections: readonly Destination[],
    private readonly catalogs: Catalogs,
  ) {}

  /** For a call that is being made now. `extra` is stored with the job's options. */
  plan(job: JobTarget, call: CheckedCall, extra: StoredOptions): Plan {
    return this.planWith(this.runtime.plugins.capture(), job, call, extra);
  }

  /** For a call that was made earlier or elsewhere, or for a job that has no caller. */
  planWith(captured: Captured | undefined, job: JobTarget, call: CheckedCall, extra: StoredOptions): Plan {
    const plan = this.#commonPlan(job, call, extra);
    if (isRerun(call)) return { ...plan, captured: stamped(captured) };
    return captured ? withOptions(plan, { captured }) : plan;
  }

  #captureUnless(fromJob: FromJob | undefined): Captured | undefined {
    return fromJob ? fromJob.captured : this.runtime.plugins.capture();
  }

  #commonPlan(job: JobTarget, call: CheckedCall, extra: StoredOptions): Plan {
    const cacheable = call === NO_OPTIONS && (extra === AWAITED || extra === NOTHING_EXTRA);
    const cache = cacheable ? this.#plain[extra === AWAITED ? 'run' : 'add'] : undefined;
    const name = nameOf(job);
    const known = cache?.get(name);
    if (known && (!known.late || this.#stillHolds(known, job))) return known;
    const connection = connectionIn(this.connections, call.connection);
    const definition = this.definitionFor(job, connection, extra.streamed);
    const catalog = this.catalogFor(name, connection);
    const plan = planFor({ name, definition }, call, extra, connection, this.settings, catalog);
    this.#useQueue(plan.queue);
    if (extra.awaited && !connection.durable && !connection.serves(plan.queue)) {
      throw new InvalidOptionError(
        `Job "${name}" would never run: the option "work" leaves out queue "${plan.queue}", and no other process can reach memory.`,
      );
    }
    if (this.registry.find(name) || catalog?.contents.jobs.has(name)) cache?.set(name, plan);
    return plan;
  }

  /** Workers may have published something else since, and this process may have come by the definition. */
  #stillHolds({ name, definition, late }: Plan, job: JobTarget): boolean {
    const registered = this.registry.find(name)?.definition;
    return definition === (registered ?? definitionOf(job)) && !late?.revised();
  }

  #useQueue(queue: string): void {
    if (this.#queues.size >= MAX_QUEUES && !this.#queues.has(queue)) {
      throw new InvalidOptionError(
        `Queue "${queue}" would be one more than the ${MAX_QUEUES} that a mill can use. To keep tenants apart, give a limit a key.`,
      );
    }
    this.#queues.add(queue);
  }

  /**
   * Throws `UNKNOWN_JOB` for a job that is neither registered here nor published on the connection.
   * In a process that only adds, and was told of no jobs, any name will do. A generator must be `streamed`.
   */
  definitionFor(
    job: JobTarget,
    connection: JobStore = connectionIn(this.connections),
    streamed = false,
  ): Definition | undefined {
    const definition = this.knownDefinition(job, connection);
    if (definition?.isGenerator && !streamed) throw needsStream(definition.name);
    return definition;
  }

  /** As `definitionFor`, whatever the job is. */
  knownDefinition(job: JobTarget, connection: JobStore): Definition | undefined {
    const { settings, registry, catalogs } = this;
    const name = nameOf(job);
    const takesAnyName = settings.work === false && settings.jobs.length === 0;
    if (registry.find(name) || !(takesAnyName || catalogs.of(connection).offers(name)))
      return registry.get(name).definition;
    aName(name, "A job's name");
    return definitionOf(job);
  }

  /** The catalog that has a say in where a job goes. A worker needs none for its own jobs. */
  catalogFor(name: string, connection: JobStore): Catalog | undefined {
    if (connection.worked && this.registry.find(name)) return undefined;
    const catalog = this.catalogs.of(connection);
    return catalog.isShared ? catalog : undefined;
  }

  run(job: JobTarget, data: unknown, options: unknown): Promise<unknown> {
    return new Promise((resolve) => {
      this.runtime.assertOpen();
      const call = options === undefined ? NO_OPTIONS : aCall(options, OPTIONS);
      if (call.tx)
        refuse('"tx" in the options of run', 'left out, since run would wait for its own commit', 'tx');
      const plan = this.plan(job, call, AWAITED);
      this.submit(plan, data, new Run(plan, resolve));
    });
  }

  /** With `fromJob` it is accepted while the mill is closing. */
  async add(
    job: JobTarget,
    data: unknown,
    options: unknown,
    extra = NOTHING_EXTRA,
    fromJob?: FromJob,
  ): Promise<JobHandle> {
    this.runtime.assertOpen(fromJob !== undefined);
    const call = options === undefined ? NO_OPTIONS : aCall(options, OPTIONS);
    const plan = this.planWith(this.#captureUnless(fromJob), job, call, extra);
    const send = this.beginSend?.(plan);
    if (send) return this.#addTraced(plan, data, send);
    const row = this.#rowFor(plan, data);
    if (row instanceof Promise || !ImmediateAdd.suits(plan)) return this.#addUnsure(plan, row);
    plan.connection.intake.submit(new ImmediateAdd(row));
    return handleFor(row, plan, true);
  }

  #rowFor(plan: Plan, data: unknown): JobRow | Promise<JobRow> {
    const row = rowFor(this.settings, plan, data);
    return plan.flow ? this.#sequence.inTurn(plan, row) : row;
  }

  #addUnsure(plan: Plan, row: JobRow | Promise<JobRow>): Promise<JobHandle> {
    return new Promise((resolve, reject) => this.#submitRow(plan, row, new Add(plan, resolve, reject)));
  }

  #addTraced(plan: Plan, data: unknown, send: Send): Promise<JobHandle> {
    return new Promise((resolve, reject) =>
      this.#submitTraced(plan, data, new Add(plan, resolve, reject), send),
    );
  }

  async addMany(
    job: JobTarget,
    items: unknown,
    options: unknown = {},
    fromJob?: FromJob,
  ): Promise<JobHandle[]> {
    this.runtime.assertOpen(fromJob !== undefined);
    const { onDone, ...call } = aBatchCall(options, OPTIONS);
    if (typeof items !== 'object' || !items || !(Symbol.iterator in items))
      refuse('The items', 'a list', items);
    const captured = this.#captureUnless(fromJob);
    const parent = fromJob?.parent;
    const plan = this.planWith(captured, job, call, parent ? CHILD : NOTHING_EXTRA);
    const send = this.beginSend?.(plan);
    const traced = (each: Plan) => (send ? withTrace(each, send) : each);
    const many: Many = {
      plan: traced(plan),
      items: items as Iterable<unknown>,
      onDone,
      planFollowUp: (name, its) => traced(this.planWith(captured, name, its, NOTHING_EXTRA)),
      parent,
    };
    const { settings, runtime } = this;
    const jobs = await storeMany({ settings, runtime, sequence: this.#sequence }, many).catch((error) => {
      send?.failed(error);
      throw error;
    });
    send?.stored({ count: jobs.count });
    if (jobs.ran) await jobs.ran;
    return jobs.handles;
  }

  /** Sends one job on its way. `call` is given the job, and then hears what became of it. */
  submit(plan: Plan, data: unknown, call: SingleCall): void {
    const send = this.beginSend?.(plan);
    if (send) this.#submitTraced(plan, data, call, send);
    else this.#submitRow(plan, this.#rowFor(plan, data), call);
  }

  #submitTraced(plan: Plan, data: unknown, call: SingleCall, send: Send): void {
    try {
      this.#submitRow(plan, this.#rowFor(withTrace(plan, send), data), new TracedCall(call, send));
    } catch (error) {
      send.failed(error);
      throw error;
    }
  }

  #submitRow(plan: Plan, row: JobRow | Promise<JobRow>, call: SingleCall): void {
    if (row instanceof Promise) this.#sendOnceValid(plan, row, call);
    else this.#send(plan, row, call);
  }

  #sendOnceValid(plan: Plan, row: Promise<JobRow>, call: SingleCall): void {
    const sent = row.then((valid) => this.#send(plan, valid, call)).catch((error) => call.refused(error));
    this.runtime.background.track(sent, LONGEST_VALIDATION, plan.queue);
  }

  #send(plan: Plan, row: JobRow, call: SingleCall): void {
    this.runtime.assertOpen(true);
    if (plan.call.transfer) row.data = detachData(row.data);
    call.jobs = row;
    plan.connection.intake.submit(call as Call, plan.call.tx);
  }
}
