import { byPosition } from '../cursor.js';
import type { Bound, Counts, LinePage, LineQuery, Query, Records } from '../driver.js';
import { pageOfLines } from '../lines.js';
import { Spared } from '../spared.js';
import type { StoredJob } from '../stored-job.js';
import type { Database, Row } from './database.js';
import { sqlState, UNIQUE_VIOLATION } from './failure.js';
import { tallyLines } from './lines.js';
import { asInteger, toJob } from './rows.js';
import type { Upkeep } from './upkeep.js';

const toJobs = (rows: Row[]): StoredJob[] => rows.map((row) => toJob(row));
const toIds = (rows: Row[]): string[] => rows.map(([id]) => String(id));

export class PostgresRecords implements Records {
  readonly #spared = { history: new Spared(), dead: new Spared() };

  constructor(
    private readonly database: Database,
    private readonly upkeep: Upkeep,
  ) {}

  async get(ids: readonly string[], options?: { brief: boolean; tx?: unknown }): Promise<StoredJob[]> {
    const call = options?.tx === undefined ? this.database.call : this.database.callIn(options.tx);
    return toJobs(await call('get_jobs', ids, options?.brief ?? false));
  }

  async list(query: Query) {
    const { states, queue, name, key, parent, tenant, ordered, limit, cursor } = byPosition(query);
    const below = cursor ?? Number.MAX_SAFE_INTEGER;
    const values = [states, queue, name, key, parent, below, asInteger(limit + 1), tenant, ordered];
    const jobs = toJobs(await this.database.call('list_jobs', ...values));
    if (jobs.length <= limit) return { jobs, cursor: undefined };
    jobs.pop();
    return { jobs, cursor: String(jobs.at(-1)?.position) };
  }

  async count(options?: { brief: boolean }): Promise<Map<string, Counts>> {
    const rows = await this.database.call('count_jobs', options?.brief ?? false);
    const queues = new Map<string, Record<string, number>>();
    for (const [queue, measure, amount] of rows) {
      const measures = queues.get(String(queue)) ?? {};
      measures[String(measure)] = Number(amount);
      queues.set(String(queue), measures);
    }
    return new Map([...queues].map(([queue, measures]) => [queue, toCounts(measures)]));
  }

  lines(query: LineQuery): Promise<LinePage> {
    return pageOfLines(query, (range) => tallyLines(this.database, query, range));
  }

  async cancel(
    ids: readonly string[],
    options?: { brief: boolean; expired?: boolean },
  ): Promise<StoredJob[]> {
    const { brief = false, expired = false } = options ?? {};
    return toJobs(await this.upkeep.write('cancel_jobs', ids, brief, expired));
  }

  async revive(ids: readonly string[]): Promise<string[]> {
    try {
      return toIds(await this.upkeep.write('revive_jobs', ids));
    } catch (error) {
      // A job was added with one of the keys meanwhile. The next try sees it.
      if (sqlState(error) === UNIQUE_VIOLATION) return this.revive(ids);
      throw error;
    }
  }

  async remove(ids: readonly string[]): Promise<string[]> {
    return toIds(await this.upkeep.write('remove_jobs', ids));
  }

  async trim({ of, count, bytes, age, minAge }: Bound) {
    const start = this.#spared[of].start();
    const rows = await this.upkeep.write('trim_jobs', of === 'dead', count, bytes, age, minAge, start);
    const [deleted, , until, spared] = rows[0] ?? [];
    this.#spared[of].passed(start, Number(until), Number(spared));
    return { count: Number(deleted), deadIds: rows.flatMap(([, id]) => id ?? []) };
  }
}

function toCounts(measures: Record<string, number>): Counts {
  const of = (measure: string): number => measures[measure] ?? 0;
  return {
    blocked: of('blocked'),
    delayed: of('delayed'),
    retrying: of('retrying'),
    waiting: of('tickets'),
    claimed: of('claimed') + of('waiting') - of('tickets'),
    running: of('running'),
    completed: of('ever completed'),
    failed: of('ever failed'),
    dead: of('dead'),
    cancelled: of('ever cancelled'),
    added: of('ever added'),
    died: of('ever dead'),
    expired: of('ever expired'),
    oldestWaiting: of('oldest'),
  };
}
