import assert from 'node:assert/strict';
import { isFinal } from '../drivers/stored-job.js';
import { shared } from './case.js';
import { JournalProbe, journaledTwice } from './journal-probe.js';
import { assertSameItems } from './probe.js';
import { idsOf, journalWrite, newJob, newJobs, numbersTo } from './samples.js';

/** Makes calls at once. Which of them is made first depends on the round. */
const race = (round: number, ...calls: (() => Promise<unknown>)[]) =>
  Promise.all((round % 2 ? calls.reverse() : calls).map((call) => call()));

export const journalSharing = [
  shared(['journals', 'durable'], 'journals and Wakes outlive their instance', async (connect) => {
    const before = new JournalProbe(await connect());
    await before.addSuspended('a', { events: 2 });
    await before.addSuspended('b', { children: 1 });
    await before.post('a', ['x']);
    await before.store.close();
    const caller = new JournalProbe(await connect());
    await caller.store.settle(await caller.start('child', { parent: 'b' }), 'completed');
    await caller.post('a', ['x', 'y']);
    await caller.store.close();
    const after = new JournalProbe(await connect());
    await after.store.poll();
    assert.deepEqual(await after.store.claimIds(), ['a', 'b']);
    assert.deepEqual(await after.numbers('a'), [1]);
    assert.deepEqual(await after.events('a'), ['x', 'y']);
  }),

  journaledTwice('an event that races the settlement wakes the job', async (worker, other) => {
    await worker.store.add(newJobs('j', 30));
    const jobs = await worker.store.claim();
    await worker.journals.write(jobs.map((job) => journalWrite(job, [1])));
    for (const [round, job] of jobs.entries()) {
      await race(
        round,
        () => worker.suspend(job, { events: 1 }),
        () => other.post(job.id, ['x']),
      );
    }
    await other.store.poll();
    await other.store.expectCounts({ waiting: 30, delayed: 0, claimed: 0 });
    assert.deepEqual(await worker.store.claimIds(), idsOf(jobs));
  }),

  journaledTwice('children that race each other and the settlement wake the job', async (worker, other) => {
    await worker.store.add(newJobs('j', 20));
    const jobs = await worker.store.claim();
    await worker.journals.write(jobs.map((job) => journalWrite(job, [1])));
    for (const [round, job] of jobs.entries()) {
      await other.store.add(newJobs(`${job.id} child `, 2, { parent: job.id, queue: 'children' }));
      const child = await other.store.claimOne({ queue: 'children' });
      await race(
        round,
        () => worker.suspend(job, { children: 2 }),
        () => other.store.settle(child, 'completed'),
        () => other.store.records.cancel([`${job.id} child 1`]),
      );
    }
    await other.store.poll();
    await other.store.expectCounts({ waiting: 20, delayed: 0, claimed: 0 });
    assert.deepEqual(await worker.store.claimIds(), idsOf(jobs));
  }),

  journaledTwice('whoever has read that a child has ended finds it final', async (worker, other) => {
    for (const round of numbersTo(10)) {
      const parent = await worker.start(`${round}`);
      await worker.write(parent);
      const child = await worker.start(`child ${round}`, { parent: parent.id });
      const look = async () => {
        if (!(await other.page(parent.id))?.ended) return;
        const found = await other.store.get(child.id);
        assert.ok(found && isFinal(found.state), 'A child was counted before it was final.');
      };
      await race(round, () => worker.store.settle(child, 'completed'), look, look);
      assert.ok((await other.ended(parent.id)) >= 1);
    }
  }),

  journaledTwice('a first write and a first event that race are both kept', async (worker, other) => {
    await worker.store.add(newJobs('j', 15));
    for (const [round, job] of (await worker.store.claim()).entries()) {
      await race(
        round,
        () => worker.write(job, [1]),
        () => other.post(job.id, ['x']),
      );
      assert.deepEqual(await other.read(job.id), {
        entries: [{ number: 1, text: 'entry 1' }],
        events: [{ number: 1, text: 'x' }],
      });
    }
  }),

  journaledTwice('racing posts leave no gap, no repeat and no event too many', async (first, second) => {
    await first.store.add(newJob('a'));
    const posted = new Set<string>();
    const send = async (journal: JournalProbe, sender: number) => {
      for (const turn of numbersTo(8)) {
        const keys = [`shared ${turn}`, `${sender} ${turn}`];
        const answers = await journal.post('a', keys, 30);
        for (const [index, key] of keys.entries()) if (answers[index] === 'posted') posted.add(key);
        await journal.events('a');
      }
    };
    await Promise.all([first, second, first, second].map(send));
    assert.equal(posted.size, 30);
    assertSameItems(await second.events('a'), [...posted]);
  }),

  journaledTwice(
    'a write that races a cancellation is whole if it is accepted, or else absent',
    async (worker, other) => {
      await worker.store.add(newJobs('j', 20));
      const jobs = await worker.store.claim();
      await worker.journals.write(jobs.map((job) => journalWrite(job, [1])));
      for (const [round, job] of jobs.entries()) {
        let lost: string[] = [];
        await race(
          round,
          async () => {
            lost = await worker.journals.write([journalWrite(job, [2, 3], { drop: [1] })]);
          },
          () => other.store.records.cancel([job.id]),
        );
        assert.deepEqual(await other.numbers(job.id), lost.length > 0 ? [1] : [2, 3]);
      }
    },
  ),

  journaledTwice(
    'an event that races the deletion of its job does not reach a later job',
    async (worker, other) => {
      await worker.store.add(newJobs('j', 20));
      const jobs = await worker.store.claim();
      for (const [round, job] of jobs.entries()) {
        await race(
          round,
          () => worker.store.settle(job, 'completed', { discard: true }),
          () => other.post(job.id, ['x']),
        );
      }
      await worker.store.add(newJobs('j', 20));
      for (const { id } of jobs) assert.equal(await other.page(id), undefined);
    },
  ),
];
