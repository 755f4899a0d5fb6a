import assert from 'node:assert/strict';
import { journaled } from './journal-probe.js';
import { family, HOUR, newJob, newJobs, numbersTo } from './samples.js';

export const journalEvents = [
  journaled('the events of each job are numbered from 1, in the order of posting', async (journal, store) => {
    await store.add(newJobs('j', 2));
    const posts = numbersTo(24).map((n) => ({ id: `j${n % 2}`, key: `${99 - n}`, text: `${n}` }));
    assert.deepEqual(await journal.journals.post(posts.slice(0, 21), 100), Array(21).fill('posted'));
    await journal.journals.post(posts.slice(21), 100);
    for (const id of ['j0', 'j1']) {
      const texts = posts.filter((post) => post.id === id).map(({ text }) => text);
      assert.deepEqual(await journal.events(id), texts);
    }
  }),

  journaled('a post is taken in every unfinished state, and in no other', async (journal, store) => {
    const settled = ['completed', 'failed', 'dead', 'cancelled', 'retrying'] as const;
    await store.add([...settled, 'claimed'].map((id) => newJob(id)));
    for (const state of settled) await store.work(state);
    await store.claimOne();
    await store.add(family('blocked', ['waiting']), newJob('delayed', { state: 'delayed', delay: HOUR }));
    const unfinished = ['retrying', 'claimed', 'blocked', 'waiting', 'delayed'] as const;
    const final = settled.slice(0, 4);
    const posts = ['nobody', ...final, ...unfinished].map((id) => ({ id, key: 'k', text: id }));
    assert.deepEqual(await journal.journals.post(posts, 10), [
      'unknown',
      ...final.map(() => 'finished'),
      ...unfinished.map(() => 'posted'),
    ]);
    for (const id of final) assert.equal(await journal.page(id), undefined);
    for (const id of unfinished) {
      assert.deepEqual(await journal.events(id), [id]);
      await journal.expectState(id, id);
    }
    await store.add(newJob('nobody'));
    assert.equal(await journal.page('nobody'), undefined);
  }),

  journaled('a job is full at its most events beyond those taken', async (journal) => {
    const job = await journal.start('a');
    assert.deepEqual(await journal.post('a', ['p', 'q', 'r'], 2), ['posted', 'posted', 'full']);
    await journal.write(job, [], { taken: 1 });
    await journal.write(job, [], { taken: 0 });
    assert.deepEqual(await journal.post('a', ['s', 'r'], 2), ['posted', 'full']);
    assert.deepEqual(await journal.post('a', ['r'], 3), ['posted']);
    assert.deepEqual(await journal.events('a'), ['p', 'q', 's', 'r']);
  }),

  journaled('a call can post a thousand events', async (journal, store) => {
    await store.add(newJob('a'));
    const keys = numbersTo(1001).map(String);
    assert.deepEqual(await journal.post('a', keys), [...Array(1000).fill('posted'), 'full']);
    assert.deepEqual(await journal.events('a'), keys.slice(0, 1000));
  }),

  journaled(
    'the repeat of a post is posted, though the job is full or has finished',
    async (journal, store) => {
      const job = await journal.start('a');
      assert.deepEqual(await journal.post('a', ['x', 'x', 'y', 'x'], 2), Array(4).fill('posted'));
      assert.deepEqual(await journal.journals.post([{ id: 'a', key: 'y', text: 'other' }], 2), ['posted']);
      await journal.write(job, [], { taken: 2 });
      assert.deepEqual(await journal.post('a', ['x']), ['posted']);
      await store.settle(job, 'completed');
      assert.deepEqual(await journal.post('a', ['z', 'y']), ['finished', 'posted']);
      assert.deepEqual(await journal.events('a'), ['x', 'y']);
    },
  ),

  journaled('the keys of posts are told apart letter for letter, and by job', async (journal, store) => {
    const long = 'k'.repeat(63);
    const odd = ['k', 'K', 'k ', '1', '01', 'a.b', '$a', '__proto__', `'"\\%,:{}`, 'ended', 'taken'];
    const keys = [...odd, `${long}1`, `${long}2`];
    await store.add(newJobs('j', 2));
    for (const id of ['j0', 'j1', 'j0']) await journal.post(id, keys);
    for (const id of ['j0', 'j1']) assert.deepEqual(await journal.events(id), keys);
  }),
];
