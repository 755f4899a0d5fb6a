import { PermanentError } from 'threadmill';
import { describe, expect, test, vi } from 'vitest';
import { suspendedAt } from '../../steps/support.ts';
import { allowErrors } from '../../support/errors.ts';
import { failureOf, gate, JOBS, mainJob, nextEvent, openMill, runProgram } from '../../support/mill.ts';
import { stateIn } from './state.ts';

const PATIENCE = { timeout: 30_000 };
const range = (length) => Array.from({ length }, (_, index) => index);
const echo = mainJob('echo', (data) => data);

/** What a mill promises on any broker. `fresh` resolves to the URL of an empty one. */
export function describeMillOnBroker(fresh) {
  const state = stateIn();

  describe('without state', () => {
    test('a worker runs what a producer adds, retries it, and closes without an error', async () => {
      const connection = await fresh();
      const data = { z: 'a\0\ud800\uffff', 2: new Date(0), a: [5n, 2 ** 53 + 2] };
      const flaky = mainJob(
        'flaky',
        (given, job) => {
          if (job.attempt < 3) throw new Error('not yet');
          return given;
        },
        { queue: 'mail' },
      );
      const worker = await openMill({ connection, jobs: [flaky] });
      const producer = await openMill({ connection, work: false });
      const completed = nextEvent(worker, 'completed');
      const { id } = await producer.add('flaky', data, { queue: 'mail', backoff: 1 });
      const record = await completed;
      expect(record).toMatchObject({ id, queue: 'mail', result: data });
      expect(Object.keys(record.data)).toEqual(Object.keys(data));
      expect(record.attempts.map(({ error }) => error?.message)).toEqual(['not yet', 'not yet', undefined]);
      expect(await worker.close()).toEqual({ unfinished: 0 });
      expect([worker.errors, worker.logged, producer.errors]).toEqual([[], [], []]);
    });

    test('jobs for threads and for the main thread share a queue, and each runs once', async () => {
      const onMain = mainJob('on main', (data) => data);
      const mill = await openMill({ connection: await fresh(), jobs: [JOBS, onMain], threads: 1 });
      const results = [];
      mill.on('completed', ({ result }) => results.push(result));
      await Promise.all(range(40).map((each) => mill.add(each % 2 ? 'echo' : onMain, each)));
      await vi.waitFor(() => expect(results.toSorted((a, b) => a - b)).toEqual(range(40)), PATIENCE);
      expect(mill.errors).toEqual([]);
    });

    test('a program ends by itself: a producer when it has added, and a worker when it has closed', async () => {
      const connection = await fresh();
      expect(await runProgram("await mill.add('echo', 7);", { connection, work: false })).toMatchObject({
        code: 0,
      });
      const work =
        "mill.on('completed', ({ result }) => mill.close().then(() => console.log(String(result))));";
      expect(await runProgram(work, { connection })).toMatchObject({ code: 0, stdout: '7\n' });
    });

    test('a job that is running at close goes to the next worker, with its attempt unspent and noted', async () => {
      const connection = await fresh();
      const stuck = mainJob('job', (_, job) => new Promise((resolve) => (job.signal.onabort = resolve)));
      const first = await openMill({ connection, jobs: [stuck], lease: '1s' });
      const started = nextEvent(first, 'started');
      await first.add(stuck);
      await started;
      expect(await first.close({ timeout: 0 })).toEqual({ unfinished: 1 });
      const next = await openMill({ connection, jobs: [mainJob('job', (_, job) => job.attempt)] });
      const { result, attempts } = await nextEvent(next, 'completed');
      expect(result).toBe(1);
      expect(attempts.map(({ error }) => error?.code)).toEqual(['MILL_CLOSED', undefined]);
    });

    test('a job that this worker does not know is left for one that does', async () => {
      allowErrors('UNKNOWN_JOB');
      const connection = await fresh();
      const ignorant = await openMill({ connection, jobs: [mainJob('other', () => {})], lease: '1s' });
      const reported = nextEvent(ignorant, 'error');
      await (await openMill({ connection, work: false })).add('echo', 7);
      expect(await reported).toMatchObject({ code: 'UNKNOWN_JOB' });
      await ignorant.close();
      const ran = gate();
      await openMill({ connection, jobs: [mainJob('echo', ran.open)] });
      expect(await ran.opened).toBe(7);
    });

    test('steps and events are refused, naming state', async () => {
      const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining('state') };
      const stepped = gate();
      const flow = mainJob('flow', (_, job) =>
        job.step('first', () => 'ran').then(stepped.open, stepped.open),
      );
      const mill = await openMill({ connection: await fresh(), jobs: [flow] });
      const { id } = await mill.add(flow);
      expect(await stepped.opened).toMatchObject(refusal);
      expect(await failureOf(mill.send(id, 'go'))).toMatchObject(refusal);
    });

    test('every call that needs records or cells is refused, naming state', async () => {
      const limits = { api: { max: 1, per: '1s' } };
      const mill = await openMill({ connection: await fresh(), jobs: [echo], work: false, limits });
      const handle = await mill.add(echo);
      const calls = [
        () => mill.run(echo),
        () => mill.map(echo, [1]).next(),
        () => mill.add(echo, 1, { key: 'k' }),
        () => mill.add(echo, 1, { id: 'mine' }),
        () => mill.add(echo, 1, { signal: new AbortController().signal }),
        () => mill.addMany(echo, [1], { onDone: { job: echo } }),
        () => handle.result(),
        () => handle.cancel(),
        ...['get', 'result', 'cancel', 'remove', 'explain'].map((method) => () => mill[method](handle.id)),
        ...['list', 'stats', 'metrics', 'idle', 'pause', 'resume'].map((method) => () => mill[method]()),
        ...['start', 'count', 'stop'].map((method) => () => mill[method](echo)),
        () => mill.schedule(echo, 1, { every: '1m' }),
        ...['get', 'pause', 'resume', 'remove', 'runNow'].map((method) => () => mill.schedules[method]('a')),
        () => mill.schedules.list(),
        ...['list', 'count'].map((method) => () => mill.presets[method]()),
        ...['get', 'remove', 'add'].map((method) => () => mill.presets[method]('a')),
        () => mill.store.get('a'),
        () => mill.store.set('a', 1),
        () => mill.buffer('logs').push(1),
        () => mill.buffer('logs').take(1),
        () => mill.throttle('api', () => {}),
        () => mill.limits.set('api', 'key', { max: 2 }),
        () => mill.limits.list(),
        () => mill.register(mainJob('limited', () => {}, { limit: 'api' })),
      ];
      for (const call of calls) {
        expect(await failureOf(Promise.resolve().then(call)), String(call)).toMatchObject({
          code: 'UNSUPPORTED',
          message: expect.stringContaining('state:'),
        });
      }
      for (const flow of [{ tenant: 'a' }, { ordered: 'a' }, { expiresIn: '1h' }])
        await expect(mill.add(echo, 1, flow)).rejects.toThrow('keeps no records');
      await expect(mill.add(echo, 1, { priority: 1 })).rejects.toThrow('has no priorities');
      await expect(mill.add(echo, 1, { queue: 'two words' })).rejects.toThrow('where names match');
    });

    test.each([
      { queues: { api: { rate: { max: 1, per: '1s' } } } },
      { queues: { api: { maxSize: 1 } } },
      { keep: { count: 1 } },
      { onStats() {} },
      { jobs: [mainJob('tick', () => {}, { schedule: { every: '1m' } })] },
    ])('a mill with %o does not open', async (options) => {
      await expect(openMill({ connection: await fresh(), ...options })).rejects.toMatchObject({
        code: 'UNSUPPORTED',
      });
    });
  });

  describe('with state', () => {
    const options = async () => ({ connection: await fresh(), state: state.fresh() });

    test('a job waits on the broker with a record, and its result reaches another process', async () => {
      const both = await options();
      const producer = await openMill({ ...both, work: false });
      const handle = await producer.add('echo', { a: 1 }, { queue: 'undeclared', key: 'k' });
      expect((await producer.add('echo', 2, { queue: 'undeclared', key: 'k' })).id).toBe(handle.id);
      expect(await producer.get(handle.id)).toMatchObject({ state: 'waiting', data: { a: 1 } });
      expect((await producer.list({ state: 'waiting' })).jobs).toHaveLength(1);
      expect(await producer.stats()).toMatchObject({ waiting: 1, delayed: 0 });
      const worker = await openMill({ ...both, jobs: [echo] });
      expect(await handle.result()).toEqual({ a: 1 });
      await producer.idle();
      const { queues } = await worker.stats();
      expect(Object.keys(queues)).toEqual(['undeclared']);
      expect(queues.undeclared).toMatchObject({ waiting: 0, completed: 1, cancelled: 0 });
      expect([worker.errors, producer.errors]).toEqual([[], []]);
    });

    test('a job goes through a step, a child, a sleep and an event, and runs the step once', async () => {
      const both = await options();
      let steps = 0;
      const flow = mainJob('flow', async (_, job) => {
        const result = await job.run('child', echo, await job.step('first', () => ++steps));
        await job.sleep('nap', 10);
        return [result, await job.waitFor('go')];
      });
      const producer = await openMill({ ...both, work: false });
      const worker = await openMill({ ...both, jobs: [flow, echo] });
      const handle = await producer.add('flow');
      await suspendedAt(producer, handle.id, 'go');
      await producer.send(handle.id, 'go', 'yes');
      expect(await handle.result()).toEqual([1, { value: 'yes' }]);
      expect((await producer.list({ parent: handle.id })).jobs).toMatchObject([{ state: 'completed' }]);
      expect([steps, worker.errors, producer.errors]).toEqual([1, [], []]);
    });

    test('a cancelled job does not run when its message arrives, and a running one is stopped', async () => {
      const both = await options();
      const producer = await openMill({ ...both, work: false });
      const [early, late] = await producer.addMany('wait', ['early', 'late']);
      expect(await early.cancel()).toBe(true);
      const [started, stopped] = [gate(), gate()];
      const ran = [];
      const wait = mainJob('wait', (data, job) => {
        started.open(ran.push(data));
        job.signal.onabort = stopped.open;
        return stopped.opened.then(() => {});
      });
      await openMill({ ...both, jobs: [wait] });
      await started.opened;
      expect(await late.cancel()).toBe(true);
      await stopped.opened;
      expect(ran).toEqual(['late']);
    });

    test('schedules, limits, follow-ups and dead letters work', async () => {
      const starts = [];
      const limited = mainJob('limited', () => starts.push(performance.now()), { limit: 'api' });
      const doomed = mainJob('doomed', () => Promise.reject(new PermanentError('no')));
      const limits = { api: { max: 2, per: 300 } };
      const mill = await openMill({ ...(await options()), jobs: [echo, limited, doomed], limits });
      const done = nextEvent(mill, 'completed', ({ data }) => data === 'done');
      await mill.addMany(limited, range(4), { onDone: { job: echo, data: 'done' } });
      await done;
      expect(starts).toHaveLength(4);
      expect(starts[2] - starts[0]).toBeGreaterThan(290);
      const ticked = nextEvent(mill, 'completed', ({ data }) => data === 'tick');
      await mill.schedule(echo, 'tick', { every: '1s' });
      await ticked;
      await failureOf((await mill.add(doomed)).result());
      expect((await mill.deadLetters.list()).jobs).toMatchObject([{ name: 'doomed' }]);
      expect(mill.errors).toEqual([]);
    });

    test('a job on the broker can be updated, and expires there', async () => {
      const both = await options();
      const producer = await openMill({ ...both, work: false });
      const changed = await producer.add('echo', 'old');
      const postponed = await producer.add('echo');
      const stale = await producer.add('echo', 1, { expiresIn: 1 });
      await producer.update(changed.id, { data: 'new' });
      await producer.update(postponed.id, { at: new Date(Date.now() + 3_600_000) });
      await openMill({ ...both, jobs: [echo] });
      expect(await changed.result()).toBe('new');
      expect(await failureOf(stale.result())).toMatchObject({ code: 'JOB_EXPIRED' });
      expect(await producer.get(postponed.id)).toMatchObject({ state: 'delayed' });
    });

    // The backlog is more than a claim takes, and it never ends: each of its jobs adds another.
    test.each(['tenant', 'ordered'])(
      'a backlog with "%s" in the database does not starve a job on the broker',
      async (option) => {
        const both = await options();
        let added = 3000;
        const endless = mainJob('endless', async () => void (await producer.add(endless, added++)), {
          [option]: (n) => `${option === 'tenant' ? n % 2 : n}`,
        });
        const producer = await openMill({ ...both, jobs: [endless, echo], work: false });
        const plain = await producer.add('echo', 'plain');
        await producer.addMany(endless, range(added));
        const queues = { default: { concurrency: 1 } };
        const worker = await openMill({ ...both, jobs: [endless, echo], queues });
        expect(await plain.result()).toBe('plain');
        await worker.close();
      },
    );

    test('a job from a producer without state gets its record when it arrives', async () => {
      const both = await options();
      const { id } = await (await openMill({ connection: both.connection, work: false })).add('echo', 7);
      const worker = await openMill({ ...both, jobs: [echo] });
      await vi.waitFor(async () => expect(await worker.get(id)).toMatchObject({ result: 7 }), PATIENCE);
    });
  });
}
