import { StoreError } from '../../../shared/errors.js';
import type { Calls } from '../../../workers/sqlite-thread.js';
import { byPosition } from '../cursor.js';
import type {
  AddContext,
  Bound,
  Cells,
  Claim,
  Driver,
  Duplicate,
  Flow,
  Outlook,
  Park,
  Records,
  Refusal,
  Report,
  Settlement,
  Traits,
} from '../driver.js';
import type { Journals, JournalWrite } from '../journal.js';
import { pageOfLines } from '../lines.js';
import type { NewJob, StoredJob } from '../stored-job.js';
import { toAddRuns, toJob, toReportRow, toSettleRow, toUpdateRow, toWriteRow } from './rows.js';
import { type Arguments, Thread } from './thread.js';

/** A job is read as one JSON text, in which its data and result, escaped, must fit in a JavaScript string. */
const MAX_BYTES = 64 * 2 ** 20;

export class SqliteDriver implements Driver {
  readonly traits: Traits;
  #thread: Thread | undefined;

  readonly records: Records = {
    get: async (ids, options) => (await this.#call('get', ids, options?.brief ?? false)).map(toJob),
    list: async (query) => {
      const { rows, cursor } = await this.#call('list', byPosition(query));
      return { jobs: rows.map(toJob), cursor };
    },
    count: (options) => this.#call('count', options?.brief ?? false),
    lines: (query) =>
      pageOfLines(query, (range) => this.#call('tallyLines', query.queue, range, query.before)),
    cancel: async (ids, options) =>
      (await this.#call('cancel', ids, options?.brief ?? false, options?.expired ?? false)).map(toJob),
    revive: (ids) => this.#call('revive', ids),
    remove: (ids) => this.#call('remove', ids),
    trim: (bound) => this.#trim(bound),
  };

  readonly flow: Flow = {
    update: (changes) => this.#call('update', changes.map(toUpdateRow)),
    tenants: (query) => this.#call('tenants', query),
    keys: (query) => this.#call('keys', query),
  };

  readonly journals: Journals = {
    write: async (writes) => {
      const lost = await this.#call('writeJournals', writes.map(toWriteRow));
      return lost.map((index) => (writes[index] as JournalWrite).job.id);
    },
    post: (posts, most) =>
      this.#call(
        'post',
        posts.map(({ id, key, text }) => ({ id, key, text })),
        most,
      ),
    read: (queries, bytes) =>
      this.#call(
        'readJournals',
        queries.map(({ id, afterEntry, afterEvent }) => ({ id, afterEntry, afterEvent })),
        bytes,
      ),
  };

  readonly cells: Cells = {
    read: (which) => this.#call('read', which),
    swap: (changes) => this.#call('swap', changes),
  };

  constructor(
    private readonly path: string,
    pollEvery: number,
  ) {
    this.traits = {
      label: `sqlite:${path}`,
      durable: true,
      maxBytes: MAX_BYTES,
      pollEvery,
      transactions: false,
    };
  }

  async open(): Promise<void> {
    this.#thread ??= new Thread(this.path);
    try {
      // The thread opens the file for its first call.
      await this.#call('read', []);
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async close(signal?: AbortSignal): Promise<void> {
    const thread = this.#thread;
    this.#thread = undefined;
    await thread?.close(signal);
  }

  async add(jobs: readonly NewJob[], { receipt }: AddContext): Promise<Duplicate[]> {
    return this.#call('add', toAddRuns(jobs), receipt);
  }

  async claim({ queue, names, count, bytes, caps, after, except, lease }: Claim): Promise<StoredJob[]> {
    const request = { queue, names, count, bytes, caps, after, except, lease };
    return (await this.#call('claim', request)).map(toJob);
  }

  async extend(reports: readonly Report[], lease: number): Promise<string[]> {
    const lost = await this.#call('extend', reports.map(toReportRow), lease);
    return lost.map((index) => (reports[index] as Report).job.id);
  }

  async settle(settlements: readonly Settlement[], parks: readonly Park[]): Promise<Refusal[]> {
    const refused = await this.#call('settle', settlements.map(toSettleRow), parks);
    return refused.map(([index, reason]) => ({ id: (settlements[index] as Settlement).job.id, reason }));
  }

  async poll(reapBy = Infinity): Promise<Outlook> {
    const outlook = await this.#call('outlook', reapBy);
    if (outlook.dueIn > 0) return outlook;
    const [, caughtUp] = await Promise.all([this.#call('catchUp', reapBy), this.#call('outlook', reapBy)]);
    return caughtUp;
  }

  /** Long journals take several commits, so that other calls get the file's lock in between. */
  async #trim(bound: Bound): ReturnType<Records['trim']> {
    let count = 0;
    const deadIds: string[] = [];
    for (;;) {
      const part = await this.#call('trim', bound);
      count += part.count;
      deadIds.push(...part.deadIds);
      if (!part.cutShort || !this.#thread) return { count, deadIds };
    }
  }

  async #call<Name extends keyof Calls>(
    name: Name,
    ...args: Arguments<Name>
  ): Promise<ReturnType<Calls[Name]>> {
    if (!this.#thread)
      throw new StoreError(`The SQLite file ${this.path} is not open.`, { transient: false });
    if (this.#thread.ended) this.#thread = new Thread(this.path);
    return this.#thread.call(name, args);
  }
}
