import { describe, expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';
import { add, addMany } from './workload/calls.mjs';
import { finishAll } from './workload/ending.mjs';
import { send } from './workload/sends.mjs';

const only = (options = {}) => [{ name: 'job', runIn: 'main', backoff: 0, ...options }];
const job = (...program) => ({ name: 'job', program });
const next = (world, event) => new Promise((resolve) => world.once(event, resolve));

describe.each(['main', 'thread', 'process'])('in %s', (runIn) => {
  test('a race whose child and sleep have both ended when the job wakes has one winner in every run', () =>
    scenario({ definitions: only({ runIn }) }, async (world) => {
      const worker = await open(world);
      const child = { name: 'job', steps: [{ takes: 100 }], options: {} };
      const race = [
        { run: 'child', kind: child, children: [child] },
        { sleep: 'patience', lasts: 1000 },
      ];
      const { requests } = await add(worker, job({ race }, { sleep: 'end', lasts: 500 }));
      await next(world, 'final');
      worker.process.stall(2000);
      await finishAll(world);
      expect(requests[0].runs.map(({ outcome }) => outcome)).toEqual(['suspended', 'suspended', 'returned']);
    }));

  test.each(['kill', 'close'])(
    'a loop does not take its first event again after a %s at its first checkpoint',
    (how) =>
      scenario({ definitions: only({ runIn }), lease: 1000 }, async (world) => {
        const worker = await open(world);
        const { requests } = await add(worker, job({ loop: 2, takes: 50, each: { waitFor: 'vote' } }));
        for (const _ of [0, 1]) await send(worker, requests[0].job, 'vote');
        if (how === 'close') await next(world, 'given').then(() => worker.close());
        else await next(world, 'checkpoint').then(() => worker.kill());
        await open(world);
        await finishAll(world);
        expect(world.ledger.steps.sends.map(({ takenBy }) => takenBy.operation.round)).toEqual([0, 1]);
      }),
  );

  test('a job that is cancelled while its steps are read does not begin', () =>
    scenario({ definitions: only({ runIn }), roundTrip: 20, lease: 2000 }, async (world) => {
      const worker = await open(world);
      const { requests } = await add(worker, job({ sleep: 'nap', lasts: 500 }));
      const [{ job: sleeper, runs }] = requests;
      await next(world, 'claimEnded');
      // The read that comes with the claim is given up, and the job starts with one of its own.
      worker.links[0].tripsOf = (method) => (method === 'readJournals' ? 20 : 1);
      for (const _ of [0, 1]) while ((await next(world, 'send')).method !== 'readJournals');
      await worker.call('cancel', (mill) => mill.cancel(sleeper.id), { job: sleeper });
      await world.sleep(1000);
      expect([sleeper.final, runs.length]).toEqual(['cancelled', 1]);
    }));

  test('a step that an ordered job ends after its timeout is not stored for a next attempt that would miss it', () =>
    scenario({ definitions: only({ runIn, attempts: 2 }) }, async (world) => {
      const worker = await open(world);
      const options = { ordered: 'key', timeout: 100 };
      const { requests } = await add(worker, {
        ...job({ step: 'slow', takes: 300, ignores: true }),
        options,
      });
      await finishAll(world);
      expect(requests[0].runs).toHaveLength(2);
    }));

  test('a start counts against a rate from when the steps have been read', () =>
    scenario(
      {
        definitions: only({ runIn, limits: [{ name: 'api' }] }),
        limits: { api: { max: 2, per: 1000 } },
        roundTrip: 20,
      },
      async (world) => {
        const worker = await open(world);
        worker.links[0].tripsOf = (method) => (method === 'readJournals' ? 20 : 1);
        const { requests } = await addMany(worker, Array(2).fill(job({ sleep: 'nap', lasts: 2000 })));
        while ((await next(world, 'send')).method !== 'readJournals');
        await addMany(worker, Array(2).fill({ name: 'job' }));
        await finishAll(world);
        expect(requests.map(({ runs }) => runs.length)).toEqual([2, 2]);
      },
    ));
});

describe('beside a job that blocks their thread', () => {
  const sharing = (options) => only({ runIn: 'thread', perThread: 20, ...options });
  const blocker = { name: 'job', steps: [{ takes: 3000, by: 'spinning' }] };
  const inMemory = { stores: [], connections: { default: 'memory' } };

  test('a sleep lasts its whole time', () =>
    scenario({ ...inMemory, definitions: sharing() }, async (world) => {
      const worker = await open(world, { threads: 1 });
      const program = job({ step: 'first' }, { sleep: 'nap', lasts: 1500 });
      const { requests } = await addMany(worker, [program, blocker]);
      await finishAll(world);
      const [first, second] = requests[0].runs;
      expect(second.startedAt - first.endedAt).toBeGreaterThan(1490);
    }));

  test('jobs that resume count against a rate when their code begins', () =>
    scenario(
      {
        ...inMemory,
        definitions: [...sharing({ limits: [{ name: 'api' }] }), ...sharing({ name: 'free' })],
        limits: { api: { max: 2, per: 1000 } },
      },
      async (world) => {
        const worker = await open(world, { threads: 1 });
        const { requests } = await addMany(worker, Array(4).fill(job({ waitFor: 'go' })));
        await world.sleep(5000);
        const sends = requests.map((request) => send(worker, request.job, 'go'));
        await world.sleep(0.1);
        await Promise.all([...sends, add(worker, { ...blocker, name: 'free' })]);
        await finishAll(world);
        expect(requests.map(({ runs }) => runs.length)).toEqual([2, 2, 2, 2]);
      },
    ));
});

test('children that reach the store just after their parent was cancelled elsewhere are cancelled too', () =>
  scenario({ definitions: only(), channel: false, roundTrip: 10 }, async (world) => {
    const [worker, canceller] = [await open(world), await open(world, { work: false, roundTrip: 0 })];
    const child = { name: 'job', options: { delay: 60_000 } };
    const { requests } = await add(worker, job({ run: 'child', kind: child, children: [child] }));
    const [{ job: parent }] = requests;
    while ((await next(world, 'commit')).method !== 'write');
    await canceller.call('cancel', (mill) => mill.cancel(parent.id), { job: parent });
    await world.sleep(10_000);
    expect(parent.children.map((each) => each.job.final)).toEqual(['cancelled']);
  }));
