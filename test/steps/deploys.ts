import { expect, test } from 'vitest';
import { gate, mainJob, openMill } from '../support/mill.ts';
import { noted, suspendedAt } from './support.ts';

/** What steps promise across mills that share a store. */
export function deploys(server) {
  test('a deploy may add, drop and reorder steps, and a process that only adds can send', async () => {
    const connection = await server.fresh();
    const calls = [];
    const step = (job, name) => job.step(name, noted(calls, name));
    const before = async (_, job) => [
      await step(job, 'a'),
      await step(job, 'gone'),
      await step(job, 'b'),
      await job.waitFor('go'),
    ];
    const after = async (_, job) => [
      await step(job, 'b'),
      await step(job, 'new'),
      await job.waitFor('go'),
      await step(job, 'a'),
    ];
    const old = await openMill({ connection, jobs: mainJob('flow', before) });
    const { id } = await old.add('flow');
    await suspendedAt(old, id, 'go');
    await old.close();
    const web = await openMill({ connection, work: false });
    await web.send(id, 'go', 'yes');
    await openMill({ connection, jobs: mainJob('flow', after) });
    expect(await web.result(id)).toEqual(['b', 'new', { value: 'yes' }, 'a']);
    expect(calls).toEqual(['a', 'gone', 'b', 'new']);
  });

  test.each(['step', 'checkpoint'])('a closing mill hands a job back at its next %s', async (kind) => {
    const connection = await server.fresh();
    const [began, closing, calls] = [gate(), gate(), []];
    const jobIn = (mill) =>
      mainJob('long', async (_, job) => {
        const work = async (row) => {
          calls.push(`${mill} ${row}`);
          began.open();
          await closing.opened;
        };
        for (let row = job.resumeFrom ?? 0; row < 3; row++) {
          if (kind === 'step') await job.step(`row ${row}`, () => work(row));
          else await work(row).then(() => job.checkpoint(row + 1));
        }
      });
    const old = await openMill({ connection, jobs: jobIn('old') });
    const { id } = await old.add('long');
    await began.opened;
    const closed = old.close();
    closing.open();
    expect(await closed).toEqual({ unfinished: 1 });
    const next = await openMill({ connection, jobs: jobIn('new') });
    await next.result(id);
    expect(calls).toEqual(['old 0', 'new 1', 'new 2']);
    expect((await next.get(id)).attemptCount).toBe(1);
  });

  test('a job that was cancelled elsewhere stores no more, and goes no further', async () => {
    const connection = await server.fresh();
    const [began, cancelled, ended, calls] = [gate(), gate(), gate(), []];
    const run = async (_, job) => {
      try {
        await job.step('first', () => Promise.all([began.open(), cancelled.opened]));
        await job.step('second', noted(calls, 'second'));
      } catch (error) {
        ended.open(error);
      }
    };
    const worker = await openMill({ connection, jobs: mainJob('flow', run) });
    const web = await openMill({ connection, work: false });
    const { id } = await worker.add('flow');
    await began.opened;
    await web.cancel(id);
    cancelled.open();
    expect(await ended.opened).toMatchObject({ code: 'JOB_CANCELLED' });
    expect(calls).toEqual([]);
  });
}
