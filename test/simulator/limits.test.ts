import { expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';
import { add, addMany, throttle } from './workload/calls.mjs';
import { finishAll } from './workload/ending.mjs';

const under = (api, options = {}) => ({
  halting: true,
  limits: { api },
  definitions: [
    { name: 'job', runIn: 'main', limits: [{ name: 'api', by: 'tenant', costed: true }], ...options },
  ],
});
const job = (step, more = {}) => ({ name: 'job', steps: [step], ...more });
const writesLedger = (method, args) =>
  method === 'swap' && args[0].some(({ key }) => key.startsWith('limit:'));
const runsOf = (requests) => requests.flatMap(({ runs }) => runs);

test.each([2, 300])(
  'over a %d ms link, a dead key costs its failures and then one probe a period',
  (roundTrip) => {
    const api = { concurrency: 2, breaker: { failures: 5, for: 60_000 } };
    return scenario({ roundTrip, ...under(api, { attempts: 1 }) }, async (world) => {
      const [worker] = [await open(world), await open(world)];
      const { requests } = await addMany(worker, Array(200).fill(job({ takes: 10, ends: 'throwing' })));
      await world.sleep(30_000);
      const { length } = runsOf(requests);
      expect(length).toBeOneOf([5, 6]);
      await world.sleep(180_000);
      expect(runsOf(requests)).toHaveLength(length + 3);
    });
  },
);

test('failures that came one at a time count when a backlog has its permits', () => {
  const setup = under({ breaker: { failures: 5, for: 60_000 } }, { attempts: 1 });
  return scenario({ roundTrip: 20, queues: { default: { concurrency: 1 } }, ...setup }, async (world) => {
    const worker = await open(world);
    await addMany(worker, Array(200).fill(job({})));
    await finishAll(world);
    const failing = job({ ends: 'throwing' });
    for (let count = 0; count < 4; count++) {
      await add(worker, failing);
      await world.sleep(150);
    }
    const { requests } = await addMany(worker, Array(50).fill(failing));
    await world.sleep(30_000);
    expect(runsOf(requests)).toHaveLength(1);
  });
});

test('when the process of a probe dies, another probes', () =>
  scenario(
    { lease: 2000, ...under({ breaker: { failures: 1, for: 1000 } }, { attempts: 1 }) },
    async (world) => {
      const first = await open(world);
      await add(first, job({ ends: 'throwing' }));
      await world.sleep(100);
      const { requests } = await addMany(first, Array(3).fill(job({ takes: 500 })));
      await world.until(() => world.ledger.running.size > 0, 5000);
      first.kill();
      await open(world);
      await finishAll(world);
      expect(requests.map(({ job }) => job.final)).toEqual(Array(3).fill('completed'));
    },
  ));

test.each([4, 7, 10, 14])('a swap that takes %d round trips counts each start once', (trips) =>
  scenario({ roundTrip: 100, lease: 3000, ...under({ max: 1000, per: 600_000 }) }, async (world) => {
    const worker = await open(world);
    worker.links[0].tripsOf = (method) => (method === 'swap' ? trips : 1);
    for (let index = 0; index < 20; index++) {
      await add(worker, job({ takes: 100, charges: 3 }, { cost: 10 }));
      await world.sleep(1500);
    }
    await world.sleep(30_000);
    const { value } = await worker.call('limits.list', (mill) => mill.limits.list());
    expect([runsOf(world.ledger.requests).length, value[0].used]).toEqual([20, 60]);
  }),
);

test('a refund whose answer is lost is not made twice', () =>
  scenario(under({ max: 100, per: 60_000 }), async (world) => {
    const worker = await open(world);
    const [link] = worker.links;
    await addMany(worker, [job({}, { cost: 40 }), job({ takes: 3000, charges: 10 }, { cost: 40 })]);
    await world.until(() => world.ledger.running.size > 0, 5000);
    await world.sleep(2900);
    let losses = 1;
    worker.process.suffer('link', world.time, world.time + 1000);
    link.fateOf = (method, args) =>
      writesLedger(method, args) && world.ledger.running.size === 0 && losses-- > 0 ? 'reset' : undefined;
    await world.sleep(20_000);
    const { value } = await worker.call('limits.list', (mill) => mill.limits.list());
    expect([losses < 1, value[0].used]).toEqual([true, 50]);
  }));

test('a refund is kept when the answer to an earlier one is lost', () =>
  scenario({ roundTrip: 300, ...under({ max: 100, per: 60_000 }) }, async (world) => {
    const worker = await open(world);
    const [link] = worker.links;
    // The second ends while the write of the first refund waits for its answer.
    await addMany(
      worker,
      [3000, 4000].map((takes) => job({ takes, charges: 10 }, { cost: 40 })),
    );
    await world.until(() => world.ledger.running.size === 2, 10_000);
    await world.sleep(2900);
    let losses = 1;
    worker.process.suffer('link', world.time, world.time + 15_000);
    link.fateOf = (method, args) =>
      writesLedger(method, args) && world.ledger.running.size === 1 && losses-- > 0
        ? 'unanswered'
        : undefined;
    await world.sleep(30_000);
    const { value } = await worker.call('limits.list', (mill) => mill.limits.list());
    expect([losses < 1, value[0].used]).toEqual([true, 20]);
  }));

test('under spread, a charge far above the estimate holds its key for one window', () =>
  scenario(under({ max: 10, per: 1000, spread: true }), async (world) => {
    const worker = await open(world);
    const { requests } = await addMany(worker, Array(3).fill(job({ charges: 5000 }, { cost: 1 })));
    await world.sleep(5000);
    expect(runsOf(requests)).toHaveLength(3);
  }));

test('a place that is freed while a refusal is on its way wakes the refused job', async () => {
  const setup = { stores: [], connections: { default: 'memory' }, ...under({ concurrency: 1 }) };
  for (let ticks = 0; ticks < 30; ticks++) {
    await scenario(setup, async (world) => {
      const worker = await open(world);
      const { requests } = await addMany(worker, Array(5).fill(job({ ticks })));
      await world.sleep(1000);
      expect(runsOf(requests)).toHaveLength(5);
    });
  }
});

test("a call that shares its job's place does not wait behind the many queues that want that place", () => {
  const queues = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`queue${index}`, {}]));
  const setup = { stores: [], connections: { default: 'memory' }, queues };
  return scenario(
    { ...setup, ...under({ max: 5, per: 50, spread: true, concurrency: 1 }) },
    async (world) => {
      const worker = await open(world);
      const step = { throttles: { limit: { name: 'api', key: 'a' }, takes: 1 } };
      for (const queue in queues) add(worker, job(step, { options: { queue } }));
      await world.sleep(5000);
      expect(world.ledger.requests.filter(({ job }) => !job.final)).toHaveLength(0);
    },
  );
});

test.each(['memory', 'store'])(
  'in %s, jobs of many queues that wait for a thread leave their place to the call of the job that has it',
  (store) => {
    const queues = Object.fromEntries(Array.from({ length: 70 }, (_, index) => [`queue${index}`, {}]));
    const setup = {
      stores: store === 'memory' ? [] : [store],
      connections: { default: store },
      queues,
      limits: { api: { concurrency: 1 } },
      definitions: [
        { name: 'limited', runIn: 'thread', limits: [{ name: 'api' }] },
        { name: 'free', runIn: 'thread' },
        { name: 'caller', runIn: 'thread' },
      ],
    };
    return scenario(setup, async (world) => {
      const worker = await open(world, { threads: 1 });
      const fillQueues = () =>
        Object.keys(queues).map((queue, index) =>
          add(worker, { name: index % 3 === 0 ? 'limited' : 'free', options: { queue } }),
        );
      // Only jobs that are known to be short are claimed ahead.
      await Promise.all(fillQueues());
      await finishAll(world);
      const throttles = { limit: { name: 'api' }, takes: 1 };
      const adding = add(worker, { name: 'caller', steps: [{ throttles }] });
      fillQueues();
      await world.sleep(2000);
      expect((await adding).requests[0].job.final).toBe('completed');
      await finishAll(world);
    });
  },
);

test('in memory, a job that is kept from a shared thread leaves its place to the call of the job in it', () => {
  const setup = {
    stores: [],
    connections: { default: 'memory' },
    queues: { default: {}, sole: {}, limited: {} },
    limits: { api: { concurrency: 1 } },
    definitions: [
      { name: 'caller', runIn: 'thread', perThread: 20 },
      { name: 'sole', runIn: 'thread' },
      { name: 'limited', runIn: 'thread', perThread: 20, limits: [{ name: 'api' }] },
    ],
  };
  return scenario(setup, async (world) => {
    const worker = await open(world, { threads: 1 });
    const throttles = { limit: { name: 'api' }, takes: 1 };
    const adding = add(worker, { name: 'caller', steps: [{ throttles }] });
    for (const name of ['sole', 'limited']) add(worker, { name, options: { queue: name } });
    await world.sleep(2000);
    expect((await adding).requests[0].job.final).toBe('completed');
    await finishAll(world);
  });
});

test("the jobs of a key whose allowance was raised are claimed by that, and not by the limit's", () =>
  scenario({ roundTrip: 20, ...under({ max: 1, per: 1000 }) }, async (world) => {
    const producer = await open(world, { work: false });
    const allowance = { max: 10_000 };
    const set = (mill) => mill.limits.set('api', 'a', allowance);
    await producer.call('limits.set', set, { limit: { name: 'api', key: 'a' }, allowance });
    await addMany(producer, Array(500).fill(job({})));
    let claims = 0;
    world.on('commit', ({ method }) => method === 'claim' && claims++);
    await open(world);
    await finishAll(world);
    expect(claims).toBeLessThan(50);
  }));

test('the throttled calls of a process that is younger than its mill are spread', () =>
  scenario(
    {
      limits: { api: { max: 10, per: 1000, spread: true } },
      definitions: [{ name: 'job', runIn: 'process' }],
    },
    async (world) => {
      const worker = await open(world, { threads: 1 });
      await world.sleep(60_000);
      const step = { throttles: { limit: { name: 'api' }, takes: 1 } };
      const { requests } = await addMany(worker, Array(6).fill({ name: 'job', steps: [step] }));
      await finishAll(world);
      const ends = requests.map(({ runs }) => runs[0].endedAt);
      expect(Math.max(...ends) - Math.min(...ends)).toBeGreaterThan(450);
    },
  ));

test.each([1, 2, 3, 4, 5, 6])(
  "a queue's rate keeps its order when the jobs at its head are cancelled over a slow link (seed %d)",
  (seed) => {
    const setup = {
      definitions: [{ name: 'job', runIn: 'main' }],
      queues: { default: { rate: { max: 5, per: 50 } } },
      roundTrip: 500,
    };
    const jobs = (count) => Array(count).fill({ name: 'job' });
    return scenario(
      setup,
      async (world) => {
        const worker = await open(world);
        const [, { requests }] = await Promise.all([
          addMany(worker, jobs(3), { abortAfter: 200 }),
          addMany(worker, jobs(8)),
        ]);
        await finishAll(world);
        const starts = requests.map(({ runs }) => runs[0].startedAt);
        expect(starts).toEqual(starts.toSorted((a, b) => a - b));
      },
      seed,
    );
  },
);

test('a job that leaves while its request waits for the next round takes no permit', () =>
  scenario({ ...under({ max: 5, per: 1000 }), roundTrip: 20 }, async (world) => {
    const worker = await open(world);
    const written = [];
    world.on(
      'commit',
      ({ method, args }) => method === 'swap' && written.push(...args[0].map(({ key }) => key)),
    );
    worker.links[0].tripsOf = (method) => (method === 'swap' ? 50 : 1);
    throttle(worker, { limit: { name: 'api', key: 'first' }, takes: 1 });
    await world.sleep(200);
    const { requests } = await add(worker, { name: 'job', tenant: 'leaving' });
    const [{ job }] = requests;
    await world.sleep(200);
    await worker.call('cancel', (mill) => mill.cancel(job.id), { job });
    await world.sleep(5000);
    await finishAll(world);
    expect(job.claims).toHaveLength(1);
    expect(new Set(written.filter((key) => key.startsWith('limit:')))).toEqual(
      new Set(['limit:3:api:first']),
    );
  }));
