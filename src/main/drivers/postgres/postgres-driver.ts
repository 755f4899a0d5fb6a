import type {
  AddContext,
  Claim,
  Driver,
  Duplicate,
  Outlook,
  Park,
  Refusal,
  Report,
  Settlement,
  Traits,
} from '../driver.js';
import type { NewJob, StoredJob } from '../stored-job.js';
import { PostgresCells } from './cells.js';
import { PostgresChannel } from './channel.js';
import { Database } from './database.js';
import { sqlState, UNIQUE_VIOLATION } from './failure.js';
import { migrate } from './migrate.js';
import type { Settings } from './options.js';
import { PostgresRecords } from './records.js';
import { asInteger, fromNewJob, fromReport, fromSettlement, positionsOf, runsOf, toJob } from './rows.js';
import { Upkeep } from './upkeep.js';

/** Data travels escaped inside JSON, in a string that V8 limits to 512 MB. */
const MAX_BYTES = 64 * 2 ** 20;

/** Each method is one call of a function in sql/, but for the rare second try. */
export class PostgresDriver implements Driver {
  readonly traits: Traits;
  readonly channel: PostgresChannel;
  readonly records: PostgresRecords;
  readonly cells: PostgresCells;
  readonly #database: Database;
  readonly #upkeep: Upkeep;

  constructor(settings: Settings) {
    const { label, pollEvery } = settings;
    this.traits = { label, durable: true, maxBytes: MAX_BYTES, pollEvery, transactions: true };
    this.#database = new Database(settings);
    this.#upkeep = new Upkeep(this.#database);
    this.channel = new PostgresChannel(this.#database, settings.listen);
    this.records = new PostgresRecords(this.#database, this.#upkeep);
    this.cells = new PostgresCells(this.#database, this.#upkeep);
  }

  async open(): Promise<void> {
    await this.#database.open();
    try {
      await migrate(this.#database);
    } catch (error) {
      await this.#database.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.channel.close(), this.#upkeep.close()]);
    await this.#database.close();
  }

  async add(jobs: readonly NewJob[], { tx, hint }: AddContext): Promise<Duplicate[]> {
    const call = (name: string, ...values: unknown[]) =>
      tx === undefined ? this.#database.call(name, ...values) : this.#database.callIn(tx, name, ...values);
    this.#upkeep.soon();

    // A job with a generated id and no key is a duplicate only when a call is repeated.
    if (jobs.every((job) => job.serial && !job.key)) {
      try {
        await call('add_fresh', JSON.stringify(jobs.map((job) => fromNewJob(job))), hint);
        return [];
      } catch (error) {
        if (tx !== undefined || sqlState(error) !== UNIQUE_VIOLATION) throw error;
      }
    }
    // With one id twice, the order of the call decides which job is kept, so it is left as it is.
    const sortable = new Set(jobs.map(({ id }) => id)).size === jobs.length;
    const batch = jobs.map((job) => fromNewJob(job, sortable ? job.key || job.id : undefined));
    const reruns = jobs.some(({ rerun }) => rerun);
    const rows = await call('add_unique', JSON.stringify(batch), reruns, hint);
    return rows
      .map(([index, id]) => ({ index: Number(index), id: String(id) }))
      .sort((a, b) => a.index - b.index);
  }

  async claim({ queue, names, count, caps, lease }: Claim): Promise<StoredJob[]> {
    const capsByName = names.map((name) => asInteger(caps.get(name) ?? count));
    const rows = await this.#database.call('claim', queue, names, capsByName, asInteger(count), lease);
    const leaseId = Number(rows.shift()?.[0]);
    const jobs = rows.map((row) => toJob(row, queue));
    this.#upkeep.claimed(leaseId, jobs);
    return jobs.sort((a, b) => b.priority - a.priority || a.position - b.position);
  }

  async extend(reports: readonly Report[], lease: number): Promise<string[]> {
    const batch = JSON.stringify(reports.map(fromReport));
    const rows = await this.#upkeep.write('extend', batch, positionsOf(reports), lease);
    for (const { job } of reports) this.#upkeep.released(job);
    return rows.flatMap(([index]) => reports[Number(index)]?.job.id ?? []);
  }

  async settle(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]> {
    let rest = settlements;
    if (parks.length === 0 && settlements.every(isPlainDiscard)) {
      const rows = await this.#upkeep.write('discard_completed', ...runsOf(settlements), settlements.length);
      const left = new Set(rows.map(([position]) => Number(position)));
      rest = left.size === 0 ? [] : settlements.filter(({ job }) => left.has(job.position));
    }
    const refusals = rest.length + parks.length > 0 ? await this.#settleInFull(rest, parks) : [];
    const held = new Set(refusals.filter(({ reason }) => reason === 'rerun').map(({ id }) => id));
    for (const { job } of settlements) if (held.size === 0 || !held.has(job.id)) this.#upkeep.released(job);
    return refusals;
  }

  async poll(): Promise<Outlook> {
    this.#upkeep.idle();
    const rows = await this.#database.call('poll');
    const dueIn = Math.max(Number(rows.pop()?.[1] ?? Infinity), 0);
    return { ready: rows.map(([queue, top]) => ({ queue: String(queue), priority: Number(top) })), dueIn };
  }

  async #settleInFull(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]> {
    const parents = new Set(settlements.flatMap(({ job }) => job.parent || []));
    const lastParks = new Map(parks.map((park) => [`${park.queue}\0${park.group}`, park]));
    const rows = await this.#upkeep.write(
      'settle',
      JSON.stringify(settlements.map(fromSettlement)),
      positionsOf(settlements),
      [...parents],
      parks.length > 0 ? JSON.stringify([...lastParks.values()]) : null,
    );
    return rows.map(([index, reason]) => ({
      id: String(settlements[Number(index)]?.job.id),
      reason: reason === 'rerun' ? 'rerun' : 'lost',
    }));
  }
}

/** A job's first token is its position. */
const isPlainDiscard = ({ job, state, discard }: Settlement): boolean =>
  discard && state === 'completed' && !job.parent && Number(job.token) === job.position;
