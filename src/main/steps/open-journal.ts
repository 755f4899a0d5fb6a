import { now } from '../../shared/clock.js';
import { JobCancelledError } from '../../shared/errors.js';
import { toError } from '../../shared/failure.js';
import { type Entry, keyOfEntry, takenEvents } from '../../shared/steps/entries.js';
import type { Changes, Opened } from '../../shared/steps/protocol.js';
import { type JournalEntry, NOTHING_AFTER } from '../drivers/journal.js';
import { isTransient, persist } from '../runtime/retry-transient.js';
import { Serial } from '../runtime/serial.js';
import type { ClaimedJob } from '../scheduler/claimed-job.js';
import { isLeased } from '../scheduler/states.js';
import { takeBatch } from '../store/batches.js';
import { stampOf } from '../store/captured-in-data.js';
import type { Retry } from '../store/journal-store.js';
import { currentOf, JournalReader, textsOf } from '../store/journal-text.js';

/** The journal of a job that this process has claimed. It numbers the entries, and writes them in order. */
export class OpenJournal {
  /** The job was a dead letter, and has been retried. */
  readonly wasRevived: boolean;
  /** By key, the numbers under which each entry is stored. */
  readonly #numbers = new Map<string, readonly number[]>();
  readonly #writes = new Serial(() => this.#write());
  #last = 0;
  #unsent: JournalEntry[] = [];
  #drop: number[] = [];
  #taken = 0;
  /** What is unsent shows progress: a step also spares the job's attempts, and a checkpoint only its lost leases. */
  #progress: 'step' | 'checkpoint' | undefined;
  /** Once a write has failed, none follows it. */
  #failure: Error | undefined;

  constructor(private readonly claimed: ClaimedJob) {
    this.wasRevived = claimed.history.steps === 'dead';
  }

  /** Goes on for as long as the job is this process's. */
  readonly retry: Retry = (call) => {
    const { connection } = this.claimed;
    const goOn = (error: unknown) => {
      if (!isTransient(error)) return false;
      connection.failed(error);
      return connection.state !== 'closed' && isLeased(this.claimed.state);
    };
    return persist(call, goOn, connection.lease / 16);
  };

  /** It may be called again, for a job that begins again because its thread was lost. */
  async open(): Promise<Opened> {
    const { claimed } = this;
    const { connection, history, job } = claimed;
    await this.#writes.caughtUp();
    const reader = new JournalReader(job.id, 0, NOTHING_AFTER);
    const all = claimed.resumes ? (await connection.journals.read(reader, this.retry, job)).entries : [];
    const current = currentOf(all);
    const kept = new Set(current.values());
    this.#last = Math.max(this.#last, reader.afterEntry);
    this.#unsent = [];
    this.#drop = [...reader.strays, ...all.flatMap((filed) => (kept.has(filed) ? [] : filed.numbers))];
    this.#numbers.clear();
    for (const [key, { numbers }] of current) this.#numbers.set(key, numbers);
    history.waitingFor = undefined;
    const entries = await this.#ofThisData(Array.from(kept, ({ entry }) => entry));
    const time = now();
    return { entries, ended: reader.ended, origin: connection.time.toEpoch(time) - time };
  }

  /** A rerun has new data, for which the steps so far are no use. Only the events that they took stay taken. */
  async #ofThisData(entries: Entry[]): Promise<Entry[]> {
    const { job, connection } = this.claimed;
    const stamp = job.key && stampOf(job.data);
    if (stamp === (entries[0]?.type === 'origin' ? entries[0].stamp : '')) return entries;
    await connection.families.cancelChildrenIn(entries);
    const origin: Entry = { type: 'origin', stamp, value: JSON.stringify(takenEvents(entries)) };
    this.#enter({ entries: [origin], drop: [...this.#numbers.keys()], taken: 0 });
    return [origin];
  }

  async save(changes: Changes): Promise<void> {
    this.claimed.history.steps = 'stored';
    this.claimed.history.lapses = undefined;
    this.#enter(changes);
    await this.#writes.request();
    if (this.#failure) throw this.#failure;
  }

  #enter({ entries, drop, taken }: Changes): void {
    for (const key of drop) this.#forget(key);
    for (const entry of entries) {
      const key = keyOfEntry(entry);
      const numbers = textsOf(entry).map((text) => {
        this.#unsent.push({ number: ++this.#last, text });
        return this.#last;
      });
      this.#forget(key);
      this.#numbers.set(key, numbers);
      if (entry.type === 'checkpoint') this.#progress ??= 'checkpoint';
      else if (entry.type === 'step' && entry.state !== 'waiting') this.#progress = 'step';
    }
    this.#taken = Math.max(this.#taken, taken);
  }

  #forget(key: string): void {
    const numbers = this.#numbers.get(key);
    if (!numbers) return;
    this.#drop.push(...numbers);
    this.#numbers.delete(key);
  }

  /** An entry that was replaced before it was sent needs neither a write nor a drop. */
  #takeChanges(): { unsent: JournalEntry[]; drop: number[] } {
    const unsent = this.#unsent.splice(0);
    if (this.#drop.length === 0) return { unsent, drop: [] };
    const dropped = new Set(this.#drop.splice(0));
    return { unsent: unsent.filter(({ number }) => !dropped.delete(number)), drop: [...dropped] };
  }

  /** What replaces an entry is stored before that is dropped, or with it. */
  async #write(): Promise<void> {
    const { job, connection } = this.claimed;
    const progress = this.#progress;
    const taken = this.#taken;
    const { unsent, drop } = this.#takeChanges();
    this.#progress = undefined;
    try {
      while (unsent.length > 0 && !this.#failure) {
        const entries = takeBatch(unsent, Infinity, ({ text }) => 3 * text.length);
        const isLast = unsent.length === 0;
        const resetsAttempts = isLast && progress === 'step' && job.attempts > 0;
        const resetsLost = isLast && progress !== undefined && job.lost > 0;
        const write = { job, entries, drop: isLast ? drop : [], taken, resetsAttempts, resetsLost };
        if (!isLeased(this.claimed.state) || !(await this.retry(() => connection.journals.write(write)))) {
          connection.holder.recheck([job.id]);
          throw new JobCancelledError(`Job "${job.name}" was cancelled, or has gone to another worker.`);
        }
        if (resetsAttempts) job.attempts = 0;
        if (resetsLost) job.lost = 0;
      }
    } catch (error) {
      this.#failure = toError(error);
    }
  }
}
