import { getEventListeners, once } from 'node:events';
import { defineJob, Job, jobRef, PermanentError } from 'threadmill';
import { testJob } from 'threadmill/testing';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';

const jobOf = (run, options = {}) => defineJob({ name: 'sample', run, ...options });

test('a test sees the result, progress, logs and events of a job', async () => {
  const run = testJob(
    jobOf(async (n, job) => {
      job.progress(40, { page: n });
      job.warn('odd', new Date(5));
      await job.emit({ n });
      job.progress(140);
      return job.throttle('api', () => new Map([['double', n * 2]]));
    }),
    21,
  );
  expect(await run.result).toEqual(new Map([['double', 42]]));
  expect(run.progress).toEqual([40, 100]);
  expect(run.progressDetails).toEqual([{ page: 21 }, undefined]);
  expect(run.logs).toEqual([{ level: 'warn', values: ['odd', new Date(5)] }]);
  expect(run.emitted).toEqual([{ n: 21 }]);
});

test('added jobs are noted as they were at the call, awaited or not', async () => {
  for (const runIn of ['thread', 'main']) {
    const adder = (_, job) => {
      const data = { n: 1 };
      job.add('one', data, { delay: '5m' });
      data.n = 2;
      job.addMany('page', ['a', 'b'], { onDone: { job: jobRef('bind'), data: 'book' } });
    };
    const run = testJob(jobOf(adder, { runIn }));
    await run.result;
    expect(run.added).toStrictEqual([
      { name: 'one', data: { n: 1 }, options: { delay: '5m' } },
      { name: 'page', data: 'a' },
      { name: 'page', data: 'b' },
      { name: 'bind', data: 'book' },
    ]);
  }
});

test('the test sets the attempt, services, store and children', async () => {
  const reader = async (_, job) => {
    const children = [];
    for await (const { state, result } of job.children()) children.push([state, result]);
    await job.store.update('count', (count) => count + 1);
    return [job.id, job.queue, job.attempt, job.scheduledFor, await job.services.users.nameOf(7), children];
  };
  const run = testJob(jobOf(reader, { queue: 'mail' }), undefined, {
    id: 'mine',
    attempt: 3,
    scheduledFor: 1000,
    services: { users: { nameOf: (id) => `user ${id}` } },
    store: { count: 4 },
    children: [{ result: 1 }, { state: 'dead' }],
  });
  const children = [
    ['completed', 1],
    ['dead', undefined],
  ];
  expect(await run.result).toEqual(['mine', 'mail', 3, 1000, 'user 7', children]);
  expect(await run.store.get('count')).toBe(5);
});

test("an abort reaches a job's signal, and leaves no listener", async () => {
  const stop = new AbortController();
  const waiter = async (_, job) => {
    setImmediate(() => stop.abort('enough'));
    await once(job.signal, 'abort');
    throw job.signal.reason;
  };
  const { result } = testJob(jobOf(waiter), undefined, { signal: stop.signal });
  await expect(result).rejects.toMatchObject({ code: 'JOB_CANCELLED', cause: 'enough' });
  expect(getEventListeners(stop.signal, 'abort')).toEqual([]);
});

test('a loop that never yields can be aborted from onProgress', async () => {
  const stop = new AbortController();
  const looper = (_, job) => {
    for (let step = 1; step <= 100 && job.isRunning(); step++) job.progress(step);
  };
  const onProgress = (percent) => percent === 3 && stop.abort();
  const run = testJob(jobOf(looper), undefined, { signal: stop.signal, onProgress });
  await run.result;
  expect(run.progress).toEqual([1, 2, 3]);
});

test("the job's own error comes to the test, after teardown", async () => {
  const error = new PermanentError('declined');
  const teardown = vi.fn();
  const job = jobOf(() => Promise.reject(error), { setup: () => 'client', teardown });
  await expect(testJob(job).result).rejects.toBe(error);
  expect(teardown).toHaveBeenCalledExactlyOnceWith('client');
});

test('a teardown that throws fails a test that would have passed', async () => {
  const job = jobOf(() => 1, { teardown: () => Promise.reject(new Error('still open')) });
  await expect(testJob(job).result).rejects.toThrow('still open');
});

test('a job class runs, and what it dispatches is noted', async () => {
  class Next extends Job {
    handle() {}
  }
  class First extends Job {
    async handle() {
      await Next.onQueue('later').dispatch(this.data + 1);
      return 'done';
    }
  }
  const run = testJob(First, 1);
  expect(await run.result).toBe('done');
  expect(run.added).toEqual([{ name: 'Next', data: 2, options: { queue: 'later' } }]);
});

test("the job gets its schema's output", async () => {
  const job = jobOf((data) => data, { input: z.object({ n: z.number().default(3) }) });
  expect(await testJob(job, {}).result).toEqual({ n: 3 });
  await expect(testJob(job, { n: 'x' }).result).rejects.toThrow(/schema refuses. data\.n/);
});

test.each([
  ['data', () => 1, { save() {} }, /data\.save is a function/],
  ['a result', () => ({ save() {} }), 1, /result\.save is a function/],
  ["a service's result", (_, job) => job.services.open(), 1, /result\.close is a function/],
  ['a missing service', (_, job) => job.services.opne(), 1, /Did you mean "open"/],
  ['an option', (_, job) => job.add('next', 1, { dealy: 5 }), 1, /Did you mean "delay"/],
  ['a buffer', (_, job) => job.buffer('logs').push(1), 1, /connection: 'sync'/],
])('what cannot work fails the test: %s', async (_, run, data, message) => {
  const services = { open: () => ({ close() {} }) };
  await expect(testJob(jobOf(run), data, { services }).result).rejects.toThrow(message);
});

test('a name or an unknown option is refused at once', () => {
  expect(() => testJob('sample')).toThrow(/a definition or a job class/);
  expect(() => testJob(jobOf(String), 1, { attempts: 2 })).toThrow(/Did you mean "attempt"/);
});
