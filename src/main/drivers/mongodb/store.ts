import type {
  BulkWriteResult,
  Collection,
  Db,
  Document,
  Filter,
  MongoBulkWriteError,
  MongoServerError,
} from 'mongodb';
import { StoreError } from '../../../shared/errors.js';
import { RECEIPT_LIFE } from '../../../shared/receipt.js';
import { Spared } from '../spared.js';
import type { StoredState } from '../stored-job.js';
import type { JobDocument } from './document.js';
import { buildJobIndexes, dropRetiredIndexes, TEXT_INDEX } from './indexes.js';
import type {
  CellDocument,
  HeadDocument,
  IntakeDocument,
  TallyDocument,
  TextDocument,
  TraceDocument,
} from './side-documents.js';

/** The version of the stored layout. */
const FORMAT = 2;

/** For writes that may be lost with the server, or that a later journaled write carries to disk. */
export const UNJOURNALED = { writeConcern: { w: 1, journal: false } } as const;

/** MongoDB merges up to this many ranges of an index in order. Asked for more, it sorts all that they hold. */
export const MOST_RANGES = 200;

/** A pipeline may have 200 stages, so unions are nested in two levels of this many. */
const UNITED = 50;

export interface HintDocument {
  hint?: string;
  marker?: string;
}

interface MetaDocument {
  _id: string;
  version?: number;
  last?: number;
  at?: Date;
  hints?: string[];
  /** Beside the last position: the UUID of the collection of jobs, which a new one of that name does not share. */
  jobs?: string;
}

export interface StoreSettings {
  readonly prefix: string;
  readonly label: string;
  /** The client may use nothing outside MongoDB's Stable API. */
  readonly strict: boolean;
  readonly report: ((error: Error) => void) | undefined;
}

/** The collections of one prefix. */
export class Store {
  readonly jobs: Collection<JobDocument>;
  readonly intake: Collection<IntakeDocument>;
  readonly tallies: Collection<TallyDocument>;
  readonly traces: Collection<TraceDocument>;
  readonly texts: Collection<TextDocument>;
  readonly leftovers: Collection<{ _id: string; at: Date }>;
  readonly parks: Collection<{ _id: string; until: Date }>;
  readonly cells: Collection<CellDocument>;
  readonly hints: Collection<HintDocument>;
  readonly meta: Collection<MetaDocument>;
  readonly head: Collection<HeadDocument>;
  /** By queue, how many jobs its last claim took, if that was cut short by its bytes. */
  readonly fitted = new Map<string, number>();
  readonly spared = { history: new Spared(), dead: new Spared() };
  /** The order key at which the last sweep stopped. */
  swept = '';
  /** The same for journals. */
  sweptJournal = '';
  #jobsUuid = '';
  #recovering: Promise<void> | undefined;

  constructor(
    readonly db: Db,
    private readonly settings: StoreSettings,
  ) {
    const { prefix } = settings;
    this.jobs = db.collection(`${prefix}.jobs`);
    this.intake = db.collection(`${prefix}.intake`);
    this.tallies = db.collection(`${prefix}.tallies`);
    this.traces = db.collection(`${prefix}.traces`);
    this.texts = db.collection(`${prefix}.journals`);
    this.leftovers = db.collection(`${prefix}.leftovers`);
    this.parks = db.collection(`${prefix}.parks`);
    this.cells = db.collection(`${prefix}.cells`);
    this.hints = db.collection(`${prefix}.hints`);
    this.meta = db.collection(`${prefix}.meta`);
    this.head = db.collection(`${prefix}.meta`);
  }

  /**
   * Each step can be repeated, so any number of processes may run it. A job of format 1 is also one of format 2, so
   * only indexes change. Workers of format 1 are shut out once the new ones are built, and before any is used.
   */
  async prepare(): Promise<void> {
    const { label, strict } = this.settings;
    const version = (await this.meta.findOne({ _id: 'format' }))?.version ?? 0;
    if (version > FORMAT) {
      throw new StoreError(
        `${label} holds jobs in format ${version}, which is newer than this threadmill's ${FORMAT}. Upgrade threadmill.`,
        { transient: false },
      );
    }
    // Also when the format is there, since dropping a collection to clear it drops its indexes too.
    await Promise.all([
      buildJobIndexes(this.jobs),
      this.texts.createIndexes([TEXT_INDEX]),
      this.traces.createIndex({ at: 1 }, { expireAfterSeconds: RECEIPT_LIFE / 1000 }),
      this.parks.createIndex({ until: 1 }, { expireAfterSeconds: 0 }),
      this.cells.createIndex({ expiresAt: 1 }, { expireAfterSeconds: 300 }),
      strict || this.createHints(),
    ]);
    if (version < FORMAT) {
      await this.meta.updateOne({ _id: 'format' }, { $max: { version: FORMAT } }, { upsert: true });
    }
    const [jobs] = await Promise.all([this.#readJobsUuid(), dropRetiredIndexes(this.jobs)]);
    await this.meta.updateOne({ _id: 'positions' }, { $set: { jobs } }, { upsert: true, ...UNJOURNALED });
    this.#jobsUuid = jobs;
  }

  async createHints(): Promise<void> {
    try {
      await this.db.createCollection(this.hints.collectionName, { capped: true, size: 2 ** 20 });
    } catch (error) {
      if ((error as MongoServerError).codeName !== 'NamespaceExists') throw error;
      if (await this.hints.isCapped()) return;
      // A hint that was sent just after the collection was dropped has made an ordinary one.
      await this.hints.drop();
      await this.createHints();
    }
  }

  /** If the jobs were dropped, reports that and prepares the store again. */
  async verify(): Promise<void> {
    const known = this.#jobsUuid;
    if ((await this.#readJobsUuid()) !== known) await this.#recover(known);
  }

  /** The server's clock, in epoch milliseconds. */
  async now(): Promise<number> {
    const { localTime } = await this.db.command({ hello: 1 });
    return (localTime as Date).getTime();
  }

  /** Reserves positions for this many jobs, and tells the time on the way. */
  async reserve(count: number): Promise<{ first: number; now: number }> {
    const known = this.#jobsUuid;
    const counter = await this.meta.findOneAndUpdate(
      { _id: 'positions' },
      { $inc: { last: count }, $currentDate: { at: true } },
      { upsert: true, returnDocument: 'after', ...UNJOURNALED },
    );
    if (counter?.jobs !== known) await this.#recover(known);
    return { first: Number(counter?.last) - count + 1, now: Number(counter?.at) };
  }

  /** The names that have jobs in these states, at one seek each. */
  async namesIn(queue: string, states: readonly StoredState[]): Promise<string[]> {
    // A pipeline seeks from name to name only within one state.
    const filters = this.settings.strict
      ? states.map((state) => ({ queue, state }))
      : [{ queue, state: { $in: states } }];
    const names = await Promise.all(filters.map((filter) => this.distinct(this.jobs, 'name', filter)));
    return [...new Set(names.flat())];
  }

  /** The values of a field that holds text. The command of this name is not in the Stable API. */
  async distinct<T extends Document>(
    collection: Collection<T>,
    field: string,
    filter: Filter<T> = {},
  ): Promise<string[]> {
    if (!this.settings.strict) return collection.distinct(field, filter);
    const groups = collection.aggregate<{ _id: string }>([
      { $match: filter },
      { $group: { _id: `$${field}` } },
    ]);
    return (await groups.toArray()).map(({ _id }) => _id);
  }

  /**
   * The rows of many pipelines on one collection, in one round trip for some thousands. They cannot name their index, so
   * each must have one that alone gives its filter, order and fields.
   */
  async each<Row extends Document>(
    pipelines: readonly Document[][],
    collection: Pick<Collection, 'collectionName' | 'aggregate'> = this.jobs,
  ): Promise<Row[][]> {
    const coll = collection.collectionName;
    const unite = ([first = [], ...rest]: Document[][]) => [
      ...first,
      ...rest.map((pipeline) => ({ $unionWith: { coll, pipeline } })),
    ];
    const tagged = pipelines.map((pipeline, at) => [...pipeline, { $replaceWith: { at, row: '$$ROOT' } }]);
    const pages = pipelines.map((): Row[] => []);
    for (const some of slices(tagged, UNITED * UNITED)) {
      const pipeline = unite(Array.from(slices(some, UNITED), unite));
      const rows = await collection
        .aggregate<{ at: number; row: Row }>(pipeline, { batchSize: 100_000 })
        .toArray();
      for (const { at, row } of rows) pages[at]?.push(row);
    }
    return pages;
  }

  /** Resolves once all that could be read before the call is durable, whoever wrote it. */
  async sync(): Promise<void> {
    await this.meta.updateOne({ _id: 'syncs' }, { $inc: { last: 1 } }, { upsert: true });
  }

  async #readJobsUuid(): Promise<string> {
    const [jobs] = await this.db
      .listCollections({ name: this.jobs.collectionName }, { nameOnly: false })
      .toArray();
    return String(jobs?.info?.uuid);
  }

  /** Calls that overlap see the same loss, and share one report. */
  async #recover(lost: string): Promise<void> {
    if (this.#jobsUuid !== lost) return;
    const { label, report } = this.settings;
    const message =
      `${label} has lost data that it had accepted: the database "${this.db.databaseName}" or its collections ` +
      'were dropped. Jobs may be gone, so check what needs adding again. The mill goes on with what is left.';
    this.#recovering ??= this.prepare()
      .then(() => report?.(new StoreError(message, { transient: false })))
      .finally(() => {
        this.#recovering = undefined;
      });
    await this.#recovering;
  }
}

/** A call failed after it was committed. Whatever the cause, it may yet be finished. */
export class UnfinishedError extends Error {}

export const isDuplicateKey = (error: unknown): boolean => (error as MongoServerError).code === 11000;

/** For a bulk write that may break a unique index: its result if that is all that went wrong. */
export function refusedIn(error: MongoBulkWriteError): BulkWriteResult {
  const errors = [error.writeErrors ?? []].flat();
  if (errors.length === 0 || !errors.every(isDuplicateKey) || error.result.getWriteConcernError())
    throw error;
  return error.result;
}

export function groupBy<T, Key>(items: readonly T[], keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

export function* slices<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let from = 0; from < items.length; from += size) yield items.slice(from, from + size);
}
