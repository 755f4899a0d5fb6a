import { describe, expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';
import { add, addMany, switchTenant } from './workload/calls.mjs';
import { finishAll } from './workload/ending.mjs';

const only = (options = {}) => [{ name: 'job', runIn: 'main', ...options }];
const job = (step, more = {}) => ({ name: 'job', steps: [step], ...more });
const jobsOf = (tenant, count, step) => Array.from({ length: count }, () => job(step, { tenant }));

/** The tenant of each start, in order. */
function startsIn(world) {
  const starts = [];
  world.on('begin', ({ request }) => starts.push(request.tenant));
  return starts;
}

const countOf = (starts, tenant) => starts.filter((each) => each === tenant).length;

describe.each([
  ['in memory', { stores: [], connections: { default: 'memory' } }],
  ['on a store', {}],
  ['over a slow link', { roundTrip: 100 }],
])('%s', (_, place) => {
  const roundTrip = place.roundTrip ?? 2;

  test.each([
    ['threads', { definitions: only({ hasTenants: true, runIn: 'thread' }) }],
    ['a concurrency', { definitions: only({ hasTenants: true }), queues: { default: { concurrency: 3 } } }],
    [
      'a rate',
      { definitions: only({ hasTenants: true }), queues: { default: { rate: { max: 6, per: 100 } } } },
    ],
    [
      'the rate of one limit',
      {
        definitions: only({ hasTenants: true, limits: [{ name: 'api' }] }),
        limits: { api: { max: 6, per: 100 } },
      },
    ],
    [
      'the places of one limit',
      {
        definitions: only({ hasTenants: true, limits: [{ name: 'api' }] }),
        limits: { api: { concurrency: 2 } },
      },
    ],
  ])(
    'tenants that compete for %s get equal shares, and a late one does not wait for the backlog',
    (_, setup) =>
      scenario({ ...place, ...setup }, async (world) => {
        const worker = await open(world);
        const starts = startsIn(world);
        await addMany(
          worker,
          ['a', 'c', 'd'].flatMap((tenant) => jobsOf(tenant, 200, { takes: 10 })),
        );
        await world.until(() => starts.length >= 120, 600_000);
        for (const tenant of 'acd') expect(countOf(starts, tenant)).toBeGreaterThanOrEqual(28);
        await addMany(worker, jobsOf('b', 3, { takes: 10 }));
        const before = starts.length;
        await finishAll(world);
        expect(starts.lastIndexOf('b') - before).toBeLessThan(60 + roundTrip / 2);
      }),
  );

  test('more tenants than a claim takes each get a turn before any gets a third', () =>
    scenario(
      { ...place, definitions: only({ hasTenants: true }), queues: { default: { concurrency: 2 } } },
      async (world) => {
        const worker = await open(world);
        const starts = startsIn(world);
        const tenants = Array.from({ length: 40 }, (_, index) => `t${index}`);
        await addMany(
          worker,
          tenants.flatMap((tenant) => jobsOf(tenant, 3, { takes: 400 })),
        );
        await finishAll(world);
        expect(new Set(starts.slice(0, 60)).size).toBe(40);
      },
    ));

  test('a backlog without a tenant does not keep a worker from the first tenant that comes', () =>
    scenario({ ...place, definitions: only(), queues: { default: { concurrency: 1 } } }, async (world) => {
      const worker = await open(world);
      const starts = startsIn(world);
      await addMany(worker, jobsOf('a', 30, { takes: 400 }));
      await add(worker, job({}, { options: { tenant: 'b' } }));
      await finishAll(world);
      expect(starts.indexOf('b')).toBeLessThan(5);
    }));

  test('a paused tenant holds up no other, and goes on when it is resumed', () =>
    scenario(
      {
        ...place,
        pollEvery: 60_000,
        lease: 120_000,
        definitions: only({ hasTenants: true, runIn: 'thread' }),
      },
      async (world) => {
        const worker = await open(world);
        const starts = startsIn(world);
        await addMany(worker, [...jobsOf('a', 100, { takes: 2 }), ...jobsOf('b', 100, { takes: 2 })]);
        await world.until(() => starts.length >= 20, 600_000);
        await switchTenant(worker, 'pause', 'a');
        await world.until(() => countOf(starts, 'b') === 100, 600_000);
        expect(countOf(starts, 'a')).toBeLessThan(20);
        await switchTenant(worker, 'resume', 'a');
        await finishAll(world);
      },
    ));

  // The rule `key-order` holds it.
  test('a dead letter with hold blocks its key until it is removed', () =>
    scenario(
      { ...place, pollEvery: 60_000, lease: 120_000, definitions: only({ ordered: { hold: true } }) },
      async (world) => {
        const worker = await open(world);
        const { requests } = await addMany(worker, [
          job({ ends: 'permanent' }),
          job({}),
          job({}, { endpoint: 'b' }),
        ]);
        await world.sleep(10_000);
        expect(requests.map(({ job }) => job.final)).toEqual(['dead', undefined, 'completed']);
        await worker.call('remove', (mill) => mill.remove(requests[0].job.id), { job: requests[0].job });
        await finishAll(world);
      },
    ));

  // The rule `key-overlap` holds it.
  test.each(['main', 'thread'])('the job after one that timed out on %s waits for it to stop', (runIn) =>
    scenario({ ...place, definitions: only({ ordered: {}, runIn, attempts: 1 }) }, async (world) => {
      const worker = await open(world);
      const options = { timeout: 500, grace: 1000 };
      await addMany(
        worker,
        [1, 2, 3, 4].map(() => job({ takes: 1200, by: 'ignoring' }, { options })),
      );
      if (world.stores.size > 0) await open(world);
      await finishAll(world);
      expect(world.ledger.requests.map(({ runs }) => runs.length)).toEqual([1, 1, 1, 1]);
    }),
  );

  test('jobs expire on time behind a busy thread, and in a paused queue', () =>
    scenario(
      { ...place, pollEvery: 60_000, lease: 120_000, definitions: only({ runIn: 'thread' }) },
      async (world) => {
        const worker = await open(world, { threads: 1 });
        await worker.call('pause', (mill) => mill.pause('mail'), { queue: 'mail' });
        await addMany(worker, jobsOf('a', 20, {}));
        await finishAll(world);
        const {
          requests: [long],
        } = await add(worker, job({ takes: 20_000 }));
        await world.until(() => long.runs.length > 0, 600_000);
        const calls = ['default', 'mail'].map((queue) =>
          add(worker, job({}, { options: { queue, expiresIn: 1000 } })),
        );
        for (const {
          requests: [{ job, calledAt }],
        } of await Promise.all(calls)) {
          await world.until(() => job.final, 600_000);
          expect(job.final).toBe('cancelled');
          expect(job.finalAt - calledAt).toBeLessThan(1100 + 6 * roundTrip);
        }
      },
    ));
});

// The rules `order` and `turns` hold it.
test.each([1, 2, 5, 6])('jobs that a rate sends back keep their order and turns (seed %d)', (seed) => {
  const queues = {
    default: { concurrency: seed < 5 ? 1 : undefined, rate: { max: 10, per: 50, spread: true } },
  };
  const script = async (world) => {
    const worker = await open(world);
    const addFor = (tenant) => addMany(worker, Array(60).fill(job({ takes: 10 }, { options: { tenant } })));
    await Promise.all([undefined, 'a', 'c'].map(addFor));
    await finishAll(world);
    expect(world.ledger.requests.map(({ runs }) => runs.length)).toEqual(Array(180).fill(1));
  };
  return scenario({ roundTrip: 100, lease: 120_000, queues, definitions: only() }, script, seed);
});

test.each([5, 10])('under a rate of %d, tenants whose jobs are in hand get no second turn', (max) => {
  const queues = { default: { rate: { max, per: 200 } } };
  return scenario({ roundTrip: 1, queues, definitions: only({ hasTenants: true }) }, async (world) => {
    const starts = startsIn(world);
    const jobs = [...'abcd'].flatMap((tenant) => jobsOf(tenant, 25, { takes: 40, by: 'spinning' }));
    await addMany(await open(world), jobs);
    await finishAll(world);
    expect([...'abcd'].map((tenant) => countOf(starts.slice(0, 60), tenant))).toEqual([15, 15, 15, 15]);
  });
});

test.each([
  ['in memory', { stores: [], connections: { default: 'memory' } }],
  ['on a store', {}],
])('%s, a retry waits for a debounced add that came during the failed run', (_, place) =>
  scenario({ ...place, definitions: only({ attempts: 2, backoff: 30 }) }, async (world) => {
    const worker = await open(world);
    const options = { key: 'k', debounce: 1000 };
    await add(worker, job({ takes: 100, ends: 'throwing' }, { options }));
    await world.until(() => world.ledger.running.size > 0, 60_000);
    await add(worker, job({}, { options }));
    await finishAll(world);
    const [, { runs, calledAt }] = world.ledger.requests;
    expect(runs).toHaveLength(1);
    expect(runs[0].startedAt - calledAt).toBeGreaterThan(998);
  }),
);
