import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { RetryAfter } from 'threadmill';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { atEveryStep } from '../support/mill.ts';
import { fullestWindow, latch, millWith, noting, range, stores } from './setup.js';
import { startStrictApi } from './strict-api.js';

const jobs = new URL('fixtures/jobs.mjs', import.meta.url);

describe.each([['memory', async () => 'memory'], ...(await stores('Throttled calls'))])(
  'on %s',
  (_, empty) => {
    const open = async (options) => millWith({ connection: await empty(), ...options });

    test('mill.throttle makes calls in order, within the window, and passes on results and errors', async () => {
      const mill = await open({ limits: { api: { max: 4, per: 80 } } });
      const starts = [];
      const call = (index) => () => {
        starts.push({ time: performance.now(), index });
        if (index === 5) throw new Error('Five.');
        return index % 2 ? index : Promise.resolve(index);
      };
      const outcomes = await Promise.allSettled(range(20).map((index) => mill.throttle('api', call(index))));
      expect(outcomes.map(({ value, reason }) => value ?? reason.message)).toEqual(
        range(20).with(5, 'Five.'),
      );
      expect(starts.map(({ index }) => index)).toEqual(range(20));
      expect(fullestWindow(starts, 80)).toBeLessThanOrEqual(4);
    });

    test('a large max holds too', async () => {
      const mill = await open({ limits: { api: { max: 3000, per: 200 } } });
      const times = await Promise.all(range(9000).map(() => mill.throttle('api', () => performance.now())));
      expect(Math.min(...times.slice(3000).map((time, index) => time - times[index]))).toBeGreaterThanOrEqual(
        200,
      );
    });

    test('a call that throws RetryAfter is repeated after the pause', async () => {
      const mill = await open({ limits: { api: { concurrency: 1 }, other: { concurrency: 1 } } });
      const times = [];
      const result = await mill.throttle('api', () => {
        if (times.push(performance.now()) < 3)
          throw new RetryAfter(100, times.length === 2 ? { limit: 'other' } : {});
        return 'done';
      });
      expect(result).toBe('done');
      expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThan(98);
    });

    test('a 429 inside job.throttle repeats that call alone', async () => {
      const api = await startStrictApi({ max: 3, per: 900 });
      onTestFinished(api.stop);
      const mill = await open({ jobs, limits: { api: { max: 100, per: '1s' } } });
      const handle = await mill.add('pages', { url: api.url, count: 5 });
      expect(await handle.result()).toEqual([200, 200, 200, 200, 200]);
      expect(api.served).toBe(5);
      expect((await mill.get(handle.id)).attempts).toHaveLength(1);
    });

    test.each([
      ['exits', 'WORKER_CRASHED'],
      ['spins', 'JOB_TIMEOUT'],
    ])('the place of a call whose thread %s comes back', async (name, code) => {
      const mill = await open({ jobs, limits: { api: { concurrency: 1 } } });
      await expect(mill.run(name)).rejects.toMatchObject({ code });
      expect(await mill.throttle('api', () => 'free')).toBe('free');
    });

    test("a call within a job shares the job's place", async () => {
      const { job } = noting('call', 'api', (_, { throttle }) => throttle('api', () => 'inner'));
      const mill = await open({ jobs: job, limits: { api: { concurrency: 1 } } });
      expect(await Promise.all([mill.run(job), mill.run(job)])).toEqual(['inner', 'inner']);
    });

    test('a call within a job goes ahead of one that waits for the place of that job', async () => {
      const [started, asked] = [latch(), latch()];
      const { job } = noting('holder', 'api', async (_, job) => {
        started.open();
        await asked.opened;
        return job.throttle('api', () => 'inside');
      });
      const mill = await open({ jobs: [job], limits: { api: { concurrency: 1 } } });
      const inside = mill.run('holder');
      await started.opened;
      const outside = mill.throttle('api', () => 'outside');
      asked.open();
      expect(await Promise.all([inside, outside])).toEqual(['inside', 'outside']);
    });

    test('a cancelled job stops waiting for its calls, and takes nothing', async () => {
      const waiting = latch();
      const stopped = latch();
      const call = vi.fn();
      const { job } = noting('call', undefined, async (_, { throttle }) => {
        await throttle('api', call);
        waiting.open();
        await Promise.all(range(20).map(() => throttle('api', call))).catch(stopped.open);
      });
      const mill = await open({ jobs: job, limits: { api: { max: 1, per: '1h' } } });
      const handle = await mill.add(job);
      await waiting.opened;
      await handle.cancel();
      expect(await stopped.opened).toMatchObject({ code: 'JOB_CANCELLED' });
      await mill.limits.set('api', undefined, { max: 2 });
      // The line is served while it holds only calls that are gone.
      await sleep(100);
      expect(await mill.throttle('api', () => 'free')).toBe('free');
      expect(call).toHaveBeenCalledOnce();
    });

    test('closing rejects the calls that still wait', async () => {
      const mill = await open({ limits: { api: { max: 1, per: '1h' } } });
      await mill.throttle('api', () => {});
      const late = mill.throttle('api', () => {}).catch((error) => error.code);
      await mill.close();
      expect(await late).toBe('MILL_CLOSED');
    });
  },
);

test('a job under a keyed limit can make calls after its data has moved on', async () => {
  const { job } = noting('upload', { name: 'api', key: ({ tenant }) => tenant }, ({ tenant, bytes }, job) => {
    structuredClone(bytes, { transfer: [bytes.buffer] });
    return job.throttle({ name: 'api', key: tenant }, () => 'sent');
  });
  const mill = await millWith({ jobs: [job], limits: { api: { concurrency: 1 } } });
  expect(await mill.run('upload', { tenant: 'a', bytes: new Uint8Array(8) }, { transfer: true })).toBe(
    'sent',
  );
});

test('a call gets the permit of a job that its own job has overtaken', async () => {
  const caller = noting('caller', undefined, (_, job) => job.throttle('api', () => 'called'));
  const mill = await millWith({
    jobs: [caller.job, noting('limited', 'api', () => 'ran').job],
    limits: { api: { concurrency: 1 } },
    queues: { default: { concurrency: 1 } },
  });
  const results = await atEveryStep(
    () => mill.run('limited'),
    () => mill.run('caller', undefined, { priority: 1 }),
  );
  for (const each of results) expect(each).toEqual(['ran', 'called']);
});

test('a call is repeated 100 times at most', async () => {
  const mill = await millWith({ limits: { api: { concurrency: 1 } } });
  const call = vi.fn(() => Promise.reject(new RetryAfter(0)));
  await expect(mill.throttle('api', call)).rejects.toMatchObject({ code: 'RETRY_AFTER' });
  expect(call).toHaveBeenCalledTimes(101);
});

describe('job.fetch', () => {
  async function fetchFrom(respond, options = {}, init = undefined) {
    const server = createServer((_, response) => respond(response)).listen(0, '127.0.0.1');
    onTestFinished(() => server.close().closeAllConnections());
    await once(server, 'listening');
    const outcome = latch();
    const { job } = noting('call', undefined, (url, { fetch }) =>
      fetch(url, init).then(({ status }) => outcome.open({ status }), outcome.open),
    );
    const mill = await millWith({ jobs: job });
    await mill.add(job, `http://127.0.0.1:${server.address().port}`, options);
    return outcome.opened;
  }

  const date = 'Sun, 06 Nov 1994 08:49:37 GMT';

  test.each([
    [429, { 'retry-after': '7' }, { delay: 7000 }],
    [429, {}, { delay: 1000 }],
    [429, { 'retry-after': '-5' }, { delay: 1000 }],
    [429, { 'retry-after': '0' }, { delay: 250 }],
    [429, { 'retry-after': '9'.repeat(30) }, { delay: 86_400_000 }],
    [503, { 'retry-after': '2' }, { delay: 2000 }],
    [503, { date, 'retry-after': 'Sun, 06 Nov 1994 08:50:07 GMT' }, { delay: 30_000 }],
    [503, { date, 'retry-after': 'Sunday, 06-Nov-94 08:50:07 GMT' }, { delay: 30_000 }],
    [503, { date, 'retry-after': 'Sun Nov  6 08:50:07 1994' }, { delay: 30_000 }],
    [503, {}, { status: 503 }],
    [500, { 'retry-after': '2' }, { status: 500 }],
  ])('given %i and %o, it gives %o', async (status, headers, outcome) => {
    expect(await fetchFrom((response) => response.writeHead(status, headers).end())).toMatchObject(outcome);
  });

  test("it stops with the job, and with the caller's own signal", async () => {
    expect(await fetchFrom(() => {}, { timeout: 200, attempts: 1 })).toMatchObject({ code: 'JOB_TIMEOUT' });
    expect(await fetchFrom(() => {}, {}, { signal: AbortSignal.abort('Mine.') })).toBe('Mine.');
  });
});
