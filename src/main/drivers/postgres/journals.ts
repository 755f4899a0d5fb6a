import type {
  JournalEntry,
  JournalPage,
  JournalQuery,
  Journals,
  JournalWrite,
  Post,
  Posted,
} from '../journal.js';
import type { Database } from './database.js';
import { inParts } from './parts.js';
import { asRoom, listOf, positionsOf } from './rows.js';
import type { Upkeep } from './upkeep.js';

/** It stores one step or checkpoint, and no more. */
const isPlain = ({ entries, drop, resetsAttempts, resetsLost }: JournalWrite): boolean =>
  entries.length === 1 && drop.length <= 1 && !resetsAttempts && !resetsLost;

export class PostgresJournals implements Journals {
  constructor(
    private readonly database: Database,
    private readonly upkeep: Upkeep,
  ) {}

  async write(writes: readonly JournalWrite[]): Promise<string[]> {
    const [write] = writes;
    const entry = write?.entries[0];
    if (!entry || writes.length > 1 || !isPlain(write)) return this.#writeBatch(writes);
    const { job, taken, drop } = write;
    const values = [job.position, Number(job.token), taken, entry.number, entry.text, drop[0]];
    const [row] = await this.upkeep.write('write_entry', ...values);
    return row?.[0] === 't' ? [] : [job.id];
  }

  async #writeBatch(writes: readonly JournalWrite[]): Promise<string[]> {
    // Rows are locked as they are reached, and one order for everyone rules out a deadlock.
    const sorted = writes.toSorted((a, b) => a.job.position - b.job.position);
    const added = { owners: [] as number[], numbers: [] as number[], texts: [] as string[] };
    const dropped = { owners: [] as number[], numbers: [] as number[] };
    for (const { job, entries, drop } of sorted) {
      for (const { number, text } of entries) {
        added.owners.push(job.position);
        added.numbers.push(number);
        added.texts.push(text);
      }
      for (const number of drop) {
        dropped.owners.push(job.position);
        dropped.numbers.push(number);
      }
    }
    const rows = await this.upkeep.write(
      'write_journals',
      positionsOf(sorted),
      listOf(sorted.map(({ job }) => Number(job.token))),
      listOf(sorted.map(({ taken }) => taken)),
      listOf(sorted.map(({ resetsAttempts }) => resetsAttempts)),
      listOf(sorted.map(({ resetsLost }) => resetsLost)),
      listOf(added.owners),
      listOf(added.numbers),
      added.texts,
      listOf(dropped.owners),
      listOf(dropped.numbers),
    );
    if (rows.length === 0) return [];
    const lost = new Set(rows.map(([position]) => Number(position)));
    return writes.filter(({ job }) => lost.has(job.position)).map(({ job }) => job.id);
  }

  async post(posts: readonly Post[], most: number): Promise<Posted[]> {
    const answers: Posted[] = [];
    for (const part of inParts(posts, ({ text }) => text.length)) {
      const columns = (['id', 'key', 'text'] as const).map((field) => part.map((post) => post[field]));
      for (const [answer] of await this.upkeep.write('post_events', ...columns, most))
        answers.push(answer as Posted);
    }
    return answers;
  }

  async read(queries: readonly JournalQuery[], bytes: number): Promise<(JournalPage | undefined)[]> {
    const rows = await this.database.call(
      'read_journals',
      queries.map(({ id }) => id),
      listOf(queries.map(({ afterEntry }) => afterEntry)),
      listOf(queries.map(({ afterEvent }) => afterEvent)),
      asRoom(bytes),
    );
    const pages: (JournalPage | undefined)[] = queries.map(() => undefined);
    let entries: JournalEntry[] = [];
    let events: JournalEntry[] = [];
    for (const [place, kind, number, text] of rows) {
      if (kind === 'entry' || kind === 'event') {
        (kind === 'entry' ? entries : events).push({ number: Number(number), text: text ?? '' });
      } else {
        pages[Number(place)] = { entries, events, more: kind === 'more', ended: Number(number) };
        [entries, events] = [[], []];
      }
    }
    return pages;
  }
}
