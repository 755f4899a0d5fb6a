import { newJob, settlement } from 'threadmill/testing';
import { describe, expect, test, vi } from 'vitest';
import { findProgram } from '../../support/programs.ts';
import { commandsOf, many, open, request, start } from './started.ts';

const CENTURY = 36_500 * 86_400_000;
const NO_BOUND = { of: 'history', count: Infinity, bytes: Infinity, age: Infinity, minAge: 0 };
const wake = { events: 1, children: Infinity };

const writeOf = (job, count, { text = 'x', from = 1, drop = [] } = {}) => ({
  job,
  entries: Array.from({ length: count }, (_, n) => ({ number: from + n, text })),
  drop,
  taken: 0,
  resetsAttempts: false,
  resetsLost: false,
});

async function started(jobs) {
  const { url, client } = await start();
  const driver = await open({ url });
  await driver.add(jobs, {});
  return { client, driver, journals: driver.journals, jobs: await driver.claim(request) };
}

const bytesOf = async (client, shelf) => Number(await client.hget('{threadmill}:meta', `bytes:${shelf}`));

describe.runIf(findProgram('redis-server', 'Journals on Redis'))('on Redis', () => {
  test('no key of a journal is left once its job is discarded, removed or trimmed', async () => {
    const { client, driver, journals, jobs } = await started(many('job', 4));
    await journals.write(jobs.map((job) => writeOf(job, 3)));
    await journals.write(jobs.map((job) => writeOf(job, 1, { from: 4, drop: [2, 2, 9] })));
    await journals.post(
      jobs.flatMap(({ id }) => ['', '7', 'a b'].map((key) => ({ id, key, text: '' }))),
      10,
    );
    await driver.settle(
      [
        settlement(jobs[0], 'completed', { discard: true }),
        settlement(jobs[1], 'dead'),
        settlement(jobs[2], 'completed'),
      ],
      [],
    );
    await driver.records.cancel(['job3']);
    await driver.records.remove(['job1']);
    expect(await client.hlen('{threadmill}:journalTexts')).toBe(12);
    await driver.records.trim({ ...NO_BOUND, count: 0 });
    expect(await client.keys('*journal*')).toEqual([]);
    expect([await bytesOf(client, 'history'), await bytesOf(client, 'dead')]).toEqual([0, 0]);
  });

  test('a long journal is freed in parts, and a new job with its id meets none of it', async () => {
    const { client, driver, journals, jobs } = await started([newJob('long')]);
    await journals.write([writeOf(jobs[0], 25_000)]);
    await driver.settle([settlement(jobs[0], 'completed', { discard: true })], []);
    expect(await client.hlen('{threadmill}:journalTexts')).toBeGreaterThan(10_000);

    await driver.add([newJob('long')], {});
    const [again] = await driver.claim(request);
    await journals.write([writeOf(again, 1, { text: 'new', from: 24_000 })]);
    const read = () => journals.read([{ id: 'long', afterEntry: 0, afterEvent: 0 }], Infinity);
    const pages = [{ entries: [{ number: 24_000, text: 'new' }], events: [], more: false, ended: 0 }];
    expect(await read()).toEqual(pages);
    await driver.records.trim(NO_BOUND);
    expect(await client.hvals('{threadmill}:journalTexts')).toEqual(['new']);
    expect(await client.zcard('{threadmill}:journalIndex')).toBe(1);
    expect(await read()).toEqual(pages);
  });

  test('what a journal holds counts against the bytes of history', async () => {
    const { driver, journals, jobs } = await started(many('job', 3));
    const text = 'é'.repeat(50_000);
    await journals.write([writeOf(jobs[0], 1, { text }), writeOf(jobs[2], 5, { text })]);
    await journals.write([writeOf(jobs[2], 0, { drop: [1, 2, 3, 4] })]);
    await journals.post([{ id: 'job1', key: 'k', text }], 10);
    await driver.settle(
      [jobs[0], jobs[1]].map((job) => settlement(job, 'completed', { finishedAt: 1 })),
      [],
    );
    await driver.records.cancel(['job2']);
    for (const [bytes, count] of [
      [310_000, 0],
      [290_000, 1],
      [110_000, 1],
      [90_000, 1],
    ])
      expect(await driver.records.trim({ ...NO_BOUND, bytes })).toMatchObject({ count });
  });

  test('a full server takes the writes of running jobs, and refuses events whole', async () => {
    const { client, driver, journals, jobs } = await started([newJob('job')]);
    await client.config('SET', 'maxmemory', 1);
    expect(await journals.write([writeOf(jobs[0], 1)])).toEqual([]);
    await expect(journals.post([{ id: 'job', key: 'k', text: 'x' }], 10)).rejects.toThrow('Raise maxmemory');
    expect(await journals.read([{ id: 'job', afterEntry: 0, afterEvent: 0 }], 100)).toMatchObject([
      { entries: [{ number: 1 }], events: [] },
    ]);
    await driver.settle([settlement(jobs[0], 'completed', { discard: true })], []);
    expect(await client.keys('*journal*')).toEqual([]);
  });

  test('the journals of finished jobs give way to an event', async () => {
    const { client, driver, journals, jobs } = await started(many('job', 2));
    await journals.write([writeOf(jobs[0], 15_000, { text: 'x'.repeat(500) })]);
    await driver.settle([settlement(jobs[0], 'completed')], []);
    await client.eval('collectgarbage()', 0);
    const used = Number(/used_memory:(\d+)/.exec(await client.info('memory'))[1]);
    await client.config('SET', 'maxmemory', used - 2 * 2 ** 20);
    expect(await journals.post([{ id: 'job1', key: 'k', text: 'x' }], 10)).toEqual(['posted']);
    expect(await driver.records.get(['job0'])).toEqual([]);
  });

  test('a post that a client sends twice keeps its first answer', async () => {
    const { client } = await start();
    const driver = await open({ client });
    await driver.add([newJob('job')], {});
    await driver.journals.post([{ id: 'job', key: 'first', text: 'x' }], 10);
    const send = client.call.bind(client);
    vi.spyOn(client, 'call').mockImplementationOnce(async (...command) => {
      await send(...command);
      await driver.records.cancel(['job']);
      await driver.records.remove(['job']);
      return send(...command);
    });
    expect(await driver.journals.post([{ id: 'job', key: 'second', text: 'x' }], 10)).toEqual(['posted']);
  });

  test('the writes of a thousand jobs take a few commands, and so does a read that finds nothing new', async () => {
    const { client, journals, jobs } = await started(many('job', 1000));
    await journals.write(jobs.map((job) => writeOf(job, 1)));
    const writes = jobs.map((job) => writeOf(job, 1, { from: 2 ** 50 }));
    expect(await commandsOf(client, () => journals.write(writes))).toBeLessThan(20);
    const queries = jobs.map(({ id }) => ({ id, afterEntry: 2 ** 50, afterEvent: 0 }));
    expect(await commandsOf(client, () => journals.read(queries, 1000))).toBeLessThan(20);
  });

  test('the many children of a parent that has ended go back on the shelf in several scripts', async () => {
    const { client, driver, jobs } = await started([newJob('parent')]);
    await driver.settle([settlement(jobs[0], 'delayed', { delay: CENTURY, wake })], []);
    for (let part = 0; part < 11; part++) {
      const children = many(`child${part}-`, 1000, { parent: 'parent' });
      await driver.add(children, {});
      await driver.records.cancel(
        children.map(({ id }) => id),
        { brief: true },
      );
    }
    await driver.records.trim({ ...NO_BOUND, count: 0 });
    expect(await client.zcard('{threadmill}:history')).toBe(0);
    await driver.records.cancel(['parent']);

    await client.config('RESETSTAT');
    await driver.records.trim(NO_BOUND);
    expect(await client.info('commandstats')).toContain('cmdstat_smembers:calls=2,');
    expect(await client.zcard('{threadmill}:history')).toBe(11_001);
    expect((await client.hkeys('{threadmill}:meta')).filter((key) => key.includes('parent'))).toEqual([]);
  });

  test('sleeping parents cost a poll and a trim nothing, and their children go once they are final', async () => {
    const { client, driver, jobs } = await started(many('parent', 500));
    await driver.settle(
      jobs.map((job) => settlement(job, 'delayed', { delay: CENTURY, wake })),
      [],
    );
    await driver.add(
      many('child', 500, (n) => ({ parent: `parent${n}` })),
      {},
    );
    const outcomes = (await driver.claim(request)).map((job) => settlement(job, 'completed'));
    await driver.settle(outcomes, []);
    const trim = () => driver.records.trim({ ...NO_BOUND, count: 0 });
    expect(await trim()).toMatchObject({ count: 0 });
    expect((await driver.poll()).dueIn).toBeGreaterThan(CENTURY - 3_600_000);
    expect(await commandsOf(client, () => Promise.all([driver.poll(), trim()]))).toBeLessThan(50);

    await driver.records.cancel(['parent0']);
    await driver.journals.post([{ id: 'parent1', key: 'k', text: 'x' }], 10);
    const [woken] = await driver.claim(request);
    await driver.settle([settlement(woken, 'completed', { discard: true })], []);
    await trim();
    const left = await driver.records.get(['child0', 'child1', 'child2']);
    expect(left).toMatchObject([{ id: 'child2' }]);
  });
});
