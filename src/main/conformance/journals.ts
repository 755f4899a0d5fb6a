import assert from 'node:assert/strict';
import { MAX_ENTRY_BYTES } from '../drivers/journal.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { type JournalProbe, journaled } from './journal-probe.js';
import { assertSameItems, type Probe } from './probe.js';
import { AWKWARD_JSON, AWKWARD_NAMES, HOUR, journalWrite, newJob, newJobs, numbersTo } from './samples.js';

const NONE = Number.MAX_SAFE_INTEGER;

/** Leases run out only in a durable store. */
const lapsing = (name: string, body: (journal: JournalProbe, store: Probe) => Promise<void>) =>
  journaled(name, body, 'durable');

/** Lets a job's lease run out, and takes it back. */
async function lapse(store: Probe, job: StoredJob): Promise<void> {
  await store.driver.extend([{ job, startedAt: 0, trail: undefined }], 1);
  await store.pollUntil(job.id, 'waiting');
}

const DELETIONS: Record<string, (store: Probe, job: StoredJob) => Promise<unknown>> = {
  discarded: (store, job) => store.settle(job, 'completed', { discard: true }),
  removed: async (store, job) => {
    await store.records.cancel([job.id]);
    await store.records.remove([job.id]);
  },
  trimmed: async (store, job) => {
    await store.settle(job, 'failed', { finishedAt: Date.now() - HOUR });
    await store.trim({ count: 0 });
  },
  'trimmed as a dead letter': async (store, job) => {
    await store.settle(job, 'dead', { finishedAt: Date.now() - HOUR });
    await store.trim({ of: 'dead', count: 0 });
  },
};

export const journals = [
  journaled('a job has a journal from its first write or event on', async (journal, store) => {
    await store.add(newJobs('j', 4));
    const [empty, written] = (await store.claim({ count: 3 })) as [StoredJob, StoredJob];
    await journal.write(empty);
    await journal.write(written, [1]);
    await journal.post('j3', ['a']);
    const ids = ['j3', 'j2', 'nobody', 'j1', 'j0'];
    const queries = ids.map((id) => ({ id, afterEntry: 0, afterEvent: 0 }));
    const nothing = { entries: [], events: [], more: false, ended: 0 };
    assert.deepEqual(await journal.journals.read(queries, 1000), [
      { ...nothing, events: [{ number: 1, text: 'a' }] },
      undefined,
      undefined,
      { ...nothing, entries: [{ number: 1, text: 'entry 1' }] },
      nothing,
    ]);
  }),

  journaled('writes append entries, and drop earlier ones that may be gone', async (journal) => {
    const job = await journal.start('a');
    await journal.write(job, [1, 2, 9]);
    await journal.write(job, [10, 11], { drop: [9, 1] });
    assert.deepEqual(await journal.numbers('a'), [2, 10, 11]);
    await journal.write(job, [], { drop: [1, 10] });
    assert.deepEqual(await journal.numbers('a'), [2, 11]);
    await journal.write(job, [], { drop: [2, 11] });
    assert.deepEqual(await journal.numbers('a'), []);
  }),

  journaled('entries keep their order and their numbers, however large', async (journal) => {
    const numbers = [9, 10, 100, 2 ** 31, 2 ** 32 + 1, 1e15, 1e15 + 1, NONE - 2, NONE - 1, NONE];
    const job = await journal.start('a');
    await journal.write(job, numbers.slice(0, -1));
    await journal.write(job, [NONE], { drop: [1e15, NONE - 2] });
    const left = numbers.filter((number) => number !== 1e15 && number !== NONE - 2);
    assert.deepEqual((await journal.read('a', 1)).entries, journalWrite(job, left).entries);
  }),

  journaled('entries and events keep their text, under any id', async (journal, store) => {
    const texts = [...AWKWARD_NAMES, AWKWARD_JSON, '', '1 2:3', 'same', 'same'];
    const textsOf = (id: string) => [id, ...texts].map((text, index) => ({ number: index + 1, text }));
    await store.add([...AWKWARD_NAMES, 'a', 'a:1'].map((id) => newJob(id)));
    const jobs = await store.claim();
    await journal.journals.write(jobs.map((job) => journalWrite(job, [], { entries: textsOf(job.id) })));
    for (const { id } of jobs) {
      const posts = textsOf(id).map(({ number, text }) => ({ id, key: `${number}`, text }));
      await journal.journals.post(posts, 1000);
    }
    for (const { id } of jobs)
      assert.deepEqual(await journal.read(id), { entries: textsOf(id), events: textsOf(id) });
  }),

  journaled('a call can have 8 MB, and a journal more than that', async (journal) => {
    const job = await journal.start('a');
    const text = 'é"\\'.repeat(MAX_ENTRY_BYTES / 4);
    const entries = numbersTo(18).map((number) => ({ number, text }));
    for (const from of [0, 8, 16]) await journal.write(job, [], { entries: entries.slice(from, from + 8) });
    assert.deepEqual(await journal.journals.post([{ id: 'a', key: 'k', text }], 1), ['posted']);
    const found = await journal.read('a');
    assert.deepEqual(
      [...found.entries, ...found.events].map((each) => each.text === text),
      Array(19).fill(true),
    );
  }),

  journaled('a write can have thousands of entries, and drop thousands', async (journal) => {
    const job = await journal.start('a');
    await journal.write(job, numbersTo(10_000));
    assert.deepEqual(await journal.numbers('a'), numbersTo(10_000));
    await journal.write(job, [10_001], { drop: numbersTo(9999) });
    assert.deepEqual(await journal.numbers('a'), [10_000, 10_001]);
  }),

  journaled('a page stops at its bytes of UTF-8, and has events only after the entries', async (journal) => {
    const job = await journal.start('a');
    const all = [1, 30, 2, 2, 9, 9, 40, 1].map((length, index) => ({
      number: index + 1,
      text: '糸'.repeat(length),
    }));
    const posts = all.map(({ number, text }) => ({ id: 'a', key: `${number}`, text }));
    await journal.journals.post(posts, 1000);
    await journal.write(job, [], { entries: all });
    for (const bytes of [1, 12, 50, 93, 282, 283, 400])
      assert.deepEqual(await journal.read('a', bytes), { entries: all, events: all });
  }),

  journaled('each query gets only what is after its numbers', async (journal) => {
    const job = await journal.start('a');
    await journal.write(job, [2, 4, 6]);
    await journal.post('a', ['x', 'y', 'z']);
    const after = [
      [3, 2],
      [4, NONE],
      [NONE, 1],
      [6, 3],
      [NONE, NONE],
    ] as const;
    const queries = after.map(([afterEntry, afterEvent]) => ({ id: 'a', afterEntry, afterEvent }));
    const found = (await journal.journals.read(queries, 1000)).map((page) =>
      [...(page?.entries ?? []), ...(page?.events ?? [])].map(({ text }) => text).join(),
    );
    assert.deepEqual(found, ['entry 4,entry 6,z', 'entry 6', 'y,z', '', '']);
  }),

  journaled(
    'a write whose lease has ended changes nothing, and holds back no other',
    async (journal, store) => {
      const states = ['completed', 'dead', 'retrying', 'delayed', 'waiting'] as const;
      await store.add([...states, 'cancelled', 'gone', 'bare', 'held'].map((id) => newJob(id)));
      const jobs = await store.claim();
      for (const job of jobs) if (job.id !== 'bare') await journal.write(job, [1]);
      const wake = { events: Infinity, children: Infinity };
      for (const [index, state] of states.entries())
        await store.settle(jobs[index] as StoredJob, state, {
          attempts: 2,
          ...(state === 'delayed' && { wake }),
        });
      await store.records.cancel(['cancelled', 'gone', 'bare']);
      await store.records.remove(['gone']);
      const lost = await journal.journals.write(jobs.map((job) => journalWrite(job, [2], { drop: [1] })));
      assertSameItems(lost, [...states, 'cancelled', 'gone', 'bare']);
      for (const id of [...states, 'cancelled']) assert.deepEqual(await journal.numbers(id), [1]);
      for (const id of ['gone', 'bare']) assert.equal(await journal.page(id), undefined);
      assert.deepEqual(await journal.numbers('held'), [2]);
    },
  ),

  lapsing('a write renews no lease, and holds until the lease is taken back', async (journal, store) => {
    await store.add(newJob('a'));
    const job = await store.claimOne({ lease: 1 });
    await store.pass(5);
    await journal.write(job, [1]);
    await store.poll();
    await store.expect('a', { state: 'waiting', lost: 1 });
    assert.deepEqual(await journal.journals.write([journalWrite(job, [2])]), ['a']);
    assert.deepEqual(await journal.numbers('a'), [1]);
  }),

  lapsing('an old token cannot write once the job has a new lease', async (journal, store) => {
    await store.add(newJob('a'));
    await store.work('waiting', { attempts: 2 });
    const old = await store.claimOne();
    await journal.write(old, [1]);
    await journal.post('a', ['x']);
    await lapse(store, old);
    const job = await store.claimOne();
    const stale = journalWrite(old, [2], { drop: [1], taken: 1, resetsAttempts: true });
    assert.deepEqual(await journal.journals.write([stale]), ['a']);
    await store.expect('a', { attempts: 2, lost: 1 });
    assert.deepEqual(await journal.post('a', ['y'], 1), ['full']);
    await journal.write(job, [3]);
    assert.deepEqual(await journal.numbers('a'), [1, 3]);
  }),

  journaled('the repeat of a write, however late, at most brings back what was dropped', async (journal) => {
    const job = await journal.start('a');
    await journal.post('a', ['x', 'y']);
    const first = () => journal.write(job, [1, 2], { taken: 1 });
    await first();
    await first();
    assert.deepEqual(await journal.numbers('a'), [1, 2]);
    await journal.write(job, [3], { drop: [1], taken: 2 });
    await journal.write(job, [3], { drop: [1], taken: 2 });
    assert.deepEqual(await journal.numbers('a'), [2, 3]);
    await first();
    assert.match((await journal.numbers('a')).join(), /^(1,)?2,3$/);
    assert.deepEqual(await journal.post('a', ['z', 'one too many'], 1), ['posted', 'full']);
  }),

  journaled(
    'a write resets attempts if it is told to, and leaves the rest of the job',
    async (journal, store) => {
      await store.add(newJob('a', { data: '1' }));
      await store.work('waiting', { attempts: 3, error: '"oops"' });
      const job = await store.claimOne();
      await store.driver.extend([{ job, startedAt: 5, trail: '[1]' }], HOUR);
      await journal.write(job, [1]);
      await store.expect('a', { attempts: 3 });
      await journal.write(job, [2], { resetsAttempts: true });
      const rest = { state: 'running', startedAt: 5, trail: '[1]', data: '1', error: '"oops"' } as const;
      await store.expect('a', { attempts: 0, ...rest });
      await store.driver.extend([{ job, startedAt: 5, trail: '[2]' }], HOUR);
      await store.expect('a', { attempts: 0 });
      assert.deepEqual(await store.settle(job, 'retrying'), []);
      await store.expect('a', { attempts: 1 });
    },
  ),

  lapsing('attempts and lost leases are reset apart, and for good', async (journal, store) => {
    await store.add(newJobs('j', 3));
    for (const job of await store.claim()) await store.settle(job, 'waiting', { attempts: 2 });
    for (const job of await store.claim()) await lapse(store, job);
    const [first, second, third] = (await store.claim()) as [StoredJob, StoredJob, StoredJob];
    await journal.write(first, [1], { resetsLost: true });
    await journal.write(second, [1], { resetsAttempts: true });
    await journal.write(third, [], { resetsAttempts: true, resetsLost: true });
    await store.expect('j0', { attempts: 2, lost: 0 });
    await store.expect('j1', { attempts: 0, lost: 1 });
    await store.settle(first, 'waiting');
    await lapse(store, second);
    await lapse(store, third);
    const counts = (await store.claim()).map(({ attempts, lost }) => `${attempts} ${lost}`);
    assert.deepEqual(counts, ['2 0', '0 2', '0 1']);
  }),

  journaled('a journal outlasts retries, death, revival and completion', async (journal, store) => {
    const job = await journal.start('a');
    await journal.write(job, [1], { taken: 0 });
    await journal.post('a', ['x']);
    await store.settle(job, 'retrying', { delay: 1 });
    await store.pollUntil('a', 'waiting');
    const retried = await store.claimOne();
    await journal.write(retried, [2], { taken: 1 });
    await store.settle(retried, 'dead');
    await store.trim({ count: 0 });
    assert.deepEqual(await journal.numbers('a'), [1, 2]);
    await store.records.revive(['a']);
    assert.deepEqual(await journal.post('a', ['x', 'y', 'z'], 1), ['posted', 'posted', 'full']);
    const revived = await store.claimOne();
    await journal.write(revived, [3]);
    await store.settle(revived, 'completed');
    await store.trim({});
    assert.deepEqual(await journal.numbers('a'), [1, 2, 3]);
    assert.deepEqual(await journal.events('a'), ['x', 'y']);
  }),

  ...Object.entries(DELETIONS).map(([how, remove]) =>
    journaled(`a journal goes when its job is ${how}, and a later job has none`, async (journal, store) => {
      const old = await journal.start('a');
      await journal.post('a', ['x', 'y']);
      await journal.write(old, [1, 5], { taken: 2 });
      await store.add(newJob('child', { parent: 'a' }));
      await store.work('completed');
      await store.poll();
      await remove(store, old);
      assert.equal(await journal.page('a'), undefined);
      assert.deepEqual(await journal.post('a', ['x', 'z']), ['unknown', 'unknown']);

      const job = await journal.start('a');
      assert.deepEqual(await journal.journals.write([journalWrite(old, [6])]), ['a']);
      assert.equal(await journal.page('a'), undefined);
      await journal.write(job, [], { entries: [{ number: 1, text: 'new' }] });
      assert.deepEqual(await journal.post('a', ['y', 'z'], 1), ['posted', 'full']);
      await store.trim({});
      assert.deepEqual(await journal.read('a'), {
        entries: [{ number: 1, text: 'new' }],
        events: [{ number: 1, text: 'y' }],
      });
      assert.equal(await journal.ended('a'), 0);
    }),
  ),

  journaled(
    'a journal of events alone goes with its job, though they came after the claim',
    async (journal, store) => {
      const job = await journal.start('a');
      await journal.post('a', ['x']);
      await store.settle(job, 'completed', { discard: true });
      await store.add(newJob('a'));
      assert.equal(await journal.page('a'), undefined);
      await journal.post('a', ['y', 'x']);
      assert.deepEqual(await journal.events('a'), ['y', 'x']);
    },
  ),
];
