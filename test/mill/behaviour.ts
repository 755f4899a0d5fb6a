import { getEventListeners } from 'node:events';
import { PermanentError, RetryAfter } from 'threadmill';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { failureOf, gate, JOBS, mainJob, nextEvent, openMill } from '../support/mill.ts';
import { STORES } from '../support/stores.ts';

const AWKWARD = {
  text: 'a\0b\ud800"\\',
  long: 'é'.repeat(5000),
  ...JSON.parse('{"__proto__": {"a": 1}, "$ref": 1, "a.b": [], "$threadmill": "Date"}'),
  numbers: [2 ** 53 + 2, Number.NaN, -0, Infinity, 5n],
  missing: undefined,
  date: new Date(0),
  map: new Map([[{ key: 1 }, new Set([undefined])]]),
  bytes: [Buffer.from([0, 255]), new Float64Array([1.5]), new ArrayBuffer(3)],
};

const range = (length) => Array.from({ length }, (_, index) => index);
const echo = mainJob('echo', (data) => data);

/** What one mill promises, on any store. */
export function describeMillOn(name) {
  describe.runIf(STORES[name].installed(`The mill on ${name}`))(`on ${name}`, () => {
    let server = {};
    beforeAll(async () => {
      server = await STORES[name].start();
    });
    afterAll(() => server.stop());
    const open = async (options) => openMill({ connection: await server.fresh(), threads: 2, ...options });
    data(open);
    order(open);
    failures(open);
    cancelling(open, name);
    duplicates(open);
  });
}

function data(open) {
  test('data is what was added, in a thread and in the record', async () => {
    const mill = await open({ jobs: JOBS });
    const given = { ...AWKWARD, list: [1] };
    const adding = mill.add('echo', given);
    given.list.push(2);
    const handle = await adding;
    const expected = { ...AWKWARD, list: [1] };
    expect(await handle.result()).toStrictEqual(expected);
    const record = await mill.get(handle.id);
    expect(record).toMatchObject({ name: 'echo', queue: 'default', state: 'completed' });
    expect([record.data, record.result, await mill.result(handle.id)]).toStrictEqual([
      expected,
      expected,
      expected,
    ]);
    expect(await mill.run('echo')).toBeUndefined();
    expect(await mill.run('echo', null)).toBeNull();
  });

  test('a record has the progress, logs and times of its job, and events come in order', async () => {
    const mill = await open({ jobs: JOBS });
    const events = [];
    for (const event of ['started', 'log', 'progress', 'completed']) mill.on(event, () => events.push(event));
    const before = Date.now();
    const handle = await mill.add('report', 1, { queue: 'odd queue' });
    expect(await handle.result()).toMatchObject({
      id: handle.id,
      name: 'report',
      queue: 'odd queue',
      attempt: 1,
    });
    const { progress, logs, attempts } = await mill.get(handle.id);
    expect(progress).toBe(40);
    expect(logs).toMatchObject([
      { level: 'info', values: ['line', 1] },
      { level: 'warn', values: [{ at: new Date(0) }, '[Function (anonymous)]', 7n] },
    ]);
    const times = [before - 2, attempts[0].startedAt, attempts[0].finishedAt, Date.now() + 2];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(events).toEqual(['started', 'log', 'progress', 'log', 'completed']);
    const chatty = await mill.add('report', 3000);
    await chatty.result();
    const kept = (await mill.get(chatty.id)).logs;
    expect([kept.length, kept.at(-2).values]).toEqual([1000, ['line', 3000]]);
  });

  test('jobs add jobs and share the store, and idle waits for them all', async () => {
    const mill = await open({ jobs: JOBS });
    await mill.add('parent', range(5));
    await mill.addMany('tally', range(10));
    await mill.idle();
    expect((await mill.list({ name: 'echo', state: 'completed' })).jobs).toHaveLength(5);
    expect(await mill.store.get('tally')).toBe(10);
    await mill.store.set('tally', new Map([[1, 2n]]));
    expect(await mill.store.get('tally')).toEqual(new Map([[1, 2n]]));
    await mill.store.delete('tally');
    expect(await mill.store.get('tally')).toBeUndefined();
  });

  test('map yields thousands of results in order', async () => {
    const mill = await open({ jobs: JOBS });
    const results = [];
    for await (const result of mill.map('echo', range(3000))) results.push(result);
    expect(results).toEqual(range(3000));
    expect(await mill.stats()).toMatchObject({ completed: 3000, waiting: 0, running: 0 });
  });

  test('list pages through the records, newest first, and remove deletes one', async () => {
    const mill = await open({ jobs: echo });
    const handles = await mill.addMany(echo, range(5), { delay: '40d' });
    expect(await mill.remove(handles[2].id)).toBe(true);
    expect(await mill.remove(handles[2].id)).toBe(false);
    const first = await mill.list({ state: 'delayed', limit: 3 });
    const second = await mill.list({ state: 'delayed', limit: 3, cursor: first.cursor });
    expect([...first.jobs, ...second.jobs].map((job) => job.data)).toEqual([4, 3, 1, 0]);
    expect(second.cursor).toBeUndefined();
    expect(first.jobs[0].dueAt - Date.now()).toBeGreaterThan(39.9 * 86_400_000);
    await expect(mill.result(handles[2].id)).rejects.toMatchObject({ code: 'RESULT_GONE' });
    await mill.idle();
  });
}

function order(open) {
  test.each([
    ['priority', [3, 1, 4, 0, 5, 2]],
    ['fifo', [0, 1, 2, 3, 4, 5]],
  ])('a %s queue starts its jobs in order', async (order, expected) => {
    const seen = [];
    const note = mainJob('note', (n) => seen.push(n));
    const mill = await open({ jobs: note, queues: { default: { order, concurrency: 1 } } });
    await Promise.all([0, 0.5, -1, 10, 0.5, 0].map((priority, n) => mill.run(note, n, { priority })));
    expect(seen).toEqual(expected);
  });

  test('a paused queue starts nothing until it is resumed, and the others go on', async () => {
    const mill = await open({ jobs: echo });
    await mill.pause('held');
    const held = await mill.add(echo, 1, { queue: 'held' });
    expect(await mill.run(echo, 2)).toBe(2);
    expect((await mill.get(held.id)).state).toBe('waiting');
    await mill.pause();
    const other = await mill.add(echo, 3);
    await mill.resume('held');
    expect(await held.result()).toBe(1);
    expect((await mill.get(other.id)).state).toBe('waiting');
    await mill.resume();
    expect(await other.result()).toBe(3);
  });

  test('a pause and a resume during the setup of a job do not cost it its turn', async () => {
    const [entered, setUp] = [gate(), gate()];
    const setup = () => {
      entered.open();
      return setUp.opened;
    };
    const order = [];
    const job = mainJob('slow', (n) => order.push(n), { setup, limit: 'api' });
    const mill = await open({ jobs: [echo, job], limits: { api: { max: 100, per: '1s' } } });
    const first = await mill.add(job, 1);
    await entered.opened;
    await mill.pause();
    await mill.resume();
    const later = await mill.addMany(job, [2, 3]);
    await mill.run(echo);
    setUp.open();
    await Promise.all([first, ...later].map((handle) => handle.result()));
    expect(order).toEqual([1, 2, 3]);
  });

  test('a delayed job does not start early', async () => {
    const mill = await open({ jobs: mainJob('time', () => Date.now()) });
    const before = Date.now();
    const times = [mill.run('time', 0, { delay: 150 }), mill.run('time', 0, { at: new Date(before + 150) })];
    for (const time of await Promise.all(times)) expect(time - before).toBeGreaterThanOrEqual(148);
  });

  test('a full queue refuses an add but not a duplicate, and map waits for room', async () => {
    const mill = await open({ jobs: echo, queues: { default: { maxSize: 2 } } });
    await mill.pause();
    const keyed = await mill.add(echo, 0, { key: 'k' });
    await expect(mill.addMany(echo, [1, 2])).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    await mill.add(echo, 1, { delay: 1 });
    await expect(mill.add(echo, 2)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    expect((await mill.add(echo, 0, { key: 'k' })).id).toBe(keyed.id);
    const mapping = mill.map(echo, range(20));
    const first = mapping.next();
    await mill.resume();
    const results = [(await first).value];
    for await (const result of mapping) results.push(result);
    expect(results).toEqual(range(20));
  });
}

function failures(open) {
  test('a job is retried, becomes a dead letter with its errors, and can be retried again', async () => {
    let healthy = false;
    const failed = gate();
    const shaky = mainJob('shaky', (_, job) => healthy || Promise.reject(new Error(`Try ${job.attempt}`)), {
      backoff: (attempt) => attempt * 5,
      failed: async (error, data, job) => failed.open([error.message, data, (await mill.get(job.id)).state]),
    });
    const mill = await open({ jobs: shaky });
    const retries = [];
    mill.on('retrying', (job) => retries.push(job.state));
    const handle = await mill.add(shaky, 'data');
    await expect(handle.result()).rejects.toThrow('Try 3');
    expect(await failed.opened).toEqual(['Try 3', 'data', 'dead']);
    expect(retries).toEqual(['delayed', 'delayed']);
    const [letter] = (await mill.deadLetters.list()).jobs;
    expect(letter.attempts.map(({ error }) => error.message)).toEqual(['Try 1', 'Try 2', 'Try 3']);
    healthy = true;
    expect(await mill.deadLetters.retry(handle.id)).toBe(1);
    expect(await mill.result(handle.id)).toBe(true);
    expect(await mill.stats()).toMatchObject({ dead: 0, completed: 1 });
  });

  test('a permanent error skips the other attempts, and a failed run is no dead letter', async () => {
    const never = (name) => mainJob(name, () => Promise.reject(new PermanentError('No')));
    const mill = await open({ jobs: [never('a'), never('b')] });
    await failureOf(mill.run('a'));
    await Promise.all([mill.addMany('a', range(2)), mill.addMany('b', range(3))]);
    await mill.idle();
    expect((await mill.deadLetters.list()).jobs.map((job) => job.attempts.length)).toEqual([1, 1, 1, 1, 1]);
    expect(mill.logged.filter((line) => line.includes('dead letter'))).toHaveLength(5);
    expect(await mill.deadLetters.remove({ name: 'b' })).toBe(3);
    expect(await mill.deadLetters.retry({})).toBe(2);
  });

  test('RetryAfter spends no attempt, a hundred times', async () => {
    let runs = 0;
    const later = mainJob('later', () => Promise.reject(new RetryAfter(runs++ === 0 ? 20 : 0)));
    const mill = await open({ jobs: later });
    await expect(mill.run(later)).rejects.toMatchObject({ code: 'RETRY_AFTER' });
    expect(runs).toBe(101);
  });

  test('a timeout and a crash each cost one attempt', async () => {
    const mill = await open({ jobs: JOBS, defaults: { attempts: 2, backoff: 0, grace: 0 } });
    const handles = [await mill.add('spin', 0, { timeout: 50 }), await mill.add('exit')];
    await mill.idle();
    const records = await Promise.all(handles.map(({ id }) => mill.get(id)));
    expect(records.map(({ attempts }) => attempts.map(({ error }) => error.code))).toEqual([
      ['JOB_TIMEOUT', 'JOB_TIMEOUT'],
      ['WORKER_CRASHED', 'WORKER_CRASHED'],
    ]);
  });
}

function cancelling(open, store) {
  test('a job that is waiting, delayed, running or between attempts can be cancelled, and a finished one not', async () => {
    const runs = [];
    const work = mainJob('work', (data, { signal }) => {
      runs.push(data);
      if (data === 'fails') throw new Error('Once');
      if (data === 'runs') return new Promise((resolve) => signal.addEventListener('abort', resolve));
    });
    const mill = await open({ jobs: work, queues: { default: { concurrency: 1, backoff: '1h' } } });
    const started = nextEvent(mill, 'started', (job) => job.data === 'runs');
    const [done, fails, running, waiting] = await mill.addMany(work, ['done', 'fails', 'runs', 'waits']);
    const delayed = await mill.add(work, 'delayed', { delay: '1h' });
    await started;
    expect((await mill.get(running.id)).state).toBe('running');
    for (const handle of [waiting, delayed, fails, running]) {
      expect(await handle.cancel()).toBe(true);
      await expect(handle.result()).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
      expect((await mill.get(handle.id)).state).toBe('cancelled');
    }
    expect([await done.cancel(), await running.cancel(), await mill.cancel('unknown')]).toEqual([
      false,
      false,
      false,
    ]);
    await mill.run(work, 'next');
    expect(runs).toEqual(['done', 'fails', 'runs', 'next']);
  });

  test('a signal cancels its jobs and leaves no listener', async () => {
    const runs = [];
    const mill = await open({ jobs: mainJob('note', (n) => runs.push(n)) });
    const [kept, aborted] = [new AbortController(), new AbortController()];
    await mill.run('note', 'kept', { signal: kept.signal });
    // Once a store has the job, a worker may start it before the cancellation arrives.
    if (store !== 'memory') await mill.pause();
    const early = failureOf(mill.run('note', 'early', { signal: aborted.signal }));
    aborted.abort('No need');
    expect(await early).toMatchObject({ code: 'JOB_CANCELLED', cause: 'No need' });
    await expect(mill.add('note', 'late', { signal: aborted.signal })).rejects.toMatchObject({
      code: 'JOB_CANCELLED',
    });
    await mill.resume();
    await mill.idle();
    expect(runs).toEqual(['kept']);
    expect([kept, aborted].flatMap(({ signal }) => getEventListeners(signal, 'abort'))).toEqual([]);
  });
}

function duplicates(open) {
  test('a key holds while its job is unfinished, and an id while its record is kept', async () => {
    const mill = await open({ jobs: echo });
    const [first, second] = await Promise.all([1, 2].map((n) => mill.add(echo, n, { key: 'k' })));
    expect([second.id, await second.result()]).toEqual([first.id, 1]);
    expect(await mill.run(echo, 3, { key: 'k' })).toBe(3);
    expect(await mill.run(echo, 4, { id: 'mine' })).toBe(4);
    expect(await mill.run(echo, 5, { id: 'mine' })).toBe(4);
  });

  test('an id that a job of another name holds is refused, and that job is left as it is', async () => {
    const ship = mainJob('ship', () => 'shipped');
    const mill = await open({ jobs: [echo, ship] });
    const refusal = { code: 'INVALID_OPTION', message: expect.stringContaining('job "echo" holds the id') };
    expect(await mill.run(echo, 'invoice', { id: '123' })).toBe('invoice');
    await expect(mill.run(ship, 0, { id: '123' })).rejects.toMatchObject(refusal);
    const [waiting, other, twin, beside] = await Promise.allSettled([
      mill.add(echo, 'first', { id: 'later', delay: '1h' }),
      mill.add(ship, 0, { id: 'later', key: 'k', onDuplicate: 'rerun' }),
      mill.add(echo, 'second', { id: 'later' }),
      mill.run(ship),
    ]);
    expect([waiting.value.id, twin.value.id, beside.value]).toEqual(['later', 'later', 'shipped']);
    expect(other.reason).toMatchObject(refusal);
    expect(await mill.get('later')).toMatchObject({ name: 'echo', data: 'first', state: 'delayed' });
    await expect(mill.add(ship, 0, { id: (await mill.add(echo)).id })).rejects.toMatchObject(refusal);
  });

  test('with rerun the newest data is kept, and a running job runs once more', async () => {
    const [runs, started, release] = [[], gate(), gate()];
    const work = mainJob('work', async (n) => {
      runs.push(n);
      started.open();
      await release.opened;
      return n;
    });
    const mill = await open({ jobs: work });
    const add = (n) => mill.add(work, n, { key: 'k', onDuplicate: 'rerun' });
    await Promise.all([add(1), add(2)]);
    await started.opened;
    await add(3);
    const last = await add(4);
    release.open();
    expect(await last.result()).toBe(4);
    expect(runs).toEqual([2, 4]);
  });
}
