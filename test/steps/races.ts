import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { mainJob } from '../support/mill.ts';
import { failing, suspendedAt } from './support.ts';

export function races(open) {
  test.each([
    ['an event', (job) => Promise.race([job.waitFor('never'), job.waitFor('go')])],
    [
      'a tagged sleep',
      (job) => Promise.race([job.waitFor('never').then(() => 1), job.sleep('nap', 5).then(() => 2)]),
    ],
    ['a step', (job) => Promise.any([job.sleep('night', '8h'), job.step('quick', () => 1)])],
    [
      'a failure',
      (job) => Promise.all([job.waitFor('never'), job.step('fails', failing('No'))]).catch(() => {}),
    ],
  ])('a wait that has lost to %s does not suspend the job', async (_, race) => {
    let ends = 0;
    const run = async (_, job) => {
      await race(job);
      await sleep(30);
      return ++ends;
    };
    const mill = await open({ jobs: mainJob('race', run) });
    await mill.pause();
    const handle = await mill.add('race');
    await mill.send(handle.id, 'go');
    await mill.resume();
    expect(await handle.result()).toBe(1);
  });

  test('a wait that has lost takes no event, even one that was there already', async () => {
    const run = async (_, job) => {
      const taken = [];
      while (taken.length < 4) taken.push((await Promise.race([job.waitFor('a'), job.waitFor('b')])).value);
      return taken.sort();
    };
    const mill = await open({ jobs: mainJob('inbox', run) });
    const handle = await mill.add('inbox');
    await suspendedAt(mill, handle.id, 'a');
    await mill.pause();
    await Promise.all([mill.send(handle.id, 'a', 1), mill.send(handle.id, 'b', 2)]);
    await mill.resume();
    await expect.poll(async () => (await mill.steps(handle.id)).unread).toEqual([]);
    await mill.send(handle.id, 'b', 3);
    await mill.send(handle.id, 'a', 4);
    expect(await handle.result()).toEqual([1, 2, 3, 4]);
  });

  test.each([
    ['await', async (_, approval) => await approval],
    ['then', (_, approval) => approval.then((event) => event)],
    ['another race', (job, approval) => Promise.race([approval, job.sleep('night', '8h')])],
  ])('a wait that has lost suspends the job when %s turns to it again', async (_, again) => {
    const run = async (_, job) => {
      const approval = job.waitFor('approved');
      await Promise.race([approval, job.step('remind', () => {})]);
      await sleep(10);
      return (await again(job, approval)).value;
    };
    const mill = await open({ jobs: mainJob('remind', run) });
    const handle = await mill.add('remind');
    await suspendedAt(mill, handle.id, 'approved');
    await mill.send(handle.id, 'approved', 'yes');
    expect(await handle.result()).toBe('yes');
  });
}
