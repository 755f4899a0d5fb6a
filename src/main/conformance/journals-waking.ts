import assert from 'node:assert/strict';
import type { StoredJob } from '../drivers/stored-job.js';
import { type JournalProbe, journaled } from './journal-probe.js';
import type { Probe } from './probe.js';
import { family, HOUR, newJob, newJobs, ofTenant, settlement } from './samples.js';

const flowing = (name: string, body: (journal: JournalProbe, store: Probe) => Promise<void>) =>
  journaled(name, body, 'flow');

/** Adds children in a queue of their own, and claims them. */
async function startChildren(store: Probe, parent: string, count: number): Promise<StoredJob[]> {
  await store.add(newJobs(`${parent} child `, count, { parent, queue: 'children' }));
  return store.claim({ queue: 'children' });
}

export const journalWaking = [
  journaled(
    'a job settled as delayed keeps its fields and its key until it is due',
    async (journal, store) => {
      const job = await journal.start('a', { key: 'k' });
      await journal.write(job);
      const fields = { attempts: 2, group: 'g', trail: '[1]', error: '"oops"' };
      await journal.suspend(job, { events: 1, children: 1 }, fields);
      const { ready, dueIn } = await store.poll();
      assert.ok(ready.length === 0 && dueIn > HOUR / 2 && dueIn <= HOUR + 1, `dueIn is ${dueIn}`);
      await store.expect('a', { state: 'delayed', ...fields });
      await store.expectCounts({ delayed: 1, retrying: 0, claimed: 0, waiting: 0 });
      assert.deepEqual(await store.list({ states: ['delayed'] }), ['a']);
      assert.deepEqual(await store.claim(), []);
      assert.deepEqual(await store.add(newJob('b', { key: 'k' })), [{ index: 0, id: 'a' }]);
      assert.deepEqual(await store.settle(job, 'completed'), [{ id: 'a', reason: 'lost' }]);
    },
  ),

  journaled(
    'a delayed job that nothing wakes becomes due, with a Wake or without',
    async (journal, store) => {
      await store.add(newJobs('j', 2));
      const [first, second] = (await store.claim()) as [StoredJob, StoredJob];
      for (const job of [first, second]) await journal.write(job);
      await journal.suspend(first, { events: 1 }, { delay: 20 });
      await store.settle(second, 'delayed', { delay: 0 });
      for (const id of ['j0', 'j1']) await store.pollUntil(id, 'waiting');
      assert.deepEqual(await store.claimIds(), ['j0', 'j1']);
    },
  ),

  journaled('the event that meets a Wake makes the job due now, in its old place', async (journal, store) => {
    await journal.addSuspended('a', { events: 3 });
    await journal.post('a', ['x', 'y', 'x']);
    await journal.expectState('a', 'delayed');
    const before = await store.pass(0);
    await journal.post('a', ['z']);
    assert.deepEqual(await store.poll(), { ready: [{ queue: 'main', priority: 0 }], dueIn: Infinity });
    const [dueAt, after] = [(await store.get('a'))?.dueAt ?? 0, await store.pass(0)];
    assert.ok(dueAt > before - HOUR / 60 && dueAt <= after, `dueAt is ${dueAt} at ${after}`);
    await store.add(newJob('later'));
    await journal.post('a', ['one more']);
    await store.expectCounts({ delayed: 0, waiting: 2 });
    assert.deepEqual(await store.claimIds(), ['a', 'later']);
  }),

  journaled('a job can be delayed for 36,500 days, and be woken', async (journal, store) => {
    const delay = 36_500 * 24 * HOUR;
    const job = await journal.start('a');
    await journal.write(job);
    await journal.suspend(job, { events: 1 }, { delay });
    const [{ dueIn }, now] = [await store.poll(), await store.pass(0)];
    assert.ok(Math.abs(dueIn - delay) < HOUR, `dueIn is ${dueIn}`);
    assert.ok(Math.abs(((await store.get('a'))?.dueAt ?? 0) - now - delay) < HOUR);
    await journal.post('a', ['x']);
    await journal.expectState('a', 'waiting');
  }),

  journaled('a Wake that is met already wakes the job at the settlement', async (journal, store) => {
    await store.add(newJobs('j', 5));
    const jobs = await store.claim();
    for (const job of jobs) await journal.write(job);
    for (const id of ['j0', 'j1', 'j2']) await journal.post(id, ['x', 'y']);
    for (const child of await startChildren(store, 'j3', 2)) await store.settle(child, 'completed');
    await store.poll();
    const wakes = [{ events: 1 }, { events: 2 }, { events: 3 }, { children: 2 }, { children: 0 }];
    const settlements = jobs.map((job, index) =>
      settlement(job, 'delayed', { wake: { events: Infinity, children: Infinity, ...wakes[index] } }),
    );
    assert.deepEqual(await store.driver.settle(settlements, []), []);
    await store.poll();
    await store.expectCounts({ delayed: 1, waiting: 4, claimed: 0 });
    assert.deepEqual(await store.claimIds(), ['j0', 'j1', 'j3', 'j4']);
  }),

  journaled('every way for a child to end is counted, and the count never falls', async (journal, store) => {
    await journal.write(await journal.start('a'));
    const children = await startChildren(store, 'a', 6);
    const child = (index: number) => children[index] as StoredJob;
    await store.settle(child(5), 'retrying');
    let ended = await journal.ended('a');
    assert.equal(ended, 0);
    const expectRise = async (by: number) => {
      const now = await journal.ended('a');
      assert.ok(now >= ended + by, `The count went from ${ended} to ${now}, and should rise by ${by}.`);
      ended = now;
    };
    for (const [index, state] of (['dead', 'completed', 'failed', 'cancelled'] as const).entries()) {
      await store.settle(child(index), state);
      await expectRise(1);
    }
    await store.records.cancel([child(4).id, child(5).id]);
    await expectRise(2);
    await store.records.revive([child(0).id]);
    await store.records.remove([child(1).id]);
    await expectRise(0);
    await store.settle(await store.claimOne({ queue: 'children' }), 'completed');
    await expectRise(1);
    await store.expect('a', { state: 'claimed' });
  }),

  journaled(
    'children are counted whatever state their parent is in, and do not move it',
    async (journal, store) => {
      const settled = ['dead', 'completed', 'retrying', 'delayed'] as const;
      for (const state of settled) {
        const job = await journal.start(state);
        await journal.write(job);
        if (state === 'delayed') await journal.suspend(job, { events: 1 });
        else await store.settle(job, state);
      }
      await store.add(newJob('waiting'), family('blocked', ['first', 'second']));
      for (const id of ['waiting', 'blocked']) await journal.post(id, ['x']);
      await store.add([...settled, 'waiting'].map((parent) => newJob(`of ${parent}`, { parent })));
      await store.records.cancel(['first', ...[...settled, 'waiting'].map((parent) => `of ${parent}`)]);
      for (const state of [...settled, 'waiting', 'blocked'] as const) {
        assert.ok((await journal.ended(state)) >= 1, `The child of a job that is ${state} was not counted.`);
        await store.expect(state, { state });
      }
    },
  ),

  ...(['settled', 'cancelled'] as const).map((how) =>
    journaled(`children that are ${how} wake their parent once enough have ended`, async (journal, store) => {
      await journal.addSuspended('a', { events: 1, children: 40 });
      await journal.addSuspended('other', { children: 1 });
      const children = await startChildren(store, 'a', 41);
      const end = (jobs: StoredJob[]) =>
        how === 'cancelled'
          ? store.records.cancel(jobs.map(({ id }) => id))
          : store.driver.settle(
              jobs.map((job) => settlement(job, 'completed', { finishedAt: Date.now() - HOUR })),
              [],
            );
      await end(children.slice(0, 2));
      await journal.expectState('a', (await journal.ended('a')) < 40 ? 'delayed' : 'waiting');
      assert.equal((await store.trim({ count: 0 })).count, 0);
      await end(children.slice(2, 40));
      await journal.expectState('a', 'waiting');
      await store.expectCounts({ waiting: 1, delayed: 1 });
      assert.deepEqual(await store.claimIds(), ['a']);
    }),
  ),

  journaled('a child that ends in the call that delays its parent wakes it', async (journal, store) => {
    for (const id of ['parent first', 'child first']) {
      const parent = await journal.start(id);
      await journal.write(parent);
      const [child] = (await startChildren(store, id, 1)) as [StoredJob];
      const wake = { events: Infinity, children: 1 };
      const both = [settlement(parent, 'delayed', { wake }), settlement(child, 'completed')];
      await store.driver.settle(id === 'child first' ? both.reverse() : both, []);
      await store.poll();
      assert.deepEqual(await store.claimIds(), [id]);
    }
  }),

  journaled('a Wake that was met or replaced wakes nothing', async (journal, store) => {
    await journal.addSuspended('met', { events: 1 });
    await journal.post('met', ['x']);
    await store.poll();
    await store.work('retrying');
    for (const id of ['replaced', 'dropped']) {
      const job = await journal.start(id);
      await journal.write(job);
      await journal.suspend(job, { events: 1 }, { delay: 1 });
      await store.pollUntil(id, 'waiting');
      await store.work('delayed', id === 'replaced' ? { wake: { events: 3, children: Infinity } } : {});
    }
    for (const id of ['met', 'replaced', 'dropped']) await journal.post(id, ['y', 'z']);
    await store.poll();
    await store.expectCounts({ retrying: 1, delayed: 2, waiting: 0 });
  }),

  journaled('a Wake that was never met moves no job that is leased or final', async (journal, store) => {
    await journal.addSuspended('cancelled', { children: 1 });
    const [child] = (await startChildren(store, 'cancelled', 1)) as [StoredJob];
    await store.records.cancel(['cancelled']);
    await store.settle(child, 'completed');
    const first = await journal.start('leased');
    await journal.write(first);
    await journal.suspend(first, { events: 1 }, { delay: 1 });
    await store.pollUntil('leased', 'waiting');
    const job = await store.claimOne();
    await journal.post('leased', ['x']);
    await store.poll();
    await store.expectCounts({ cancelled: 1, claimed: 1, delayed: 0, waiting: 0 });
    assert.deepEqual(await store.settle(job, 'completed'), []);
  }),

  journaled('a settlement that is refused leaves the Wake as it is', async (journal, store) => {
    const old = await journal.start('a');
    await journal.write(old);
    await store.settle(old, 'waiting');
    await journal.suspend(await store.claimOne(), { events: 1 });
    for (const events of [0, 9]) {
      const refused = await store.settle(old, 'delayed', { wake: { events, children: Infinity } });
      assert.deepEqual(refused, [{ id: 'a', reason: 'lost' }]);
      await journal.expectState('a', 'delayed');
    }
    await journal.post('a', ['x']);
    await journal.expectState('a', 'waiting');
  }),

  flowing('a delayed job keeps its order key, and no longer expires', async (journal, store) => {
    const expiresAt = await store.pass(0);
    await journal.addSuspended('a', { events: 1 }, { ordered: 'k', expiresAt });
    await store.add(newJob('b', { ordered: 'k' }));
    assert.equal((await store.poll()).expired, undefined);
    assert.deepEqual(await store.claimIds(), []);
    await journal.post('a', ['x']);
    await store.poll();
    await store.expect('b', { state: 'blocked' });
    await store.work('completed');
    await journal.expectState('b', 'waiting');
  }),

  flowing('a woken job waits with its tenant and its group', async (journal, store) => {
    const fields = ofTenant('t');
    await journal.addSuspended('a', { events: 1 }, fields);
    await store.park(`${fields.group}`, HOUR);
    await journal.post('a', ['x']);
    await journal.expectState('a', 'waiting');
    assert.deepEqual(await store.claimIds(), []);
    await store.park(`${fields.group}`, 0);
    assert.deepEqual(await store.claimIds({ except: ['t'] }), []);
    assert.deepEqual(await store.backlogs('tenants'), ['t 1']);
    assert.deepEqual(await store.claimIds(), ['a']);
  }),
];
