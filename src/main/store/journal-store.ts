import type { SentEvent } from '../../shared/steps/entries.js';
import { MAX_UNREAD_EVENTS } from '../../shared/steps/limits.js';
import { answerWithin } from '../drivers/deadline.js';
import type { Driver } from '../drivers/driver.js';
import { demandJournals } from '../drivers/features.js';
import {
  type JournalPage,
  type JournalQuery,
  type Journals,
  type JournalWrite,
  NOTHING_AFTER,
  type Post,
  type Posted,
} from '../drivers/journal.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { retryTransient } from '../runtime/retry-transient.js';
import { BATCH_BYTES, oncePerJob } from './batches.js';
import type { Filed, JournalReader } from './journal-text.js';
import { SharedCalls } from './shared-calls.js';

/** Makes a call again while the store is out of reach, for as long as its caller can wait. */
export type Retry = <Answer>(call: () => Promise<Answer>) => Promise<Answer>;

const weighWrites = () =>
  oncePerJob<JournalWrite>(({ entries }) => entries.reduce((sum, { text }) => sum + text.length, 0));

/** The journals of one store. The calls of all jobs, senders and watchers are shared. */
export class JournalStore {
  readonly #writes = new SharedCalls(async (writes: JournalWrite[]) => {
    const lost = new Set(await this.#journals.write(writes));
    return writes.map(({ job }) => !lost.has(job.id));
  }, weighWrites);
  /** One at a time, so that events keep the order of their calls. */
  readonly #posts = new SharedCalls(
    (posts: Post[]) => retryTransient(() => this.#journals.post(posts, MAX_UNREAD_EVENTS)),
    () => (post) => post.text.length,
    1,
  );
  readonly #reads = new SharedCalls((queries: JournalQuery[]) =>
    this.#journals.read(queries, Math.ceil(BATCH_BYTES / queries.length)),
  );
  readonly #lookUps = new SharedCalls(async (ids: string[]) => {
    const jobs = await this.driver.records.get([...new Set(ids)], { brief: true });
    const found = new Map(jobs.map((job) => [job.id, job]));
    return ids.map((id) => found.get(id));
  });

  /** By job as it was claimed. */
  readonly #firstPages = new WeakMap<StoredJob, JournalPage>();
  readonly #without = new WeakSet<StoredJob>();

  constructor(private readonly driver: Driver) {}

  get #journals(): Journals {
    return demandJournals(this.driver, 'Using steps');
  }

  /** One try. Resolves to whether the job's token held. */
  write(write: JournalWrite): Promise<boolean> {
    return this.#writes.ask(write);
  }

  post(post: Post): Promise<Posted> {
    return this.#posts.ask(post);
  }

  /** One try for a job's brief record. */
  lookUp(id: string): Promise<StoredJob | undefined> {
    return this.#lookUps.ask(id);
  }

  /**
   * Reads the beginnings of the journals of jobs that have just been claimed, so that most wait for nothing once they
   * have their permit and their lane. Whatever has not come within `patience` is read when its job starts.
   */
  async readAhead(jobs: readonly StoredJob[], patience: number): Promise<void> {
    const reads = jobs.map(async (job) => {
      const page = await this.#reads.ask({ id: job.id, afterEntry: 0, afterEvent: NOTHING_AFTER });
      return () => (page ? this.#firstPages.set(job, page) : this.#without.add(job));
    });
    // An answer that came later could be older than the job's own writes.
    for (const keep of await answerWithin(patience, Promise.all(reads)).catch(() => [])) keep();
  }

  /** Whether a claimed job is known to have had no journal. */
  hadNone(job: StoredJob): boolean {
    return this.#without.has(job);
  }

  /** All that the reader has not seen. For the first read of a `claimed` job, that may be here already. */
  async read(
    reader: JournalReader,
    retry: Retry = retryTransient,
    claimed?: StoredJob,
  ): Promise<{ entries: Filed[]; events: SentEvent[] }> {
    const first = claimed && this.#firstPages.get(claimed);
    if (claimed) this.#firstPages.delete(claimed);
    const taken = first ? [reader.take(first)] : [];
    for (let more = first?.more ?? true; more; ) {
      const { id, afterEntry, afterEvent } = reader;
      const page: JournalPage | undefined = await retry(() =>
        this.#reads.ask({ id, afterEntry, afterEvent }),
      );
      if (page) taken.push(reader.take(page));
      more = page?.more ?? false;
    }
    return {
      entries: taken.flatMap(({ entries }) => entries),
      events: taken.flatMap(({ events }) => events),
    };
  }
}
