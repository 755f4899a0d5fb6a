import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createMill } from 'threadmill';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';

const root = mkdtempSync(join(tmpdir(), 'threadmill-'));
afterAll(() => rmSync(root, { recursive: true }));

const JOBS = new URL('fixtures/jobs.mjs', import.meta.url);

describe.each(['memory', 'SQLite', 'files'])('a buffer in %s', (kind) => {
  async function open(jobs?) {
    const dir = mkdtempSync(join(root, 'd'));
    const connection = kind === 'SQLite' ? `sqlite:${dir}/jobs.db` : 'memory';
    const options = kind === 'files' ? { dir } : {};
    const logger = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
    const mill = await createMill({ connection, jobs, threads: 1, logger });
    onTestFinished(() => mill.close());
    return { mill, logger, options, from: mill.buffer('from', options), to: mill.buffer('to', options) };
  }

  test('gives items back in order, and take does not wait for more', async () => {
    const { from, to } = await open();
    const numbers = Array.from({ length: 3000 }, (_, n) => n);
    await Promise.all([...numbers.map((n) => from.push(n)), from.push(), to.push('other')]);
    expect(await from.size()).toBe(3000);
    expect(await from.take(0)).toEqual([]);
    expect(await from.take(2)).toEqual([0, 1]);
    expect(await from.take(Infinity)).toEqual(numbers.slice(2));
    expect(await from.take(1)).toEqual([]);
    expect([await from.size(), await to.size()]).toEqual([0, 1]);
  });

  test('keeps items as they were at the push', async () => {
    const { from } = await open();
    const make = () => [
      { at: new Date(5), id: 2n ** 70n },
      Buffer.from([0, 255]),
      '\0\n\ud800',
      '',
      null,
      [],
      0,
    ];
    const items = make();
    const pushed = from.push(...items);
    items[0].id = 0n;
    await pushed;
    expect(await from.take(9)).toEqual(make());
  });

  test('refuses bad input, and keeps no part of a refused push', async () => {
    const { mill, from } = await open();
    await expect(from.push(1, { save() {} })).rejects.toThrow(/Buffer "from" .* item.save is a function/);
    await expect(from.push(1, undefined)).rejects.toMatchObject({ code: 'INVALID_DATA' });
    for (const count of [-1, 1.5, '1', undefined])
      await expect(from.take(count)).rejects.toThrow(/whole number/);
    await expect(from.poll('soon')).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    expect(() => mill.buffer('a', { dri: '.' })).toThrow(/Did you mean "dir"/);
    expect(() => mill.buffer('a', { memory: 4096 })).toThrow(/only a buffer with "dir"/);
    expect(await from.size()).toBe(0);
  });

  test('wakes each waiting poll with an item of its own', async () => {
    const { from } = await open();
    expect(await from.poll(5)).toBeUndefined();
    const polls = [from.poll('1h'), from.poll(Infinity), from.poll('40d')];
    await from.size();
    await from.push(1, 2, 3, 4);
    expect((await Promise.all(polls)).sort()).toEqual([1, 2, 3]);
    expect(await from.poll(0)).toBe(4);
  });

  test('removes consumed items only on success, and puts them back in order otherwise', async () => {
    const { from } = await open();
    expect(await from.consume(5, () => expect.unreachable())).toBe(0);
    await from.push({ n: 1 }, { n: 2 }, { n: 3 });
    const failing = from.consume(2, async (items) => {
      items.pop().n = 0;
      await from.push({ n: 4 });
      expect(await from.size()).toBe(4);
      throw new Error('The network is down.');
    });
    await expect(failing).rejects.toThrow('The network is down.');
    expect(await from.consume(3, (items) => expect(items).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]))).toBe(3);
    expect(await from.take(9)).toEqual([{ n: 4 }]);
  });

  test('keeps held items from a poll, and wakes it when they return', async () => {
    const { from } = await open();
    await from.push('only');
    let waiting: unknown;
    const failing = from.consume(1, async () => {
      waiting = from.poll('1h');
      throw new Error(`polled ${await from.poll(10)}`);
    });
    await expect(failing).rejects.toThrow('polled undefined');
    expect(await waiting).toBe('only');
  });

  test('lets a consume take and consume the items behind its own', async () => {
    const { from } = await open();
    await from.push(1, 2, 3, 4, 5, 6);
    const failing = from.consume(2, async () => {
      expect(await from.take(1)).toEqual([3]);
      expect(await from.consume(1, (items) => expect(items).toEqual([4]))).toBe(1);
      expect([await from.poll('30s'), await from.size()]).toEqual([5, 3]);
      throw new Error('The network is down.');
    });
    await expect(failing).rejects.toThrow('The network is down.');
    expect(await from.take(9)).toEqual([1, 2, 6]);
  });

  test('gives no item to two consumers', async () => {
    const { from } = await open();
    const numbers = Array.from({ length: 200 }, (_, n) => n);
    await from.push(...numbers);
    const seen: number[] = [];
    const drain = async () => {
      while (await from.consume(7, (items) => seen.push(...items))) seen.push(...(await from.take(2)));
    };
    await Promise.all([drain(), drain(), drain()]);
    expect(seen.sort((a, b) => a - b)).toEqual(numbers);
  });

  test('is not seen among jobs, and says so if closing drops items', async () => {
    const { mill, logger, from } = await open();
    await from.push(1, 2);
    await from.take(1);
    await mill.idle();
    expect((await mill.list()).jobs).toEqual([]);
    expect(await mill.close()).toEqual({ unfinished: 0 });
    expect(String(logger.warn.mock.calls).includes('1 left in buffer "from"')).toBe(kind === 'memory');
  });

  test('finishes calls under way at close, ends polls, and then refuses', async () => {
    const { mill, from, to } = await open();
    const calls = [from.poll('1h'), to.push(1)];
    await mill.close();
    expect(await Promise.all(calls)).toEqual([undefined, undefined]);
    for (const call of [to.push(1), to.take(1), to.poll(1), to.size(), to.consume(1, () => {})]) {
      await expect(call).rejects.toMatchObject({ code: 'MILL_CLOSED' });
    }
  });

  test('is the same one in a thread', async () => {
    const { mill, options, from, to } = await open(JOBS);
    const left = mill.run('double', options);
    await from.push(1, 2, 3, 4);
    expect(await left).toBe(0);
    expect(await to.take(9)).toEqual([2, 4, 6, 8]);
  });

  test('gets back the items of a job that crashed while consuming', async () => {
    const { mill, options, from } = await open(JOBS);
    await from.push(1, 2);
    await expect(mill.run('crash', options)).rejects.toMatchObject({ code: 'WORKER_CRASHED' });
    expect([await from.poll('30s'), await from.poll('30s')]).toEqual([1, 2]);
  });

  test('loses nothing to the poll of a job that was cancelled', async () => {
    const { mill, options, from, to } = await open(JOBS);
    const handle = await mill.add('wait', options);
    await to.poll('30s');
    await handle.cancel();
    await from.push('kept');
    expect(await from.poll('10s')).toBe('kept');
  });
});
