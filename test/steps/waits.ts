import { expect, test } from 'vitest';
import { failureOf, gate, mainJob } from '../support/mill.ts';
import { range, reaches, suspendedAt } from './support.ts';

export function waits(open) {
  test('a sleeping job holds no place, keeps its order key, and is listed with its time', async () => {
    const run = (sleeps, job) => (sleeps ? job.sleep('night', '8h') : 'ran');
    const mill = await open({ jobs: mainJob('nap', run), queues: { default: { concurrency: 1 } } });
    const { id } = await mill.add('nap', true, { ordered: 'key' });
    const behind = await mill.add('nap', false, { ordered: 'key' });
    const record = await suspendedAt(mill, id, 'night');
    expect(record.waitingFor).toEqual([{ kind: 'sleep', name: 'night' }]);
    expect((record.dueAt - record.addedAt) / 3_600_000).toBeCloseTo(8, 1);
    expect(await mill.run('nap', false)).toBe('ran');
    await mill.idle();
    expect((await mill.get(behind.id)).state).toBe('delayed');
    await mill.cancel(id);
    expect(await behind.result()).toBe('ran');
  });

  test('a sleep lasts its time, and neither catch nor finally sees it', async () => {
    const seen = [];
    const run = async (_, job) => {
      const began = await job.step('clock', () => Date.now());
      try {
        await job.sleep('nap', 300);
      } catch {
        seen.push('catch');
      } finally {
        seen.push('finally');
      }
      return Date.now() - began;
    };
    const mill = await open({ jobs: mainJob('nap', run) });
    expect(await mill.run('nap')).toBeGreaterThanOrEqual(295);
    expect(seen).toEqual(['finally']);
  });

  test('events are kept until their waits, which take them in order by name', async () => {
    const run = async (_, job) => {
      const taken = [(await job.waitFor('last')).value];
      for (const _ of range(20)) taken.push((await job.waitFor('item')).value);
      return taken;
    };
    const mill = await open({ jobs: mainJob('inbox', run) });
    const handle = await mill.add('inbox');
    await Promise.all(range(10).map((item) => mill.send(handle.id, 'item', item)));
    await mill.send(handle.id, 'last', 'first');
    for (const item of range(10)) await mill.send(handle.id, 'item', 10 + item);
    expect(await handle.result()).toEqual(['first', ...range(20)]);
  });

  test('a wait that has timed out leaves a later event for the next, however late the job resumes', async () => {
    const run = async (_, job) => [await job.waitFor('go', { timeout: 1 }), await job.waitFor('go')];
    const mill = await open({ jobs: mainJob('late', run) });
    const handle = await mill.add('late');
    await expect.poll(async () => (await suspendedAt(mill, handle.id, 'go')).dueAt).toBeUndefined();
    await mill.send(handle.id, 'go');
    expect(await handle.result()).toEqual([undefined, { value: undefined }]);
  });

  test('a sleep and an event end while a step keeps the job running', async () => {
    const both = gate();
    const run = (_, job) =>
      Promise.all([
        job.step('long', () => both.opened),
        Promise.all([job.sleep('nap', 10), job.waitFor('go')]).then(() => both.open('both')),
      ]);
    const mill = await open({ jobs: mainJob('busy', run) });
    const handle = await mill.add('busy');
    await reaches(mill, handle.id, 'running');
    await mill.send(handle.id, 'go');
    expect(await handle.result()).toEqual(['both', undefined]);
  });

  test('a loop with checkpoints gets each event once, and a wait before it is replayed', async () => {
    const run = async (_, job) => {
      const { value: start } = await job.waitFor('start');
      for (let seen = job.resumeFrom ?? [start]; ; ) {
        const { value } = await job.waitFor('vote');
        if (value === 'end') return seen;
        seen = [...seen, value];
        job.progress(seen.length);
        await job.checkpoint(seen);
      }
    };
    const mill = await open({ jobs: mainJob('tally', run) });
    const handle = await mill.add('tally');
    await mill.send(handle.id, 'start', 0);
    for (const vote of [1, 2, 3]) {
      await mill.send(handle.id, 'vote', vote);
      await expect.poll(() => mill.get(handle.id)).toMatchObject({ state: 'delayed', progress: vote + 1 });
    }
    await mill.send(handle.id, 'vote', 'end');
    expect(await handle.result()).toEqual([0, 1, 2, 3]);
  });

  test('send refuses a job that has finished, is unknown or has too many unread events', async () => {
    const mill = await open({ jobs: mainJob('idle', (waits, job) => waits && job.waitFor('never')) });
    const done = await mill.add('idle', false);
    await done.result();
    expect(await failureOf(mill.send(done.id, 'go'))).toMatchObject({ code: 'JOB_FINISHED' });
    expect(await failureOf(mill.send('nobody', 'go'))).toMatchObject({ code: 'RESULT_GONE' });
    const { id } = await mill.add('idle', true, { delay: '1h' });
    await Promise.all(range(1000).map((item) => mill.send(id, 'other', item)));
    expect(await failureOf(mill.send(id, 'other'))).toMatchObject({ code: 'QUEUE_FULL' });
    expect((await mill.get(id)).state).toBe('delayed');
  });
}
