import { setImmediate } from '../../shared/clock.js';
import { sizeOf } from '../../shared/codec/payload.js';
import { LONGEST_DURATION } from '../../shared/duration.js';
import { AddUncertainError, MillClosedError, StoreError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import type { Duplicate, Receipt } from '../drivers/driver.js';
import { Senders } from '../drivers/senders.js';
import type { NewJob } from '../drivers/stored-job.js';
import type { KeepAlive } from '../runtime/keep-alive.js';
import { isTransient, retryTransient } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import { Backpressure, type QueueSizes } from './backpressure.js';
import { BATCH_BYTES } from './batches.js';
import { type Call, jobsOf } from './call.js';
import type { ClaimHolder } from './claim-holder.js';
import { encodeHints, WorkHints } from './hints.js';
import { plainCopy } from './job-row.js';
import type { JobStore } from './job-store.js';
import { anyPlacedLate, placeLate } from './late-placement.js';
import { answerTakenIds } from './taken-ids.js';

/** Calls share a commit up to this many jobs. In memory there is no bound, so all are ordered at once. */
const MAX_COMMIT = 10_000;

/** A caller's transaction may hold the only connection of a pool, so a read beside it is not waited for long. */
const PATIENCE_IN_TRANSACTION = 500;

/** A flood of debounced adds causes at most one poll in this many milliseconds. */
const ASK_ABOUT_BURST = 100;

interface IntakeHost extends JobStore {
  readonly holder: Pick<ClaimHolder, 'reported' | 'handBack'>;
}

/** Takes calls to the store. Those made while a commit is under way share the next one. */
export class Intake {
  #calls: Call[] = [];
  readonly #serial = new Serial(() => this.#flush());
  readonly #senders = new Senders();
  readonly #backpressure: Backpressure;
  /** By transaction, its last call whose place in the order matters. */
  readonly #lastWithin = new WeakMap<object, Promise<unknown>>();

  constructor(
    private readonly connection: IntakeHost,
    queues: QueueSizes,
    private readonly keepAlive: KeepAlive,
  ) {
    this.#backpressure = new Backpressure(connection, queues, keepAlive, () => void this.#serial.request());
  }

  /** In memory, only a full queue can refuse a job. */
  get takesAll(): boolean {
    return !this.connection.durable && !this.connection.inline && !this.#backpressure.applies;
  }

  /** Replaces the sizes that queues are held to. */
  bound(queues: QueueSizes): void {
    this.#backpressure.bound(queues);
  }

  get busy(): boolean {
    return this.#serial.busy;
  }

  submit(call: Call, tx?: object): void {
    if (tx !== undefined) this.#admitWithin(tx, call);
    else if (this.#calls.push(call) === 1) void this.#serial.request();
  }

  /** Adds jobs to a durable store once, however many tries that takes. */
  commit(rows: readonly NewJob[], hint: string | undefined): Promise<Duplicate[]> {
    const { driver, time } = this.connection;
    let jobs: NewJob[] | undefined;
    let tries = 0;
    const add = async (receipt: Receipt): Promise<Duplicate[]> => {
      if (!jobs && time.isStale) await time.read([]);
      jobs ??= this.#toStored(rows);
      tries++;
      return driver.add(jobs, { hint, receipt });
    };
    return this.#senders
      .send((receipt) => retryTransient(() => add(receipt)))
      .catch((error) => {
        // Whatever was wrong with the last try, an earlier one may have stored the jobs.
        if (tries < 2 || isTransient(error)) throw error;
        throw new StoreError(toError(error).message, { cause: error, transient: true });
      });
  }

  flushed(): Promise<void> {
    return this.#serial.caughtUp();
  }

  /** Jobs have left their queues. */
  roomMade(): void {
    if (this.#backpressure.hasWaiting) void this.#serial.request();
  }

  /** Refuses the calls that still wait for room. */
  close(error: Error): void {
    this.#backpressure.close(error);
  }

  /** Calls in a transaction share no commit, so nothing else keeps those that overlap in order. */
  #admitWithin(tx: object, call: Call): void {
    const admit = () => this.#admit([call], tx);
    if (!jobsOf(call).some((job) => job.ordered || job.debounce)) void admit();
    else this.#lastWithin.set(tx, this.#lastWithin.get(tx)?.then(admit) ?? admit());
  }

  async #flush(): Promise<void> {
    const calls = this.#backpressure.hasWaiting
      ? [...this.#backpressure.takeWaiting(), ...this.#calls]
      : this.#calls;
    this.#calls = [];
    if (!this.connection.durable) return void (await this.#admit(calls));
    for (let from = 0, to = 0; from < calls.length; from = to) {
      for (let count = 0, bytes = 0; to < calls.length && count < MAX_COMMIT; to++) {
        const jobs = jobsOf(calls[to] as Call);
        count += jobs.length;
        for (const { data } of jobs) bytes += sizeOf(data);
        if (bytes > BATCH_BYTES && to > from) break;
      }
      const failure = await this.#admit(calls.slice(from, to));
      if (!failure) continue;
      // The store is out of reach, and the rest need not each wait to learn that.
      for (const call of calls.slice(to)) call.refused(failure);
      break;
    }
  }

  /** Answers every call. Resolves to an error if the store could not be reached. */
  async #admit(offered: Call[], tx?: unknown): Promise<Error | undefined> {
    let calls = offered;
    if (this.connection.durable && anyPlacedLate(calls))
      calls = await placeLate(calls, tx === undefined ? undefined : PATIENCE_IN_TRANSACTION);
    if (this.#backpressure.applies) calls = await this.#backpressure.filter(calls);
    const work = new WorkHints();
    const jobs = gather(calls, work, tx !== undefined);
    try {
      const storing = jobs.length > 0 ? this.#store(jobs, work, tx) : undefined;
      // A claim can then travel right behind the add, which saves a round trip.
      const { inOrder } = this.connection.driver.traits;
      if (inOrder) this.connection.hints.tell(work.hints);
      const duplicates = (await storing) ?? [];
      if (!this.connection.durable) this.keepAlive.hold(jobs.length - duplicates.length);
      const taken = this.#answer(calls, duplicates);
      // The hints are repeated in case that claim overtook the add. Waiting a turn lets a job that it did bring
      // start first.
      if (inOrder) setImmediate(() => this.connection.hints.tell(work.hints));
      else if (tx === undefined) this.connection.hints.tell(work.hints);
      if (taken.length > 0) await answerTakenIds(taken, this.connection.driver.records, tx);
      return undefined;
    } catch (error) {
      const uncertain = tx === undefined && (isTransient(error) || error instanceof MillClosedError);
      for (const call of calls) call.refused(uncertain ? uncertainty(call, toError(error)) : toError(error));
      return uncertain
        ? new StoreError(toError(error).message, { cause: error, transient: true })
        : undefined;
    }
  }

  #store(rows: NewJob[], { hints }: WorkHints, tx: unknown): Promise<Duplicate[]> {
    const { driver, durable } = this.connection;
    if (!durable) return driver.add(rows, {});
    // This process too learns of a transaction's jobs from the channel, since only the store sees it commit.
    if (tx !== undefined) return driver.add(this.#toStored(rows), { tx, hint: encodeHints(hints) });
    return this.commit(rows, encodeHints(hints, this.connection.hints.nodeId));
  }

  #toStored(rows: readonly NewJob[]): NewJob[] {
    const { skew } = this.connection.time;
    return rows.map((row) => plainCopy(row, row.addedAt + skew));
  }

  /** Returns the calls that it leaves unanswered: those whose own id was in use. */
  #answer(calls: Call[], duplicates: Duplicate[]): Call[] {
    const taken: Call[] = [];
    const existing =
      duplicates.length > 0 ? new Map(duplicates.map(({ index, id }) => [index, id])) : undefined;
    let index = 0;
    for (let at = 0; at < calls.length; at++) {
      const call = calls[at] as Call;
      const { jobs } = call;
      const count = Array.isArray(jobs) ? jobs.length : 1;
      const id = count > 0 ? existing?.get(index) : undefined;
      index += count;
      if (id && id === (jobs as NewJob).id && !(jobs as NewJob).serial) {
        taken.push(call);
        continue;
      }
      if (id && jobsOf(call)[0]?.rerun) this.#gaveData(id);
      call.accepted(id);
    }
    return taken;
  }

  #gaveData(id: string): void {
    const { holder, durable, hints } = this.connection;
    // A job that has not started takes its new data now, instead of running once with the old.
    holder.handBack([id]);
    // The hints of a duplicate with a delay or another queue miss a job that it woke, and memory has no regular poll.
    if (!durable) hints.tell([{ kind: 'due', in: ASK_ABOUT_BURST }]);
  }
}

/** The jobs of some calls, each of which is noted in `work`. */
function gather(calls: readonly Call[], work: WorkHints, inTransaction: boolean): NewJob[] {
  const given = calls.map((call) => call.jobs);
  const jobs = given.some(Array.isArray) ? given.flat() : (given as NewJob[]);
  for (let index = 0; index < jobs.length; index++) {
    const job = jobs[index] as NewJob;
    if (job.state === 'waiting') work.ready(job.queue, job.priority);
    else if (job.state === 'delayed') work.due(job.debounce ? dueOfDebounced(job) : job.delay);
    if (job.expiresAt) work.due(job.expiresAt - job.addedAt);
    // It may take a poll to give it its order key.
    if (inTransaction && job.ordered) work.due(0);
  }
  return jobs;
}

/** Only the store knows whether a burst ends before the wait does, so workers are told to ask it soon. */
const dueOfDebounced = ({ delay, debounce }: NewJob): number =>
  debounce < LONGEST_DURATION ? Math.min(delay, ASK_ABOUT_BURST) : delay;

function uncertainty(call: Call, cause: Error): Error {
  const { id = '', name = '' } = jobsOf(call)[0] ?? {};
  return new AddUncertainError(
    `Job "${name}" may or may not have been added, with the id "${id}". ${cause.message}`,
    id,
    { cause },
  );
}
