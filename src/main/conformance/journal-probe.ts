import assert from 'node:assert/strict';
import type { Settlement } from '../drivers/driver.js';
import type { JournalEntry, JournalPage, Journals, JournalWrite, Posted, Wake } from '../drivers/journal.js';
import type { NewJob, StoredJob } from '../drivers/stored-job.js';
import { type ConformanceCase, type Connect, type Need, shared } from './case.js';
import type { Probe } from './probe.js';
import { journalWrite, newJob } from './samples.js';

const bytesOf = (all: readonly JournalEntry[]): number =>
  all.reduce((sum, { text }) => sum + Buffer.byteLength(text), 0);

/** A driver's journals, with the defaults and loops that the cases would otherwise repeat. */
export class JournalProbe {
  readonly journals: Journals;

  constructor(readonly store: Probe) {
    assert.ok(store.driver.journals);
    this.journals = store.driver.journals;
  }

  /** Adds a job and claims it. No other may be waiting. */
  async start(id: string, fields: Partial<NewJob> = {}): Promise<StoredJob> {
    await this.store.add(newJob(id, fields));
    const job = await this.store.claimOne({ queue: fields.queue ?? 'main' });
    assert.equal(job.id, id);
    return job;
  }

  /** Makes a write that must be accepted. */
  async write(job: StoredJob, numbers: readonly number[] = [], fields: Partial<JournalWrite> = {}) {
    assert.deepEqual(await this.journals.write([journalWrite(job, numbers, fields)]), []);
    if (fields.resetsAttempts) job.attempts = 0;
    if (fields.resetsLost) job.lost = 0;
  }

  /** Posts an event for each key, with the key as its text. */
  post(id: string, keys: readonly string[], most = 1000): Promise<Posted[]> {
    return this.journals.post(
      keys.map((key) => ({ id, key, text: key })),
      most,
    );
  }

  async page(id: string, afterEntry = 0, afterEvent = 0, bytes = 2 ** 23): Promise<JournalPage | undefined> {
    const pages = await this.journals.read([{ id, afterEntry, afterEvent }], bytes);
    assert.equal(pages.length, 1);
    return pages[0];
  }

  /** What is on every page. It checks the bounds of each. */
  async read(id: string, bytes = 2 ** 23): Promise<Pick<JournalPage, 'entries' | 'events'>> {
    const entries: JournalEntry[] = [];
    const events: JournalEntry[] = [];
    for (;;) {
      const page = await this.page(id, entries.at(-1)?.number, events.at(-1)?.number, bytes);
      assert.ok(page, `"${id}" has no journal.`);
      const all = [...page.entries, ...page.events];
      assert.ok(bytesOf(all.slice(0, -1)) < bytes, 'A page goes on after it has reached its bytes.');
      assert.ok(events.length === 0 || page.entries.length === 0, 'Events came while an entry was left.');
      assert.ok(all.length > 0 || !page.more, 'An empty page says that there may be more.');
      entries.push(...page.entries.map(({ number, text }) => ({ number, text })));
      events.push(...page.events.map(({ number, text }) => ({ number, text })));
      if (!page.more) return { entries, events };
    }
  }

  async numbers(id: string): Promise<number[]> {
    return (await this.read(id)).entries.map(({ number }) => number);
  }

  /** The texts of its events. It checks their numbers. */
  async events(id: string): Promise<string[]> {
    return (await this.read(id)).events.map(({ number, text }, index) => {
      assert.equal(number, index + 1);
      return text;
    });
  }

  /** Polls first, since the count may lag until then. */
  async ended(id: string): Promise<number> {
    await this.store.poll();
    const page = await this.page(id, Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
    assert.ok(page, `"${id}" has no journal.`);
    return page.ended;
  }

  /** Settles a job that has a journal as `delayed`, for an hour. */
  async suspend(job: StoredJob, wake: Partial<Wake>, fields: Partial<Settlement> = {}): Promise<void> {
    const all = { wake: { events: Infinity, children: Infinity, ...wake }, ...fields };
    assert.deepEqual(await this.store.settle(job, 'delayed', all), []);
  }

  /** Adds a job, gives it a journal and suspends it. */
  async addSuspended(id: string, wake: Partial<Wake>, fields: Partial<NewJob> = {}): Promise<void> {
    const job = await this.start(id, fields);
    await this.write(job, [1]);
    await this.suspend(job, wake);
  }

  /** Polls first, since waking may lag until then. */
  async expectState(id: string, state: StoredJob['state']): Promise<void> {
    await this.store.poll();
    await this.store.expect(id, { state });
  }
}

/** A case for drivers that have `journals`, and perhaps more. */
export const journaled = (
  name: string,
  body: (journal: JournalProbe, store: Probe, connect: Connect) => Promise<void>,
  alsoNeeds?: Need,
): ConformanceCase =>
  shared(alsoNeeds ? ['journals', alsoNeeds] : 'journals', name, async (connect) => {
    const store = await connect();
    await body(new JournalProbe(store), store, connect);
  });

/** A case with two callers: on two instances if the store is durable, or else on the one. */
export const journaledTwice = (
  name: string,
  body: (first: JournalProbe, second: JournalProbe) => Promise<void>,
): ConformanceCase =>
  journaled(name, async (first, store, connect) =>
    body(first, store.driver.traits.durable ? new JournalProbe(await connect()) : first),
  );
