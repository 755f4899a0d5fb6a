import assert from 'node:assert/strict';
import type { NewJob } from '../drivers/stored-job.js';
import { flowing, ranked } from './case.js';
import { assertSameItems, type Probe } from './probe.js';
import { HOUR, newJob, newJobs } from './samples.js';

const debounced = (data: string, delay: number, debounce: number, fields: Partial<NewJob> = {}) =>
  newJob(data, { key: 'k', data, state: 'delayed', delay, rerun: true, debounce, ...fields });

async function assertDueIn(store: Probe, id: string, state: NewJob['state'], hours: number): Promise<void> {
  const [job, time] = [await store.get(id), await store.pass(0)];
  assert.deepEqual([job?.state, Math.round((Number(job?.dueAt) - time) / HOUR)], [state, hours]);
}

export const updating = [
  flowing(
    'a debounced duplicate puts its job off, up to the end of the burst, and never brings it forward',
    async (store) => {
      const expiresAt = (await store.pass(0)) + 10 * HOUR;
      await store.add(debounced('1', HOUR, 3 * HOUR, { expiresAt }));
      const duplicates = await store.add(debounced('2', 2 * HOUR, 9 * HOUR, { expiresAt: expiresAt + HOUR }));
      assert.deepEqual(duplicates, [{ index: 0, id: '1' }]);
      await assertDueIn(store, '1', 'delayed', 2);
      await store.expect('1', { data: '2', expiresAt: expiresAt + HOUR });
      await store.add(debounced('sooner', 1, HOUR, { expiresAt }));
      await store.expect('1', { expiresAt: expiresAt + HOUR });
      await store.add(debounced('3', 5 * HOUR, 9 * HOUR), debounced('4', HOUR, 9 * HOUR));
      await assertDueIn(store, '1', 'delayed', 3);
      await store.expect('1', { data: '4', expiresAt: 0 });
      assert.ok((await store.poll()).dueIn > 2 * HOUR);
    },
  ),

  flowing('a job no longer expires once a debounced duplicate has no expiry', async (store) => {
    const expiresAt = await store.pass(0);
    await store.add(debounced('1', HOUR, HOUR, { expiresAt }));
    await store.add(debounced('2', HOUR, HOUR));
    await store.add(
      debounced('3', HOUR, HOUR, { key: 'l', expiresAt }),
      debounced('4', HOUR, HOUR, { key: 'l' }),
    );
    assert.equal((await store.poll()).expired, undefined);
  }),

  flowing('a debounced duplicate delays a job that is waiting, unless its burst is over', async (store) => {
    await store.add(newJob('plain', { key: 'k' }), debounced('1', 1, 1, { key: 'over' }));
    await store.pollUntil('1', 'waiting');
    await store.add(debounced('2', 2 * HOUR, HOUR), debounced('3', HOUR, HOUR, { key: 'over' }));
    await assertDueIn(store, 'plain', 'delayed', 1);
    await store.expectCounts({ delayed: 1, waiting: 1 });
    assert.deepEqual(
      (await store.claim()).map((job) => job.data),
      ['3'],
    );
  }),

  flowing(
    'a debounced duplicate during a run begins a burst, which the next run waits for',
    async (store) => {
      await store.add(debounced('1', 1, 1));
      await store.pollUntil('1', 'waiting');
      const job = await store.claimOne();
      await store.add(debounced('2', HOUR, 2 * HOUR));
      await store.add(debounced('3', 5 * HOUR, 9 * HOUR));
      assert.deepEqual(await store.settle(job, 'completed'), [{ id: '1', reason: 'rerun' }]);
      assert.deepEqual(await store.settle(job, 'waiting'), []);
      await assertDueIn(store, '1', 'delayed', 2);
      await store.expect('1', { data: '3' });
      await store.expectCounts({ delayed: 1, waiting: 0, claimed: 0 });
    },
  ),

  flowing('a retry waits for its delay or for a debounced duplicate, whichever is later', async (store) => {
    for (const [id, hours] of [
      ['short', 1],
      ['long', 3],
    ] as const) {
      await store.add(newJob(id, { key: id }));
      const job = await store.claimOne();
      await store.add(debounced(`after ${id}`, 2 * HOUR, 9 * HOUR, { key: id }));
      assert.deepEqual(await store.settle(job, 'retrying', { delay: hours * HOUR }), []);
      await assertDueIn(store, id, 'retrying', Math.max(hours, 2));
      await store.expect(id, { data: `after ${id}` });
    }
    assert.equal(Math.round((await store.driver.poll()).dueIn / HOUR), 2);
  }),

  flowing('an update changes the jobs that wait or are dead, and no others', async (store) => {
    await store.add(newJobs('job', 5, { data: '1' }));
    await store.work('completed');
    await store.work('dead');
    await store.work('retrying');
    await store.claimOne();
    const ids = ['job0', 'job1', 'job2', 'job3', 'job4', 'unknown'];
    const changed = await store.flow.update(ids.map((id) => ({ id, data: '22', group: 'g' })));
    assertSameItems(changed, ['job1', 'job2', 'job4']);
    await store.expect('job1', { state: 'dead', data: '22', group: 'g' });
    await store.expect('job2', { state: 'retrying', data: '22' });
    await store.expect('job3', { data: '1', group: '' });
    await store.park('g', HOUR);
    assert.deepEqual(await store.claimIds(), []);
    assert.equal((await store.trim({ of: 'dead', bytes: 2 })).count, 0);
    assert.equal((await store.trim({ of: 'dead', bytes: 1 })).count, 1);
  }),

  flowing('an update makes a job due now or later', async (store) => {
    await store.add(newJobs('job', 2));
    await store.work('retrying');
    await store.add(
      newJob('delayed', { state: 'delayed', delay: HOUR }),
      newJobs('ordered', 2, { ordered: 'k' }),
    );
    const delays = { job0: 0, job1: HOUR, delayed: 0, ordered1: 0 };
    await store.flow.update(Object.entries(delays).map(([id, delay]) => ({ id, delay })));
    await assertDueIn(store, 'job1', 'delayed', 1);
    assertSameItems(await store.claimIds(), ['job0', 'delayed', 'ordered0']);
    await store.expectCounts({ delayed: 1, retrying: 0, blocked: 1, waiting: 0 });
  }),

  ranked(
    'an update gives a job another priority, and it keeps its position',
    async (store) => {
      await store.add(newJobs('job', 4, { group: 'g' }), newJob('plain'));
      await store.flow.update([
        { id: 'plain', priority: 1 },
        { id: 'job2', priority: 1 },
        { id: 'job0', priority: -0.5 },
      ]);
      assert.deepEqual((await store.poll()).ready, [{ queue: 'main', priority: 1 }]);
      assert.deepEqual(await store.claimIds(), ['job2', 'plain', 'job1', 'job3', 'job0']);
    },
    'flow',
  ),
];
