import type {
  JournalEntry,
  JournalPage,
  JournalQuery,
  Journals,
  JournalWrite,
  Post,
  Posted,
  Wake,
} from '../journal.js';
import { isFinal, isLeased, type StoredJob } from '../stored-job.js';

interface Journal {
  /** By number. */
  readonly entries: JournalEntry[];
  readonly events: JournalEntry[];
  readonly keys: Set<string>;
  taken: number;
  ended: number;
  wake: Wake | undefined;
}

/** What journals need of the jobs. */
interface JournalsHost {
  find(id: string): StoredJob | undefined;
  /** Makes a delayed job due now. */
  wake(job: StoredJob): void;
}

/** The index of the first entry whose number is above this. */
function indexAfter(entries: readonly JournalEntry[], number: number): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((entries[middle] as JournalEntry).number > number) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class MemoryJournals implements Journals {
  readonly #journals = new Map<StoredJob, Journal>();

  constructor(private readonly host: JournalsHost) {}

  async write(writes: readonly JournalWrite[]): Promise<string[]> {
    const lost: string[] = [];
    for (const { job, entries, drop, taken, resetsAttempts } of writes) {
      if (!isLeased(job.state)) {
        lost.push(job.id);
        continue;
      }
      const journal = this.#of(job);
      for (const entry of entries) {
        const index = indexAfter(journal.entries, entry.number);
        if (journal.entries[index - 1]?.number !== entry.number) journal.entries.splice(index, 0, entry);
      }
      // From the end, where removing an item moves the fewest others.
      for (const number of drop.toSorted((a, b) => b - a)) {
        const index = indexAfter(journal.entries, number) - 1;
        if (journal.entries[index]?.number === number) journal.entries.splice(index, 1);
      }
      journal.taken = Math.max(journal.taken, taken);
      if (resetsAttempts) job.attempts = 0;
    }
    return lost;
  }

  async post(posts: readonly Post[], most: number): Promise<Posted[]> {
    return posts.map(({ id, key, text }) => {
      const job = this.host.find(id);
      if (!job) return 'unknown';
      if (this.#journals.get(job)?.keys.has(key)) return 'posted';
      if (isFinal(job.state)) return 'finished';
      const journal = this.#of(job);
      if (journal.events.length - journal.taken >= most) return 'full';
      journal.keys.add(key);
      journal.events.push({ number: journal.events.length + 1, text });
      this.#wakeIfMet(job, journal);
      return 'posted';
    });
  }

  async read(queries: readonly JournalQuery[], bytes: number): Promise<(JournalPage | undefined)[]> {
    return queries.map(({ id, afterEntry, afterEvent }) => {
      const job = this.host.find(id);
      const journal = job && this.#journals.get(job);
      if (!journal) return undefined;
      let [size, more] = [0, false];
      const pageOf = (all: readonly JournalEntry[], after: number) => {
        const from = indexAfter(all, after);
        let to = from;
        for (; to < all.length && (size < bytes || size === 0); to++)
          size += Buffer.byteLength((all[to] as JournalEntry).text);
        more ||= to < all.length;
        return all.slice(from, to);
      };
      const entries = pageOf(journal.entries, afterEntry);
      const events = pageOf(journal.events, afterEvent);
      return { entries, events, more, ended: journal.ended };
    });
  }

  /** A job has been settled as `delayed`. */
  suspended(job: StoredJob, wake: Wake | undefined): void {
    const journal = this.#of(job);
    journal.wake = wake;
    this.#wakeIfMet(job, journal);
  }

  /** Returns whether the job had a wake. */
  dropWake(job: StoredJob): boolean {
    const journal = this.#journals.size > 0 ? this.#journals.get(job) : undefined;
    if (!journal?.wake) return false;
    journal.wake = undefined;
    return true;
  }

  /** A job with a parent has become final. */
  childEnded(child: StoredJob): void {
    const parent = this.#journals.size > 0 ? this.host.find(child.parent) : undefined;
    const journal = parent && this.#journals.get(parent);
    if (!journal) return;
    journal.ended++;
    this.#wakeIfMet(parent, journal);
  }

  delete(job: StoredJob): void {
    if (this.#journals.size > 0) this.#journals.delete(job);
  }

  #of(job: StoredJob): Journal {
    let journal = this.#journals.get(job);
    if (!journal) {
      journal = { entries: [], events: [], keys: new Set(), taken: 0, ended: 0, wake: undefined };
      this.#journals.set(job, journal);
    }
    return journal;
  }

  #wakeIfMet(job: StoredJob, journal: Journal): void {
    const { wake, events, ended } = journal;
    if (job.state !== 'delayed' || !wake || (events.length < wake.events && ended < wake.children)) return;
    journal.wake = undefined;
    this.host.wake(job);
  }
}
