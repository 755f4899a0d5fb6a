import { PermanentError } from 'threadmill';
import { expect, test } from 'vitest';
import { failureOf, gate, mainJob } from '../support/mill.ts';
import { range, reaches, suspendedAt } from './support.ts';

const childrenOf = async (mill, parent) => (await mill.list({ parent })).jobs;

export function children(open) {
  test('children have children, and none needs a place of its own to wait in', async () => {
    const run = async (depth, job) => {
      if (depth === 0) return 1;
      const [many, one] = await Promise.all([
        job.runMany('many', 'tree', [depth - 1, depth - 1]),
        job.run('one', 'tree', depth - 1),
        job.runMany('none', 'tree', []),
      ]);
      return many[0] + many[1] + one;
    };
    const mill = await open({ jobs: mainJob('tree', run), queues: { default: { concurrency: 1 } } });
    const handle = await mill.add('tree', 3);
    expect(await handle.result()).toBe(27);
    expect(await childrenOf(mill, handle.id)).toHaveLength(3);
    expect((await mill.list({ limit: 100 })).jobs).toHaveLength(40);
  });

  test('results come in order, and outlast the records of the children', async () => {
    const run = async (_, job) => {
      const results = await job.runMany('all', 'child', range(1500));
      await job.waitFor('go');
      return results;
    };
    const jobs = [mainJob('parent', run), mainJob('child', (item) => new Date(item))];
    const mill = await open({ jobs, keep: { count: 0 } });
    const handle = await mill.add('parent');
    await suspendedAt(mill, handle.id, 'go');
    await mill.remove({ name: 'child' });
    await mill.send(handle.id, 'go');
    expect(await handle.result()).toEqual(range(1500).map((item) => new Date(item)));
  });

  test('one child goes on to its next step while another is still at work', async () => {
    const second = gate();
    const run = (_, job) =>
      Promise.all([
        job.run('slow', 'child', 'slow'),
        job.run('quick', 'child', 'quick').then(() => job.step('next', () => second.open('slow'))),
      ]);
    const child = mainJob('child', (kind) => (kind === 'slow' ? second.opened : kind));
    const mill = await open({ jobs: [mainJob('parent', run), child] });
    expect(await mill.run('parent')).toEqual(['slow', undefined]);
  });

  test("a child's last error is thrown in its parent, or is among its outcomes", async () => {
    const run = async (_, job) => {
      const settled = await job.runMany('each', 'child', [1, 2], { settled: true });
      const thrown = await job.runMany('all', 'child', [1, 2, 4]).catch((error) => error.message);
      await job.sleep('nap', 10);
      return [settled.map((each) => each.value ?? each.reason.message), thrown];
    };
    const child = (item, { attempt }) =>
      item % 2 ? item : Promise.reject(new Error(`${item} at ${attempt}`));
    const mill = await open({ jobs: [mainJob('parent', run), mainJob('child', child, { backoff: 0 })] });
    expect(await mill.run('parent')).toEqual([[1, '2 at 3'], '2 at 3']);
  });

  test('a dead parent that is retried retries the children that failed it, and only those', async () => {
    const ran = [];
    let failures = 2;
    const child = (item) => {
      ran.push(item);
      if (item === 'bad' && failures-- > 0) throw new PermanentError('Mend me');
      return item;
    };
    const parent = mainJob('parent', (_, job) => job.runMany('all', 'child', ['good', 'bad']), {
      backoff: 0,
    });
    const mill = await open({ jobs: [parent, mainJob('child', child)] });
    const { id } = await mill.add('parent');
    await reaches(mill, id, 'dead');
    await mill.remove({ name: 'child', state: 'completed' });
    await mill.deadLetters.retry(id);
    expect((await failureOf(mill.result(id))).message).toBe('Mend me');
    await mill.deadLetters.retry(id);
    expect(await mill.result(id)).toEqual(['good', 'bad']);
    expect(ran.sort()).toEqual(['bad', 'bad', 'bad', 'good']);
  });

  test('children and grandchildren are cancelled with their parent', async () => {
    const running = gate();
    const run = (depth, job) => {
      if (depth > 0) return job.runMany('down', 'tree', [depth - 1, -1]);
      if (depth < 0) return job.waitFor('never');
      running.open();
      return new Promise((resolve) => job.signal.addEventListener('abort', resolve));
    };
    const mill = await open({ jobs: mainJob('tree', run) });
    const { id } = await mill.add('tree', 2);
    await running.opened;
    expect(await mill.cancel(id)).toBe(true);
    expect((await mill.list()).jobs.map(({ state }) => state)).toEqual(Array(5).fill('cancelled'));
  });

  test('so are those of many parents, whose records are trimmed meanwhile', async () => {
    const jobs = [
      mainJob('parent', (_, job) => job.run('child', 'child', 0, { delay: '1h' })),
      mainJob('child', () => {}),
    ];
    const mill = await open({ jobs, keep: { count: 0 } });
    const parents = await mill.addMany('parent', range(120));
    for (const { id } of parents) await suspendedAt(mill, id, 'child');
    expect(await mill.cancel({ name: 'parent' })).toBe(120);
    expect((await mill.list({ state: 'delayed' })).jobs).toEqual([]);
  });

  test('a child that is cancelled by itself fails its parent', async () => {
    const run = (_, job) => job.run('child', 'child', 0, { delay: '1h' }).catch((error) => error.code);
    const mill = await open({ jobs: [mainJob('parent', run), mainJob('child', () => {})] });
    const handle = await mill.add('parent');
    await suspendedAt(mill, handle.id, 'child');
    await mill.cancel((await childrenOf(mill, handle.id))[0].id);
    expect(await handle.result()).toBe('JOB_CANCELLED');
  });
}
