import assert from 'node:assert/strict';
import type { NewJob } from '../drivers/stored-job.js';
import { journaled } from './journal-probe.js';
import type { Probe } from './probe.js';
import { HOUR, newJob } from './samples.js';

const rerun = (key: string, fields: Partial<NewJob> = {}): NewJob =>
  newJob('duplicate', { key, data: '2', rerun: true, ...fields });

const debounced = (key: string, delay: number, debounce: number): NewJob =>
  rerun(key, { state: 'delayed', delay, debounce });

async function expectDueIn(store: Probe, id: string, wanted: number): Promise<void> {
  await store.poll();
  await store.expect(id, { state: 'delayed', data: '2' });
  const dueIn = ((await store.get(id))?.dueAt ?? 0) - (await store.pass(0));
  assert.ok(Math.abs(dueIn - wanted) < HOUR / 10, `"${id}" is due in ${dueIn}, and not in ${wanted}.`);
}

export const journalReruns = [
  journaled(
    'a rerun wakes a suspended job, whatever it waits for, and leaves its journal',
    async (journal, store) => {
      const wakes = { event: { events: 2 }, child: { children: 1 }, time: {} };
      for (const [id, wake] of Object.entries(wakes))
        await journal.addSuspended(id, wake, { key: id, data: '1' });
      for (const id of Object.keys(wakes)) {
        await journal.post(id, ['x']);
        await store.add(rerun(id, { rerun: false }));
        await journal.expectState(id, 'delayed');
        assert.deepEqual(await store.add(rerun(id)), [{ index: 0, id }]);
        await store.expect(id, { state: 'waiting', data: '2' });
        assert.deepEqual([await journal.numbers(id), await journal.events(id)], [[1], ['x']]);
      }
      await store.expectCounts({ delayed: 0, waiting: 3 });
      assert.equal((await store.poll()).dueIn, Infinity);
      assert.deepEqual(await store.claimIds(), Object.keys(wakes));
    },
  ),

  journaled('a rerun wakes no job that is not suspended', async (journal, store) => {
    await store.add(newJob('delayed', { key: 'delayed', state: 'delayed', delay: HOUR }));
    await journal.post('delayed', ['x']);
    const job = await journal.start('retrying', { key: 'retrying' });
    await journal.write(job);
    await journal.suspend(job, { events: 1 }, { delay: 1 });
    await store.pollUntil('retrying', 'waiting');
    await store.work('retrying');
    for (const state of ['delayed', 'retrying'] as const) {
      await store.add(rerun(state));
      await journal.expectState(state, state);
    }
  }),

  journaled('a job that has next data cannot be suspended, and keeps its lease', async (journal, store) => {
    const job = await journal.start('a', { key: 'a', data: '1' });
    await journal.write(job);
    await store.add(rerun('a'));
    const refused = await store.settle(job, 'delayed', { wake: { events: 1, children: Infinity } });
    assert.deepEqual(refused, [{ id: 'a', reason: 'rerun' }]);
    await store.expect('a', { state: 'claimed', data: '1' });
    assert.deepEqual(await store.settle(job, 'waiting'), []);
    assert.equal((await store.claimOne()).data, '2');
  }),

  journaled(
    'a debounced duplicate begins a burst for a suspended job, which no event, child or rerun cuts short',
    async (journal, store) => {
      await store.add({ ...debounced('a', 1, 1), id: 'a', data: '1' });
      await store.pollUntil('a', 'waiting');
      const job = await store.claimOne();
      await journal.write(job);
      await journal.suspend(job, { events: 1, children: 1 }, { delay: 72 * HOUR });
      await store.add(debounced('a', HOUR, 2 * HOUR));
      await expectDueIn(store, 'a', HOUR);
      await journal.post('a', ['x']);
      await store.add(newJob('child', { parent: 'a' }));
      await store.records.cancel(['child']);
      await store.add(rerun('a'));
      await expectDueIn(store, 'a', HOUR);
      await store.add(debounced('a', 5 * HOUR, 5 * HOUR));
      await expectDueIn(store, 'a', 2 * HOUR);
      await store.expectCounts({ delayed: 1, waiting: 0 });
      assert.deepEqual(await store.claimIds(), []);
    },
    'flow',
  ),

  journaled(
    'a Wake that was never met does not cut a later debounce short',
    async (journal, store) => {
      for (const id of ['waiting', 'leased']) {
        const first = await journal.start(id, { key: id });
        await journal.write(first);
        await journal.suspend(first, { events: 1 }, { delay: 1 });
        await store.pollUntil(id, 'waiting');
        const job = id === 'leased' && (await store.claimOne());
        await store.add(debounced(id, HOUR, HOUR));
        if (job) await store.settle(job, 'waiting');
        await journal.post(id, ['x']);
        await expectDueIn(store, id, HOUR);
      }
    },
    'flow',
  ),
];
