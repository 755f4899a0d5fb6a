import { defineJob, definePlugin, Job, jobRef } from 'threadmill';
import { testBatch, testJob } from 'threadmill/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';

const jobOf = (run, options = {}) => defineJob({ name: 'sample', run, ...options });
const tried = (run, options = {}) =>
  testJob(
    jobOf((_, job) => run(job)),
    undefined,
    options,
  );

const HOUR = 3_600_000;
const double = defineJob({ name: 'double', run: (n) => n * 2 });

test('a job runs to its end, and the trace has each step once', async () => {
  const split = vi.fn(() => [1, 2]);
  const run = tried(
    async (job) => {
      const pages = await job.step('split', split);
      const texts = await job.runMany('read', double, pages, { priority: 3 });
      const verdict = await job.waitFor('approved');
      await job.waitFor('objected', { timeout: '2h' });
      await job.sleep('cool off', '1h');
      for (const text of texts) await job.checkpoint(text);
      return verdict.value;
    },
    { events: [{ name: 'approved', value: new Date(5) }] },
  );
  expect(await run.result).toEqual(new Date(5));
  expect(split).toHaveBeenCalledOnce();
  const children = [1, 2].map((data) => ({ name: 'double', data, options: { priority: 3 } }));
  expect(run.steps).toStrictEqual([
    { kind: 'step', name: 'split', state: 'completed', value: [1, 2] },
    { kind: 'children', name: 'read', state: 'completed', value: [2, 4], children },
    { kind: 'event', name: 'approved', state: 'completed', value: new Date(5) },
    { kind: 'event', name: 'objected', state: 'completed', duration: 2 * HOUR, timedOut: true },
    { kind: 'sleep', name: 'cool off', state: 'completed', duration: HOUR },
  ]);
  expect(run.checkpoints).toEqual([2, 4]);
  expect(run.added).toEqual([]);
});

test('code outside steps runs again after each wait, on fresh data, with one setup', async () => {
  const [setup, teardown, cleanUp] = [vi.fn(), vi.fn(), vi.fn()];
  const careless = async (data, job) => {
    job.log(++data.bytes[0]);
    await job.add('outside');
    await job.step('add', () => job.add('inside', 1));
    try {
      await job.sleep('nap', '1d');
      await job.waitFor('go');
      await job.run('child', double, 1);
    } finally {
      cleanUp();
    }
  };
  const run = testJob(
    jobOf(careless, { setup, teardown }),
    { bytes: new Uint8Array(100_000) },
    { events: [{ name: 'go' }] },
  );
  await run.result;
  expect(run.logs.flatMap(({ values }) => values)).toEqual([1, 1, 1, 1]);
  expect(run.added.map(({ name }) => name)).toEqual(['outside', 'inside', 'outside', 'outside', 'outside']);
  expect(run.added[1]).toStrictEqual({ name: 'inside', data: 1 });
  for (const each of [setup, teardown, cleanUp]) expect(each).toHaveBeenCalledOnce();
});

test('an id makes add and addMany safe to replay', async () => {
  const run = tried(async (job) => {
    const one = await job.add('one', 1, { id: 'mine' });
    const many = await job.addMany('page', ['a', 'b'], { id: 'book', onDone: { job: 'bind' } });
    job.log(one, ...many);
    await job.sleep('nap', '1h');
  });
  await run.result;
  expect(run.added.map(({ name }) => name)).toEqual(['one', 'page', 'page', 'bind']);
  const answers = (duplicate) => ['mine', 'book:0', 'book:1'].map((id) => ({ id, duplicate }));
  expect(run.logs.map(({ values }) => values)).toEqual([answers(false), answers(true)]);
});

test('waits take events in order, through a loop with checkpoints that starts midway', async () => {
  const tally = async (job) => {
    for (let total = job.resumeFrom ?? 0; ; ) {
      const vote = await job.waitFor('vote', { timeout: '1d' });
      if (!vote) return total;
      total += vote.value;
      await job.checkpoint(total);
    }
  };
  const run = tried(tally, { resumeFrom: 100, events: [1, 2, 3].map((value) => ({ name: 'vote', value })) });
  expect(await run.result).toBe(106);
  expect(run.checkpoints).toEqual([101, 103, 106]);
});

test('the order of events decides a race, and one that comes early is kept', async () => {
  const racer = async (job) => {
    await job.waitFor('start');
    const named = (name) => job.waitFor(name).then(() => name);
    return Promise.race([named('yes'), named('no'), job.sleep('limit', '1h')]);
  };
  const winner = (...names) => tried(racer, { events: names.map((name) => ({ name })) }).result;
  expect(await winner('start', 'no', 'yes')).toBe('no');
  expect(await winner('yes', 'start')).toBe('yes');
  expect(await winner('start')).toBeUndefined();
});

test('an event that is sent late misses the waits that time out before it', async () => {
  const reminder = async (job) => {
    for (let day = 1; ; day++) if (await job.waitFor('paid', { timeout: '1d' })) return day;
  };
  expect(await tried(reminder, { events: [{ name: 'paid', after: '60h' }] }).result).toBe(3);
});

test('an event reaches a wait with no time to spare, and a job that a step keeps running', async () => {
  const options = { events: [{ name: 'stop', value: 7 }] };
  expect(await tried((job) => job.waitFor('stop', { timeout: 0 }), options).result).toEqual({ value: 7 });
  const watcher = (job) => {
    const both = Promise.all([job.waitFor('stop'), job.run('child', double, 2)]);
    return job.step('watch', () => both);
  };
  expect(await tried(watcher, options).result).toEqual([{ value: 7 }, 4]);
});

test('supplied results replace steps and children, and are traced', async () => {
  const never = vi.fn();
  const run = tried(
    async (job) => [
      await job.step('list', never),
      await job.step('nothing', never),
      await job.step('charge', never).catch((error) => error.code),
      await job.run('one', jobOf(never)),
      await job.runMany('many', jobRef('far'), ['a', 'b'], { settled: true }),
    ],
    {
      steps: {
        list: [1],
        nothing: undefined,
        charge: Object.assign(new Error('Declined'), { code: 'CARD' }),
        one: [2],
        many: [3, new Error('Torn')],
      },
    },
  );
  const settled = [
    { status: 'fulfilled', value: 3 },
    { status: 'rejected', reason: { message: 'Torn' } },
  ];
  expect(await run.result).toMatchObject([[1], undefined, 'CARD', [2], settled]);
  expect(never).not.toHaveBeenCalled();
  expect(run.steps).toMatchObject([
    { name: 'list' },
    { name: 'nothing' },
    { name: 'charge', state: 'failed', error: { code: 'CARD' } },
    { name: 'one', value: [2] },
    { name: 'many', value: settled },
  ]);
});

test('a supplied result that the job never takes fails the test', async () => {
  const run = async (job) => {
    await job.sleep('rest', '1h');
    await job.waitFor('approved', { timeout: '1h' });
    return job.step('charge', () => 'real');
  };
  await expect(tried(run, { steps: { chrage: 1 } }).result).rejects.toThrow(
    /has "chrage", but job "sample" ended without reaching .* Did you mean "charge"\?/,
  );
  await expect(tried(run, { steps: { approved: 1 } }).result).rejects.toThrow('Give it in "events"');
  await expect(tried(run, { steps: { rest: 1 } }).result).rejects.toThrow('that is a sleep');
  const fails = () => Promise.reject(new Error('Down'));
  await expect(tried(fails, { steps: { later: 1 } }).result).rejects.toThrow('Down');
});

test('the step or child that fails a job is in the trace', async () => {
  const fail = () => Promise.reject(new Error('Down'));
  for (const call of [(job) => job.step('try', fail), (job) => job.run('try', jobOf(fail))]) {
    const run = tried(call);
    await expect(run.result).rejects.toThrow('Down');
    expect(run.steps).toMatchObject([{ name: 'try', state: 'failed', error: { message: 'Down' } }]);
  }
});

test("children have steps and children of their own, and share the test's store and services", async () => {
  class Leaf extends Job {
    handle() {
      return this.data + 1;
    }
  }
  const [setup, teardown] = [vi.fn(() => 10), vi.fn()];
  const branch = jobOf(
    async (n, job) => {
      job.log('not in the trace');
      await job.step('note', () => job.add('note', job.queue));
      await job.sleep('nap', '1h');
      const leaf = await job.run('leaf', Leaf, n);
      await job.store.update('sum', (sum) => sum + leaf);
      return leaf * job.context * (await job.services.factor());
    },
    { setup, teardown, input: z.string().transform(Number) },
  );
  const run = tried((job) => job.runMany('branches', branch, ['1', '2'], { queue: 'slow' }), {
    store: { sum: 0 },
    services: { factor: () => 2 },
  });
  expect(await run.result).toEqual([40, 60]);
  expect(await run.store.get('sum')).toBe(5);
  expect(run.added.map(({ data }) => data)).toEqual(['slow', 'slow']);
  expect([run.logs.length, run.steps.length]).toEqual([0, 1]);
  for (const each of [setup, teardown]) expect(each).toHaveBeenCalledOnce();
});

test('children take as long as the slowest of them', async () => {
  const sleeper = jobOf((hours, job) => job.sleep('work', hours * HOUR));
  const inTime = (hours, options = {}) =>
    tried((job) =>
      Promise.race([
        job.runMany('all', sleeper, hours, options).then(() => true),
        job.sleep('deadline', '3h').then(() => false),
      ]),
    ).result;
  expect(await inTime([2, 2, 2])).toBe(true);
  expect(await inTime([])).toBe(true);
  expect(await inTime([1, 4])).toBe(false);
  expect(await inTime([2], { delay: '2h' })).toBe(false);
});

const waiter = defineJob({ name: 'waiter', run: (_, job) => job.waitFor('signed') });

test.each([
  [
    'an event',
    (job) => job.waitFor('approved'),
    /waits for the event "approved".*events: \[{ name: "approved"/,
  ],
  [
    'a child by name',
    (job) => job.run('pdf', 'render'),
    /"render", which it knows only by name.*steps: { "pdf"/,
  ],
  [
    "a child's event",
    (job) => job.run('sign', waiter),
    /"waiter" waits for the event "signed".*steps: { "sign"/,
  ],
  ['too few results', (job) => job.runMany('few', double, [1, 2]), /"few" in "steps".*a list of 2/],
  [
    'a child by name, beside a step',
    (job) => {
      const child = job.run('pdf', 'render');
      return job.step('busy', () => child);
    },
    /knows only by name/,
  ],
])('what the test must supply is named, whatever the job catches: %s', async (_, call, message) => {
  const run = tried((job) => call(job).catch(() => 'swallowed'), {
    steps: { few: [1] },
    events: [{ name: 'other' }],
  });
  await expect(run.result).rejects.toThrow(message);
});

test.each([
  ['a repeated name', (job) => job.sleep('a', '1h').then(() => job.step('a', String)), /"a" twice/],
  ["a step's result", (job) => job.step('open', () => ({ close() {} })), /result\.close is a function/],
  ["a child's data", (job) => job.run('a', jobOf(String, { input: z.number() }), 'x'), /schema refuses/],
  ["a child's option", (job) => job.run('a', double, 1, { dealy: 5 }), /Did you mean "delay"/],
])('what a mill would refuse fails the test: %s', async (_, run, message) => {
  await expect(tried(run).result).rejects.toThrow(message);
});

test('batches and generators have no steps', async () => {
  const batch = defineJob({
    name: 'many',
    batch: { size: 2 },
    runBatch: (_, job) => job.step('a', () => [1]),
  });
  const generator = jobOf(async function* (_, job) {
    yield await job.step('a', String);
  });
  for (const run of [testBatch(batch, [1]), testJob(batch, 1), testJob(generator)])
    await expect(run.result).rejects.toMatchObject({ code: 'UNSUPPORTED' });
});

test('a bad event or checkpoint is refused at once', () => {
  expect(() => tried(String, { events: [{ value: 1 }] })).toThrow(/The name of an event/);
  expect(() => tried(String, { events: [{ name: 'a', value: String }] })).toThrow(/value is a function/);
  expect(() => tried(String, { resumeFrom: { next() {} } })).toThrow(/resumeFrom\.next is a function/);
});

test('an abort ends a job that would go on for ever', async () => {
  const stop = new AbortController();
  const endless = async (job) => {
    for (let day = 1; ; day++) {
      await job.sleep(`day ${day}`, '1d');
      job.progress(day);
    }
  };
  const run = tried(endless, { signal: stop.signal, onProgress: (day) => day === 3 && stop.abort() });
  await expect(run.result).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
  expect(run.steps).toHaveLength(3);
});

test('a plugin is around each stretch, and a stored step resets the attempt', async () => {
  const attempts = [];
  const around = async (job, _, next) => {
    const result = await next();
    attempts.push(job.attempt);
    return result;
  };
  const napper = async (job) => {
    await job.step('a', String);
    await job.sleep('nap', '1h');
    return 'done';
  };
  expect(await tried(napper, { attempt: 3, plugins: [definePlugin({ name: 'note', around })] }).result).toBe(
    'done',
  );
  expect(attempts).toEqual([3, 1]);
});

test('sleeps are skipped under fake timers too', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const napper = async (job) => {
    const value = await job.step('a', () => 1);
    await job.sleep('nap', '1h');
    return value;
  };
  expect(await tried(napper).result).toBe(1);
});
