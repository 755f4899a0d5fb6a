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
import { asTime } from '../reap-by.js';
import type { NewJob, StoredJob } from '../stored-job.js';
import { add } from './add.js';
import { PostgresCells } from './cells.js';
import { PostgresChannel } from './channel.js';
import { PostgresClaims } from './claims.js';
import { Database } from './database.js';
import { PostgresFlow } from './flow.js';
import { PostgresJournals } from './journals.js';
import { migrate } from './migrate.js';
import type { Settings } from './options.js';
import { inParts } from './parts.js';
import { PostgresRecords } from './records.js';
import { fromReport, positionsOf } from './rows.js';
import { schemaFor } from './schema.js';
import { settle } from './settle.js';
import { Upkeep } from './upkeep.js';

/** Data travels escaped inside JSON, in a string that V8 limits to 512 MB. */
const MAX_BYTES = 64 * 2 ** 20;

/** Each method is one call of a function in sql/, but for a rare second try or a very large batch. */
export class PostgresDriver implements Driver {
  readonly traits: Traits;
  readonly channel: PostgresChannel;
  readonly records: PostgresRecords;
  readonly cells: PostgresCells;
  readonly flow: PostgresFlow;
  readonly journals: PostgresJournals;
  readonly #database: Database;
  readonly #upkeep: Upkeep;
  readonly #claims: PostgresClaims;

  constructor(private readonly settings: Settings) {
    const { label, pollEvery } = settings;
    this.traits = { label, durable: true, maxBytes: MAX_BYTES, pollEvery, transactions: true };
    this.#database = new Database(settings);
    this.#upkeep = new Upkeep(this.#database);
    this.#claims = new PostgresClaims(this.#database, this.#upkeep);
    this.channel = new PostgresChannel(this.#database, settings.listen);
    this.records = new PostgresRecords(this.#database, this.#upkeep);
    this.cells = new PostgresCells(this.#database, this.#upkeep);
    this.flow = new PostgresFlow(this.#database, this.#upkeep);
    this.journals = new PostgresJournals(this.#database, this.#upkeep);
  }

  async open(report?: (error: Error) => void): Promise<void> {
    const { schema, schemaInUrl, timeout } = this.settings;
    this.#upkeep.report = report;
    await this.#database.open();
    try {
      if (schemaInUrl) this.#database.schema = await schemaFor(this.#database, schema);
      await migrate(this.#database, timeout);
    } catch (error) {
      await this.#database.close();
      throw error;
    }
  }

  close(signal?: AbortSignal): Promise<void> {
    return this.#database.close(signal, () => Promise.all([this.channel.close(), this.#upkeep.close()]));
  }

  add(jobs: readonly NewJob[], context: AddContext): Promise<Duplicate[]> {
    this.#upkeep.soon();
    return add(this.#database, jobs, context);
  }

  claim(request: Claim): Promise<StoredJob[]> {
    return this.#claims.claim(request);
  }

  async extend(reports: readonly Report[], lease: number): Promise<string[]> {
    const { calls } = this.#database;
    calls.lease = lease;
    const lost: string[] = [];
    for (const part of inParts(reports, ({ trail }) => trail?.length ?? 0)) {
      const rows = await calls.repeating(() =>
        this.#upkeep.write('extend', JSON.stringify(part.map(fromReport)), positionsOf(part), lease),
      );
      for (const { job } of part) this.#upkeep.released(job);
      for (const [index] of rows) lost.push(String(part[Number(index)]?.job.id));
    }
    return lost;
  }

  async settle(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]> {
    const refusals = await settle(this.#upkeep, settlements, parks);
    const held = new Set(refusals.filter(({ reason }) => reason === 'rerun').map(({ id }) => id));
    for (const { job } of settlements) if (held.size === 0 || !held.has(job.id)) this.#upkeep.released(job);
    return refusals;
  }

  async poll(reapBy?: number): Promise<Outlook> {
    this.#upkeep.idle();
    const rows = await this.#database.call('poll', asTime(reapBy));
    const [, dueIn, expired] = rows.pop() ?? [];
    return {
      ready: rows.map(([queue, top]) => ({ queue: String(queue), priority: Number(top) })),
      dueIn: Math.max(Number(dueIn ?? Infinity), 0),
      ...(expired && { expired: JSON.parse(expired) as string[] }),
    };
  }
}
