import { expect, test } from 'vitest';
import { failureOf, gate, mainJob } from '../support/mill.ts';
import { eventually } from './worker.ts';

/** Jobs that one process adds and another runs. */
export function elsewhere(store) {
  test('results and errors reach the caller, also when it asks after the job finished', async () => {
    const worker = store.worker();
    const mill = await store.producer();
    expect(await mill.run('pid')).toBe(worker.pid);
    expect(await failureOf(mill.run('fail'))).toMatchObject({ name: 'RangeError', code: 'E_FLOUR' });
    const [early, dead] = [await mill.add('pid'), await mill.add('fail', null, { attempts: 2, backoff: 10 })];
    await mill.idle();
    expect([await early.result(), await mill.result(early.id)]).toEqual([worker.pid, worker.pid]);
    expect(await failureOf(dead.result())).toMatchObject({ message: 'Out of flour' });
    expect((await mill.deadLetters.list()).jobs).toMatchObject([{ id: dead.id, attempts: [{}, {}] }]);
    expect(await failureOf(mill.result('never added'))).toMatchObject({ code: 'RESULT_GONE' });
  });

  test('a job added without its definition is validated by the worker', async () => {
    store.worker();
    const mill = await store.producer();
    expect(await mill.run('double', '21')).toBe(42);
    const bad = await mill.add('double', 'a few', { attempts: 1 });
    expect(await failureOf(bad.result())).toMatchObject({ code: 'INVALID_DATA' });
    expect(await mill.get(bad.id)).toMatchObject({ state: 'dead', attempts: [{}] });
  });

  test('a running job shows its progress and logs, and stops when it is cancelled', async () => {
    const worker = store.worker();
    const [mill, other] = await Promise.all([store.producer(), store.producer()]);
    const handle = await mill.add('hold');
    const outcome = failureOf(handle.result());
    const running = { state: 'running', progress: 40, logs: [{ level: 'info', values: ['holding', 1n] }] };
    await eventually(async () => expect(await mill.get(handle.id)).toMatchObject(running));
    expect(await other.cancel(handle.id)).toBe(true);
    await worker.hears('stopped');
    expect(await outcome).toMatchObject({ code: 'JOB_CANCELLED' });
    expect(await mill.run('pid')).toBe(worker.pid);
    expect(await mill.get(handle.id)).toMatchObject({ ...running, state: 'cancelled', result: undefined });
  });

  test('a pause holds in workers that are running and in those that start later', async () => {
    const jobs = mainJob('echo', (data) => data);
    const [mill, running] = await Promise.all([store.producer(), store.mill({ jobs })]);
    await mill.pause('mail');
    // It reaches a running worker a moment later, and until then a job may still start there.
    const { id } = await eventually(async () => {
      const probe = await running.add('echo', 0, { queue: 'mail' });
      await running.run('echo', 0, { delay: 300 });
      expect(await mill.get(probe.id)).toMatchObject({ state: 'waiting' });
      return probe;
    });
    const later = await store.mill({ jobs });
    await later.run('echo', 0, { delay: 200 });
    expect(await mill.get(id)).toMatchObject({ state: 'waiting' });
    await mill.resume('mail');
    expect(await mill.result(id)).toBe(0);
  });

  test('idle waits for what other processes run, retry and add, and not for a delayed job', async () => {
    const ran = [];
    const first = gate();
    const step = mainJob('step', async (left, job) => {
      await first.opened;
      if (job.attempt === 1) throw new Error('Once more');
      if (left > 0) await job.add('step', left - 1, { backoff: 30 });
      ran.push(left);
    });
    const [mill] = await Promise.all([
      store.producer(),
      store.mill({ jobs: step }),
      store.mill({ jobs: step }),
    ]);
    await mill.add('step', 99, { delay: '1h' });
    await mill.add('step', 4, { backoff: 30 });
    const idle = mill.idle();
    first.open();
    await idle;
    expect(ran.sort()).toEqual([0, 1, 2, 3, 4]);
    expect(await mill.stats()).toMatchObject({ waiting: 0, running: 0, delayed: 1, completed: 5 });
  });

  test('a follow-up runs once, in the worker that knows it, after children that ran in others', async () => {
    const square = mainJob('square', (number) => number ** 2);
    const sums = [];
    const sum = mainJob('sum', async (_, job) => {
      let total = 0;
      for await (const { result } of await job.children()) total += result;
      sums.push(total);
    });
    const [mill] = await Promise.all([
      store.producer(),
      ...[square, square, sum].map((jobs) => store.mill({ jobs })),
    ]);
    await mill.addMany('square', Array(300).fill(2), { onDone: { job: 'sum' } });
    await mill.idle();
    expect(sums).toEqual([1200]);
  });
}
