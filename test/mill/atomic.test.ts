import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { eventually, memory, open, sharedStores, startProcess } from '../schedules/stores.js';
import { mainJob } from '../support/mill.ts';

const HOST = 'test/schedules/fixtures/host.mjs';
const jobs = 'test/mill/fixtures/atomic/jobs.mjs';
const shared = await sharedStores('Atomic jobs on PostgreSQL');

async function opened(connection, options = {}, onTold = () => {}) {
  const told = [];
  const tell = (message) => {
    told.push(message);
    return onTold();
  };
  const mill = await open({ connection, jobs, threads: 2, services: { tell }, ...options });
  return { mill, told, until: (expected) => eventually(() => expect(told).toEqual(expected)) };
}

describe.each([memory, ...shared])('on $store', ({ empty }) => {
  test('starts that arrive as a run is ending cause exactly one more, with the newest data', async () => {
    let release = () => {};
    const released = new Promise((resolve) => {
      release = resolve;
    });
    const { mill, told, until } = await opened(await empty(), {}, () => released);
    await mill.start('step', 1);
    await until([1]);
    await Promise.all([2, 3, 4].map((data) => mill.start('step', data)));
    expect(await mill.count('step')).toBe(1);
    release();
    await mill.idle();
    expect([told, await mill.count('step')]).toEqual([[1, 4], 0]);
  });

  test('restart keeps the data and never overlaps the old run, and stop resolves when the run is over', async () => {
    const { mill, told, until } = await opened(await empty());
    await mill.start('spin', 'abc');
    await until(['begin 3']);
    await expect(mill.restart('spin', 5)).rejects.toMatchObject({ code: 'INVALID_DATA' });
    expect(told).toEqual(['begin 3']);
    await mill.restart('spin');
    await until(['begin 3', 'end 3', 'begin 3']);
    expect([await mill.stop('spin'), told.length]).toEqual([true, 4]);
    expect([await mill.stop('spin'), await mill.count('spin')]).toEqual([false, 0]);
  });

  test('a start right after a stop that nobody awaited is not lost', async () => {
    const { mill, until } = await opened(await empty());
    await mill.start('spin', 'a');
    await until(['begin 1']);
    void mill.stop('spin');
    await mill.start('spin', 'ab');
    await until(['begin 1', 'end 1', 'begin 2']);
    await mill.stop('spin');
  });

  test('calls keep their order while an asynchronous schema takes its time', async () => {
    const job = mainJob('checked', () => {}, { input: z.number().refine((time) => sleep(time, true)) });
    const mill = await open({ connection: await empty(), jobs: [job] });
    await mill.pause();
    expect((await Promise.all([mill.start(job, 50), mill.stop(job)]))[1]).toBe(true);
    await Promise.all([mill.start(job, 50), mill.start(job, 0)]);
    expect((await mill.list({ state: 'waiting' })).jobs).toMatchObject([{ data: 0 }]);
  });

  test('a call that waits for its turn copies its data at once', async () => {
    const { mill } = await opened(await empty());
    await mill.pause();
    const data = { version: 1 };
    const calls = [mill.restart('step', data), mill.stop('step'), mill.start('step', data)];
    data.version = 2;
    await Promise.all(calls);
    expect((await mill.list()).jobs.map((job) => job.data)).toEqual([{ version: 1 }, { version: 1 }]);
  });
});

test('long-lived runs leave a thread for other jobs, and outlast the default timeout', async () => {
  const { mill, told } = await opened('memory', { threads: 1, defaults: { timeout: 1 } });
  await Promise.all([mill.start('spin', 'a'), mill.start('watch')]);
  await eventually(() => expect(told).toHaveLength(2));
  expect(await mill.run('quick', undefined, { timeout: '30s' })).toBe('done');
  expect((await mill.list({ state: 'running' })).jobs.map(({ attempts }) => attempts.length)).toEqual([1, 1]);
  await Promise.all([mill.stop('spin'), mill.stop('watch')]);
  expect(await mill.run('quick', undefined, { timeout: '30s' })).toBe('done');
});

describe.each(shared)('across processes on $store', ({ empty }) => {
  test('runs never overlap, and the last start is never lost', async () => {
    const connection = await empty();
    await Promise.all([1, 2].map(() => startProcess(HOST, { connection, jobs })));
    const mills = [(await opened(connection, { threads: 1 })).mill, await open({ connection, work: false })];
    const [{ store }] = mills;
    for (let round = 1; round <= 5; round++) {
      const want = async (mill) => {
        for (let count = 0; count < 8; count++) {
          await mill.store.update('wanted', (wanted = 0) => wanted + 1);
          await mill.start('sync');
        }
      };
      await Promise.all(mills.map(want));
      await mills[0].idle();
      expect([await store.get('done'), await store.get('overlapped')]).toEqual([round * 16, undefined]);
    }
  });

  test('a start from another mill waits for a stopped run to wind down', async () => {
    const connection = await empty();
    let release = () => {};
    const released = new Promise((resolve) => {
      release = resolve;
    });
    const { mill, told, until } = await opened(connection, {}, () => told.at(-1) === 'end 1' && released);
    const other = await open({ connection, jobs, work: false });
    await mill.start('spin', 'a');
    await until(['begin 1']);
    const stopping = mill.stop('spin');
    await until(['begin 1', 'end 1']);
    await eventually(async () => expect(await other.count('spin')).toBe(0));
    const { id } = await other.start('spin', 'ab');
    await (await other.add('quick')).result();
    expect(await other.get(id)).toMatchObject({ state: 'waiting' });
    expect(told).toEqual(['begin 1', 'end 1']);
    release();
    await stopping;
    await until(['begin 1', 'end 1', 'begin 2']);
    await mill.stop('spin');
  });

  test('a mill that closes finishes the restart that it has begun, and begins no other', async () => {
    const connection = await empty();
    const [mill, other] = [await open({ connection, work: false }), await open({ connection, work: false })];
    await mill.start('step', 'old');
    const [begun, closed, late] = [mill.restart('step', 'new'), mill.close(), mill.restart('step', 'late')];
    await Promise.all([begun, closed, expect(late).rejects.toMatchObject({ code: 'MILL_CLOSED' })]);
    expect((await other.list({ state: 'waiting' })).jobs).toMatchObject([{ data: 'new' }]);
  });

  test('restarts from two mills at once keep the data', async () => {
    const connection = await empty();
    const mills = [await open({ connection, work: false }), await open({ connection, work: false })];
    await mills[0].start('step', 'kept');
    await Promise.all([...mills, ...mills].map((mill) => mill.restart('step')));
    expect((await mills[0].list({ state: 'waiting' })).jobs).toMatchObject([{ data: 'kept' }]);
    expect((await mills[0].list({ state: 'cancelled' })).jobs).toHaveLength(4);
  });

  test('a run moves on when its process is killed, and is restarted from a third', async () => {
    const options = { connection: await empty(), jobs, lease: '2s' };
    const told = [];
    const worker = () => startProcess(HOST, options, (message) => told.push(message));
    const mill = await open({ connection: options.connection, work: false });
    const first = await worker();
    await mill.start('watch');
    await eventually(() => expect(told).toEqual([`begin ${first.child.pid}`]));
    const { pid } = (await worker()).child;
    await first.kill();
    await eventually(() => expect(told.at(-1)).toBe(`begin ${pid}`));
    await eventually(async () => expect((await mill.list({ state: 'running' })).jobs).toHaveLength(1));
    await mill.restart('watch');
    await eventually(() => expect(told.slice(1)).toEqual([`begin ${pid}`, `end ${pid}`, `begin ${pid}`]));
    expect(await mill.count('watch')).toBe(1);
  });
});
