import { PermanentError } from 'threadmill';
import { expect, test } from 'vitest';
import { failureOf, gate, mainJob } from '../support/mill.ts';
import { failing, noted, range, reaches, suspendedAt } from './support.ts';

const FIXTURES = new URL('./fixtures/jobs.mjs', import.meta.url);

export function replay(open) {
  test.each(['thread', 'process', 'main'])('a job in %s goes through every kind of step', async (runIn) => {
    const notes = [];
    const services = { note: (text) => void notes.push(text) };
    const mill = await open({ jobs: FIXTURES, services });
    const handle = await mill.add(`publish in ${runIn}`, 3);
    const record = await suspendedAt(mill, handle.id, 'approved');
    expect(record).toMatchObject({ state: 'delayed', dueAt: undefined, attemptCount: 0 });
    await mill.send(handle.id, 'approved', { at: new Date(5) });
    expect(await handle.result()).toEqual({ texts: [0, 2, 4], verdict: { value: { at: new Date(5) } } });
    expect(notes).toEqual(['split', 'row 0', 'row 1', 'caught Once', 'row 2']);
  });

  test('a job that ends its thread in a step runs that step again, and adds its job once', async () => {
    const notes = [];
    const mill = await open({ jobs: FIXTURES, services: { note: (text) => void notes.push(text) } });
    expect(await (await mill.add('crashes')).result()).toBe('done');
    expect(notes).toEqual(['before']);
    expect((await mill.list({ name: 'double' })).jobs).toHaveLength(1);
  });

  test('a step gives a copy of its result, the same in each run', async () => {
    const made = { map: new Map([[1n, new Date(7)]]), text: `\0\ud800${'😀'.repeat(300_000)}` };
    const seen = [];
    const run = async (_, job) => {
      seen.push(await job.step('make', () => made));
      await job.sleep('nap', 10);
      await job.waitFor('go');
    };
    const mill = await open({ jobs: mainJob('copy', run) });
    const handle = await mill.add('copy');
    await suspendedAt(mill, handle.id, 'go');
    await mill.send(handle.id, 'go');
    await handle.result();
    expect(seen.length).toBeGreaterThan(1);
    for (const value of seen) expect(value).toEqual(made);
    expect(seen).not.toContain(made);
  });

  test('attempts count the failures since the last stored step', async () => {
    const failedAt = new Set();
    const run = async (_, job) => {
      for (const step of range(5)) {
        await job.step(`step ${step}`, () => {
          if (failedAt.size < failedAt.add(step).size) throw new Error('Once');
        });
      }
      await job.checkpoint(failedAt.size + Math.random());
      throw new Error('Always');
    };
    const mill = await open({ jobs: mainJob('flaky', run, { attempts: 2, backoff: 0 }) });
    const handle = await mill.add('flaky');
    expect((await failureOf(handle.result())).message).toBe('Always');
    expect((await mill.get(handle.id)).attemptCount).toBe(7);
  });

  test('a dead job that is retried goes on from its steps and its checkpoint', async () => {
    const calls = [];
    const run = async (_, job) => {
      await job.step('charge', noted(calls, 'charge'));
      if (job.resumeFrom) return job.resumeFrom;
      await job.checkpoint({ row: 7 });
      throw new PermanentError('Mend me');
    };
    const mill = await open({ jobs: mainJob('order', run) });
    const { id } = await mill.add('order');
    await reaches(mill, id, 'dead');
    await mill.deadLetters.retry(id);
    expect(await mill.result(id)).toEqual({ row: 7 });
    expect(calls).toEqual(['charge']);
  });

  test('an error that the job has gone past is the same in each run', async () => {
    const [calls, caught] = [[], []];
    const run = async (_, job) => {
      const ship = () =>
        calls.push('ship') === 1 ? Promise.reject(Object.assign(new Error('No'), { code: 7 })) : 'sent';
      await job.step('ship', ship).catch(async (error) => {
        caught.push(error.code);
        await job.step('refund', noted(calls, 'refund'));
      });
      await job.waitFor('go');
    };
    const mill = await open({ jobs: mainJob('saga', run) });
    const handle = await mill.add('saga');
    await suspendedAt(mill, handle.id, 'go');
    await mill.send(handle.id, 'go');
    await handle.result();
    expect({ calls, caught }).toEqual({ calls: ['ship', 'refund'], caught: [7, 7] });
  });

  test('when one of several steps fails, the others are stored before the next attempt', async () => {
    const [calls, failed] = [[], gate()];
    const run = (_, job) =>
      Promise.all([
        job.step('slow', () => failed.opened.then(noted(calls, 'slow'))),
        job.step('quick', job.attempt === 1 ? failing('No') : () => 'quick'),
      ]).finally(failed.open);
    const mill = await open({ jobs: mainJob('both', run, { backoff: 0 }) });
    expect(await (await mill.add('both')).result()).toEqual(['slow', 'quick']);
    expect(calls).toEqual(['slow']);
  });

  test('a race has the same winner in each run', async () => {
    const [winners, won] = [[], gate()];
    const run = async (_, job) => {
      winners.push(
        await Promise.race([job.step('a', () => won.opened.then(() => 'a')), job.step('b', () => 'b')]),
      );
      won.open();
      await job.waitFor('go');
    };
    const mill = await open({ jobs: mainJob('race', run) });
    const handle = await mill.add('race');
    await suspendedAt(mill, handle.id, 'go');
    await mill.send(handle.id, 'go');
    await handle.result();
    expect(winners).toEqual(['b', 'b']);
  });

  test('a step adds each job once, in whatever order and though its record has gone', async () => {
    const ran = [];
    const run = (_, job) =>
      job.step('add', async () => {
        for (const item of job.attempt === 1 ? ['a', 'b', 'b'] : ['c', 'b', 'a', 'b'])
          await job.add('item', item);
        await job.addMany('item', ['x', 'y'], { onDone: { job: 'item', data: 'done' } });
        if (job.attempt > 1) return;
        await expect.poll(() => ran).toContain('done');
        await mill.remove({ name: 'item' });
        throw new Error('Cut short');
      });
    const jobs = [mainJob('adds', run, { backoff: 0 }), mainJob('item', (item) => void ran.push(item))];
    const mill = await open({ jobs });
    await (await mill.add('adds')).result();
    await mill.idle();
    expect(ran.sort()).toEqual(['a', 'b', 'b', 'c', 'done', 'x', 'y']);
  });

  test('addMany with an id adds its jobs once', async () => {
    const ran = [];
    const jobs = ['item', 'other'].map((name) => mainJob(name, (item) => void ran.push(item)));
    const mill = await open({ jobs });
    const add = () => mill.addMany('item', [1, 2], { id: 'batch', onDone: { job: 'item', data: 3 } });
    const duplicates = (handles) => handles.map(({ id, duplicate }) => [id, duplicate]);
    const both = await Promise.all([add(), add()]);
    expect(both.flatMap(duplicates).sort().join(' ')).toBe(
      'batch:0,false batch:0,true batch:1,false batch:1,true',
    );
    await mill.result('batch');
    await mill.remove('batch');
    expect(duplicates(await add())).toEqual([
      ['batch:0', true],
      ['batch:1', true],
    ]);
    expect(await failureOf(mill.addMany('other', [1], { id: 'batch' }))).toMatchObject({
      code: 'INVALID_OPTION',
    });
    await mill.idle();
    expect(ran.sort()).toEqual([1, 2, 3]);
    expect(await mill.get('batch')).toBeUndefined();
  });

  test("a rerun starts afresh, even with the same data, and an update keeps the job's steps", async () => {
    const calls = [];
    const run = async (data, job) => {
      await job.step('read', noted(calls, data));
      return [data, (await job.waitFor('go')).value, (await job.waitFor('end')).value];
    };
    const mill = await open({ jobs: mainJob('sync', run) });
    const add = () => mill.add('sync', 'same', { key: 'k', onDuplicate: 'rerun' });
    const handle = await add();
    await mill.send(handle.id, 'go', 1);
    await suspendedAt(mill, handle.id, 'end');
    await add();
    await mill.send(handle.id, 'end', 3);
    await suspendedAt(mill, handle.id, 'go');
    await mill.update(handle.id, { data: 'edited' });
    await mill.send(handle.id, 'go', 2);
    expect(await handle.result()).toEqual(['edited', 2, 3]);
    expect(calls).toEqual(['same', 'same']);
  });

  test('new data ends a suspension, after its debounce if it has one, and finds the events that were not taken', async () => {
    const run = async (data, job) => [data, (await job.waitFor(data)).value];
    const mill = await open({ jobs: mainJob('sync', run) });
    const add = (data, options) => mill.add('sync', data, { key: 'k', ...options });
    const handle = await add('first');
    await suspendedAt(mill, handle.id, 'first');
    await add('second', { onDuplicate: 'rerun', delay: '1h' });
    await suspendedAt(mill, handle.id, 'second');
    await add('third', { debounce: 20 });
    await suspendedAt(mill, handle.id, 'third');
    await add('fourth', { debounce: '1h' });
    await mill.send(handle.id, 'fourth', 4);
    const { state, dueAt, waitingFor } = await mill.get(handle.id);
    expect([state, Math.round((dueAt - Date.now()) / 3_600_000)]).toEqual(['delayed', 1]);
    expect([waitingFor, (await mill.explain(handle.id)).waitingFor]).toEqual([undefined, undefined]);
    await mill.update(handle.id, { at: new Date(0) });
    expect(await handle.result()).toEqual(['fourth', 4]);
  });

  test('a job with the id of one that was removed has none of its steps or events', async () => {
    const run = async (data, job) => {
      if (job.attempt === 1 && data === 'second') throw new Error('Once');
      return [await job.step('s', () => data), await job.waitFor('go', { timeout: 0 })];
    };
    const mill = await open({ jobs: mainJob('again', run, { backoff: 0 }) });
    await mill.pause();
    const first = await mill.add('again', 'first', { id: 'mine' });
    await Promise.all([mill.send('mine', 'go', 1), mill.send('mine', 'go', 2)]);
    await mill.resume();
    expect(await first.result()).toEqual(['first', { value: 1 }]);
    await mill.remove('mine');
    expect(await (await mill.add('again', 'second', { id: 'mine' })).result()).toEqual(['second', undefined]);
  });
}
