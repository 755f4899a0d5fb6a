import { expect, test } from 'vitest';
import { mainJob } from '../support/mill.ts';
import { failing, range, reaches, suspendedAt } from './support.ts';

export function hardCases(open) {
  test('a loop that is cut short after its first checkpoint does not get its first event again', async () => {
    const run = async (_, job) => {
      for (let seen = job.resumeFrom ?? []; ; ) {
        const { value } = await job.waitFor('vote');
        if (value === 'end') return seen;
        seen = [...seen, value];
        await job.checkpoint(seen);
        if (job.attempt === 1 && value === 'first') throw new Error('Cut short');
      }
    };
    const mill = await open({ jobs: mainJob('tally', run, { backoff: 0 }) });
    const handle = await mill.add('tally');
    for (const vote of ['first', 'end']) await mill.send(handle.id, 'vote', vote);
    expect(await handle.result()).toEqual(['first']);
  });

  test('a loop that waits in only some rounds does not get the event of an earlier one', async () => {
    const run = async (_, job) => {
      for (let row = job.resumeFrom ?? 0; ; row++) {
        if (row === 2 && job.attempt === 1) throw new Error('Cut short');
        const approval = row % 3 === 0 && (await job.waitFor('approved'));
        if (row === 3) return approval.value;
        await job.checkpoint(row + 1);
      }
    };
    const mill = await open({ jobs: mainJob('rows', run, { backoff: 0 }) });
    const handle = await mill.add('rows');
    for (const row of [0, 3]) await mill.send(handle.id, 'approved', row);
    expect(await handle.result()).toBe(3);
  });

  test.each([
    [
      'a step that fails while another is being stored',
      (job) => [job.step('returns', () => 'result'), job.step('throws', failing('error'))],
    ],
    [
      'steps that are stored together, with more code behind the first',
      (job) => [
        job
          .step('a', () => 'a')
          .then()
          .then()
          .then(),
        job.step('b', () => 'b'),
      ],
    ],
    [
      'waits that end together, with more code behind the first',
      (job) => [
        job
          .sleep('a', 0)
          .then()
          .then()
          .then(() => 'a'),
        job.sleep('b', 0),
      ],
    ],
  ])('a race has one winner with %s', async (_, racers) => {
    const winners = [];
    const run = async (_, job) => {
      winners.push(await Promise.race(racers(job)).catch((error) => error.message));
      await job.waitFor('go');
    };
    const mill = await open({ jobs: mainJob('race', run) });
    const handle = await mill.add('race');
    await suspendedAt(mill, handle.id, 'go');
    await mill.send(handle.id, 'go');
    await handle.result();
    expect(winners).toEqual([winners[0], winners[0]]);
  });

  test('waits that begin together after a caught failure take their events in order', async () => {
    const run = async (_, job) => {
      await job.step('fails', failing('No')).catch(() => {});
      return (await Promise.all([job.waitFor('item'), job.waitFor('item')])).map(({ value }) => value);
    };
    const mill = await open({ jobs: mainJob('pair', run) });
    const handle = await mill.add('pair');
    for (const item of [1, 2]) await mill.send(handle.id, 'item', item);
    expect(await handle.result()).toEqual([1, 2]);
  });

  test('a parent sleeps through its children, however many it has had before', async () => {
    let runs = 0;
    const run = async (_, job) => {
      runs++;
      await job.runMany('first', 'child', range(3));
      await job.sleep('nap', 100);
      await job.runMany('second', 'waits', range(3));
    };
    const jobs = [mainJob('child', () => {}), mainJob('waits', (_, job) => job.waitFor('go'))];
    const mill = await open({ jobs: [mainJob('parent', run), ...jobs] });
    const handle = await mill.add('parent');
    await suspendedAt(mill, handle.id, 'second');
    runs = 0;
    for (const { id } of (await mill.list({ name: 'waits' })).jobs) {
      await mill.send(id, 'go');
      await reaches(mill, id, 'completed');
      await mill.idle();
    }
    await handle.result();
    expect(runs).toBe(1);
  });
}
