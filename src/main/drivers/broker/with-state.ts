import { now } from '../../../shared/clock.js';
import { digest } from '../../../shared/digest.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import { RESERVED_QUEUES } from '../../../shared/job-options.js';
import { retryTransient } from '../../runtime/retry-transient.js';
import type {
  AddContext,
  Cells,
  Channel,
  Claim,
  Driver,
  Duplicate,
  Flow,
  Outlook,
  Records,
  Traits,
  Worker,
} from '../driver.js';
import type { Journals } from '../journal.js';
import { Senders } from '../senders.js';
import type { NewJob, StoredJob } from '../stored-job.js';
import { inTurns } from '../turns.js';
import type { Broker, Delivery } from './broker.js';
import { BrokerClient, restOf } from './broker-client.js';
import { jobOf, type Message, messageOf } from './message.js';
import {
  flowBehindTickets,
  mayHaveTicket,
  needsDatabase,
  recordsBehindTickets,
  redeem,
  redeemOverdue,
  ticketed,
  untouched,
  withTicket,
} from './tickets.js';

/** Jobs that wait for a time, a turn or other jobs do so in the database, as do the items of buffers. */
const travels = (job: NewJob): boolean =>
  job.state === 'waiting' && !needsDatabase(job) && !job.queue.startsWith(RESERVED_QUEUES);

/** The same id for each delivery of a message, so that its job still runs once. */
const withSpareId = (message: Message): Message => ({
  ...message,
  id: digest(`${message.name}\0${message.id}`),
});

/**
 * A broker with a database beside it. The backlog is on the broker, and each job has a record from the start.
 * When its message reaches a worker the database takes over, with its leases, retries and dead letters.
 */
export class WithState implements Driver {
  readonly traits: Traits;
  readonly records: Records;
  readonly cells: Cells;
  readonly flow: Flow | undefined;
  readonly journals: Journals | undefined;
  readonly channel: Channel | undefined;
  readonly #client: BrokerClient;
  /** By queue, a reading of `now` before which its overdue messages are not looked for again. */
  readonly #searched = new Map<string, number>();
  /** By queue, when the job of the last message to arrive was added. */
  readonly #reached = new Map<string, number>();
  /** By queue, a claim for the messages that are to be taken over even though the worker is busy. */
  readonly #owed = new Map<string, Claim>();
  readonly #senders = new Senders();
  #lease = 0;

  constructor(
    private readonly broker: Broker,
    private readonly state: Driver,
  ) {
    const { label, maxBytes, queueNames } = broker.traits;
    if (!state.traits.durable || state.traits.lacks) {
      throw new InvalidOptionError(
        `The "state" of ${label} must be SQLite, PostgreSQL, Redis or MongoDB, but got ${state.traits.label}.`,
      );
    }
    this.traits = {
      label: `${label} with ${state.traits.label}`,
      durable: true,
      maxBytes: Math.min(maxBytes, state.traits.maxBytes),
      pollEvery: state.traits.pollEvery,
      transactions: false,
      lacks: ['priority'],
      queueNames,
    };
    this.records = recordsBehindTickets(state);
    this.cells = state.cells;
    this.flow = state.flow && flowBehindTickets(state, state.flow);
    this.journals = state.journals;
    this.channel = state.channel;
    this.#client = new BrokerClient(broker, false, (queue) => this.#client.track(this.#takeOwed(queue)));
  }

  attend(worker: Worker): void {
    this.#client.attend(worker);
  }

  async open(report?: (error: Error) => void): Promise<void> {
    await this.state.open(report);
    await this.broker.open();
  }

  close(signal?: AbortSignal): Promise<void> {
    return this.#client.close(signal).finally(() => this.state.close(signal));
  }

  async add(jobs: readonly NewJob[], context: AddContext): Promise<Duplicate[]> {
    const ordered = await this.#orderedIds(jobs);
    const pairs = jobs.map((job) => (travels(job) && !ordered.has(job.id) ? withTicket(job) : [job]));
    const rows = [...pairs.flatMap((pair) => pair.slice(0, 1)), ...pairs.flatMap((pair) => pair.slice(1))];
    const duplicates = (await this.state.add(rows, context)).filter(({ index }) => index < jobs.length);

    const unstored = new Set(duplicates.map(({ index }) => jobs[index]));
    const travelling = jobs.filter(travels);
    await this.#dropTickets(travelling.filter((job) => unstored.has(job)));
    await this.#recall(duplicates.filter(({ index }) => jobs[index]?.debounce).map(({ id }) => id));
    const stored = travelling.filter((job) => !unstored.has(job));
    try {
      await this.#client.send(stored, (job) => ({ ...messageOf(job), recorded: true }));
    } catch (error) {
      // The jobs are stored, so the call has succeeded. They run without their messages.
      this.#client.failed(error);
      await redeem(
        this.state,
        stored.map((job) => job.id),
      );
    }
    return duplicates;
  }

  /**
   * The ids of ordered jobs that a travelling one may duplicate. Its ticket would become a child of such a job, and
   * ending it would release that job out of turn. An id that this process made is new.
   */
  async #orderedIds(jobs: readonly NewJob[]): Promise<Set<string>> {
    const given = jobs.filter((job) => !job.serial && travels(job)).map((job) => job.id);
    if (!this.flow || given.length === 0) return new Set();
    const stored = await this.state.records.get(given, { brief: true });
    return new Set([...stored, ...jobs].filter((job) => job.ordered).map((job) => job.id));
  }

  /** A duplicate's ticket was stored all the same. It stays if it is that of the job that was there. */
  async #dropTickets(duplicates: NewJob[]): Promise<void> {
    if (duplicates.length === 0) return;
    const ids = duplicates.map((job) => job.id);
    const stored = await this.state.records.get(ids, { brief: true });
    const blocked = new Set(stored.filter(mayHaveTicket).map((job) => job.id));
    await redeem(
      this.state,
      ids.filter((id) => !blocked.has(id)),
    );
  }

  /** Jobs that were put off wait in the database from now on, like any that are delayed. */
  async #recall(ids: string[]): Promise<void> {
    if (ids.length === 0) return;
    const stored = await this.state.records.get(ids, { brief: true });
    await redeem(
      this.state,
      stored.filter(mayHaveTicket).map((job) => job.id),
    );
  }

  async claim(request: Claim): Promise<StoredJob[]> {
    const { queue, lease } = request;
    let jobs = await this.state.claim(request);
    if (queue.startsWith(RESERVED_QUEUES)) return jobs;
    this.#lease = lease;
    if (!restOf(request, jobs)) {
      const count = jobs.filter(needsDatabase).length;
      if (count > 0) this.#owed.set(queue, { ...request, count });
      await this.#takeOwed(queue).catch((error) => this.#client.failed(error));
      return jobs;
    }
    this.#owed.delete(queue);
    for (let rest = restOf(request, jobs); rest; rest = restOf(request, jobs)) {
      const deliveries = await this.#client.take(rest, () => true);
      if (deliveries.length === 0) break;
      try {
        await this.#takeOver(deliveries);
        // A cap holds for one claim, so jobs that have one are claimed anew with those that have come.
        if (jobs.some((job) => job.group !== '' && request.caps.has(job.name)))
          await this.state.settle(jobs.splice(0).map(untouched), []);
        jobs = jobs.concat(await this.state.claim(jobs.length > 0 ? rest : request));
      } catch (error) {
        this.#client.failed(error);
        break;
      } finally {
        // Some may be for the worker's other kind of lane.
        this.#client.worker?.wake(queue);
      }
    }
    return inTurns(jobs, request.after);
  }

  /**
   * A backlog of tenants or order keys fills every claim from the database. So for each such job one message is
   * taken over, now or when it arrives, and the database then gives its job a turn among the others.
   */
  async #takeOwed(queue: string): Promise<void> {
    const owed = this.#owed.get(queue);
    if (!owed) return;
    const deliveries = await this.#client.take(owed, () => true);
    if (deliveries.length === 0) return;
    const count = (this.#owed.get(queue)?.count ?? 0) - deliveries.length;
    if (count > 0) this.#owed.set(queue, { ...owed, count });
    else this.#owed.delete(queue);
    await this.#takeOver(deliveries);
    // The worker may have found room, and an empty inbox, while these were on their way to the database.
    this.#client.worker?.wake(queue);
    await this.#takeOwed(queue);
  }

  async #takeOver(deliveries: Delivery[]): Promise<void> {
    const { exits } = this.#client;
    const messages = deliveries.map(({ message }) => message);
    for (const { queue, addedAt, recorded } of messages) if (recorded) this.#reached.set(queue, addedAt);
    try {
      await this.#record(messages.filter(({ recorded }) => !recorded));
      await redeem(
        this.state,
        messages.filter(({ recorded }) => recorded).map(({ id }) => id),
      );
    } catch (error) {
      this.#client.dispose(deliveries.map((delivery) => exits.putBack(delivery)));
      throw error;
    }
    this.#client.dispose(deliveries.map((delivery) => ({ kind: 'done', delivery })));
  }

  /** A message whose id a job of another name holds is no duplicate, and its sender cannot be refused. */
  async #record(messages: Message[]): Promise<void> {
    if (messages.length === 0) return;
    const jobs = messages.map((message) => jobOf(message, 'waiting'));
    const taken = await this.#senders.send((receipt) =>
      retryTransient(() => this.state.add(jobs, { receipt })),
    );
    if (taken.length === 0) return;
    const ids = taken.map(({ id }) => id);
    const holders = await this.state.records.get(ids, { brief: true });
    const names = new Map(holders.map(({ id, name }) => [id, name]));
    const unstored = taken.map(({ index }) => messages[index] as Message);
    await this.#record(unstored.filter(({ id, name }) => names.get(id) !== name).map(withSpareId));
  }

  extend: Driver['extend'] = (reports, lease) => this.state.extend(reports, lease);

  settle: Driver['settle'] = (settlements, parks) => this.state.settle(settlements, parks);

  async poll(reapBy?: number): Promise<Outlook> {
    const outlook = await this.state.poll(reapBy);
    const { ready } = outlook;
    const queues = new Set<string>();
    for (const { queue } of ready) {
      const sentTo = ticketed(queue);
      if (sentTo === undefined) queues.add(queue);
      else if (await this.#recover(sentTo)) queues.add(sentTo);
    }
    if (!this.#client.worker) for (const { queue } of ready) queues.add(ticketed(queue) ?? queue);
    else for (const queue of await this.#client.ready()) queues.add(queue);
    return { ...outlook, ready: Array.from(queues, (queue) => ({ queue, priority: 0 })) };
  }

  /**
   * A message is lost if the broker has nothing, or delivers much later ones: it expired, the broker forgot it
   * in a crash, or its sender died before sending. If it comes after all, it is ignored.
   */
  async #recover(queue: string): Promise<boolean> {
    if (now() < (this.#searched.get(queue) ?? 0)) return false;
    const reached = this.#client.inbox(queue).dry
      ? (await this.cells.read([])).now
      : this.#reached.get(queue);
    if (reached === undefined) return false;
    const found = await redeemOverdue(this.state, queue, reached - this.#lease, this.#lease);
    if (!found) this.#searched.set(queue, now() + this.#lease / 2);
    return found;
  }
}
