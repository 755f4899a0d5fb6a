import { describe, expect, test } from 'vitest';
import { Random } from './random.mjs';
import { open, scenario } from './scenario.mjs';
import { add, addMany, map, throttle } from './workload/calls.mjs';
import { finishAll } from './workload/ending.mjs';

const MB = 2 ** 20;
const IN_MEMORY = { stores: [], connections: { default: 'memory' } };
const PLACES = [
  ['in memory', IN_MEMORY],
  ['on a store', {}],
];

/** The one definition that most scenarios need. */
const only = (options = {}) => [{ name: 'job', runIn: 'main', ...options }];
const underLimit = (allowance, options) => ({
  limits: { api: allowance },
  definitions: only({ limits: [{ name: 'api', by: 'tenant' }], ...options }),
});
const job = (step = {}, more = {}) => ({ name: 'job', steps: [step], ...more });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const runCounts = ({ ledger }) => ledger.requests.map(({ runs }) => runs.length);
const finals = ({ ledger }) => ledger.requests.map(({ job }) => job.final);
const untilRunning = (world, count) => world.until(() => world.ledger.running.size >= count, 600_000);

describe('progress does not depend on the store being quick', () => {
  // The rule `concurrency-cut-off` holds it.
  test('a job that gets its place when its lease is nearly over does not run on past the lease', async () => {
    for (let seed = 1; seed <= 30; seed++) {
      const script = async (world) => {
        const worker = await open(world);
        const [link] = worker.links;
        await world.sleep(100);
        const from = world.time;
        const fails = { extend: 1500, swap: 500 + 10 * seed };
        worker.process.suffer('link', from, from + fails.extend);
        link.fateOf = (method) => (world.time - from < fails[method] ? 'refused' : undefined);
        await add(worker, job({ takes: 1500 }));
        await open(world);
        await finishAll(world);
        expect(finals(world)).toEqual(['completed']);
      };
      await scenario({ lease: 1000, pollEvery: 20, ...underLimit({ concurrency: 1 }) }, script, seed);
    }
  });

  test.each([200, 300])(
    'limited jobs of a higher priority, one every %d ms, do not keep a free job from starting',
    (every) => {
      const definitions = [...underLimit().definitions, { name: 'free', runIn: 'main' }];
      const setup = { roundTrip: 300, limits: { api: { max: 1, per: 60_000 } }, definitions };
      return scenario(setup, async (world) => {
        const worker = await open(world);
        const higher = (tenant) => job({}, { tenant, options: { priority: 1 } });
        await addMany(worker, [higher('a'), higher('a')]);
        add(worker, higher('b'));
        const { requests } = await add(worker, { name: 'free' });
        for (let index = 0; index < 6000 / every; index++) {
          add(worker, higher(`t${index}`));
          await world.sleep(every);
        }
        expect(requests[0].runs).toHaveLength(1);
      });
    },
  );

  test.each([
    ['main', 15],
    ['thread', 25],
  ])('over a 300 ms link, 200 %s jobs under an unused limit start within %d round trips', (runIn, trips) =>
    scenario({ roundTrip: 300, ...underLimit({ max: 1000, per: 1000 }, { runIn }) }, async (world) => {
      const worker = await open(world);
      await addMany(
        worker,
        times(200, () => job()),
      );
      await world.sleep(trips * 300);
      expect(runCounts(world)).toEqual(times(200, () => 1));
    }),
  );

  test.each(['refused', 'swallowed', 'unanswered'])(
    'a lone worker repeats nothing after its calls were %s for 1.2 leases',
    async (fate) => {
      for (let seed = 1; seed <= 8; seed++) {
        const script = async (world) => {
          const worker = await open(world);
          await addMany(
            worker,
            [1000, 10_000, 28_000, 60_000].map((takes) => job({ takes })),
          );
          await world.sleep(100 * seed);
          worker.links[0].cut(1.2 * world.setup.lease, fate);
          await finishAll(world);
          expect(runCounts(world)).toEqual([1, 1, 1, 1]);
        };
        await scenario({ definitions: only() }, script, seed);
      }
    },
  );

  test('a lease and a place are renewed in time though calls hang for longer than a lease', () =>
    scenario({ callTimeout: 30_000, ...underLimit({ concurrency: 1 }) }, async (world) => {
      const first = await open(world);
      await addMany(first, [job({ takes: 90_000 }), job()]);
      await untilRunning(world, 1);
      await open(world);
      first.links[0].cut(10_000, 'swallowed');
      await finishAll(world);
      expect(runCounts(world)).toEqual([1, 1]);
    }));

  test.each(['main', 'thread'])(
    'a worker that cannot renew stops a %s job before its place goes to another',
    (runIn) =>
      scenario(underLimit({ concurrency: 1 }, { runIn }), async (world) => {
        const first = await open(world);
        const { requests } = await addMany(first, [job({ takes: 90_000 }), job({ takes: 100 })]);
        await untilRunning(world, 1);
        await open(world);
        first.links[0].cut(3 * world.setup.lease, 'swallowed');
        await finishAll(world);
        const [stopped, next] = requests
          .flatMap(({ runs }) => runs)
          .sort((a, b) => a.startedAt - b.startedAt);
        expect(stopped.endedAt).toBeLessThan(next.startedAt);
        expect(finals(world)).toEqual(['completed', 'completed']);
      }),
  );
});

test('an outcome is stored within a short lease, though eight tries in a row fail', () =>
  scenario({ lease: 1000, definitions: only() }, async (world) => {
    const worker = await open(world);
    let failures = 0;
    worker.links[0].fateOf = (method) => (method === 'settle' && failures++ < 8 ? 'refused' : undefined);
    await add(worker, job());
    await open(world, { work: ['other'] });
    await finishAll(world);
    expect([failures, ...runCounts(world)]).toEqual([9, 1]);
  }));

test('a short lease is kept, though eight renewals in a row fail', () =>
  scenario({ lease: 1000, definitions: only() }, async (world) => {
    const worker = await open(world);
    let renewals = 0;
    worker.links[0].fateOf = (method) => (method === 'extend' && renewals++ < 8 ? 'refused' : undefined);
    await add(worker, job({ takes: 3000 }));
    await open(world, { work: ['other'] });
    await finishAll(world);
    expect(renewals).toBeGreaterThan(8);
    expect(runCounts(world)).toEqual([1]);
  }));

describe('beside 60 queues with a backlog', () => {
  const definitions = [...only(), { name: 'heavy', runIn: 'thread' }];
  const heavy = (index) => job({ takes: 5000 }, { name: 'heavy', options: { queue: `queue${index}` } });

  /** Adds 200 jobs whose delays end 3 ms apart. Resolves to how many claims were empty, and the worst lateness. */
  async function runDelayed(world, role) {
    const worker = await open(world, { threads: 1, ...role });
    for (let index = 0; index < 60; index++) await addMany(worker, Array(3).fill(heavy(index)));
    const from = world.time;
    const adds = times(200, (index) => add(worker, job({}, { options: { delay: 100 + 3 * index } })));
    const requests = (await Promise.all(adds)).flatMap((call) => call.requests);
    let empty = 0;
    world.on('commit', ({ method, answer }) => method === 'claim' && answer.length === 0 && empty++);
    await world.sleep(800);
    return {
      empty,
      late: Math.max(...requests.map(({ runs, options }) => runs[0].startedAt - from - options.delay)),
    };
  }

  test('delays that end one after another do not each cost an empty claim of every queue', () =>
    scenario({ roundTrip: 0.4, definitions }, async (world) => {
      const { empty, late } = await runDelayed(world);
      expect(empty).toBeLessThan(2000);
      expect(late).toBeLessThan(60);
    }));

  test('delays end on time in a process that works none of them', () =>
    scenario({ roundTrip: 0.4, definitions }, async (world) => {
      expect((await runDelayed(world, { work: ['default'] })).late).toBeLessThan(8);
    }));
});

// The rule `bytes` holds the bounds.
describe('every batch is bounded in bytes', () => {
  test('large jobs behind many tiny ones are claimed a few at a time', () =>
    scenario({ definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      await addMany(
        producer,
        times(3000, () => job()),
      );
      await addMany(
        producer,
        times(140, () => job({ takes: 50 }, { bulk: MB })),
      );
      await open(world);
      await finishAll(world);
      expect(new Set(runCounts(world))).toEqual(new Set([1]));
    }));

  test('many queues of large jobs share one bound', () =>
    scenario({ definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      for (let index = 0; index < 210; index++) {
        const bulk = index < 70 ? MB : 5 * MB;
        await add(producer, job({ takes: 50 }, { bulk, options: { queue: `q${index % 70}` } }));
      }
      await open(world);
      await finishAll(world);
      expect(new Set(runCounts(world))).toEqual(new Set([1]));
    }));

  test.each([MB, MB / 8])(
    'a backlog of %d bytes a job is not claimed whole while it is being cancelled',
    (bulk) =>
      scenario({ definitions: only() }, async (world) => {
        const worker = await open(world);
        const large = times((200 * MB) / bulk, () => job({}, { bulk, options: { delay: 100 } }));
        worker.links[0].tripsOf = (method) => (method === 'cancel' ? 200 : 1);
        // Its jobs wait for so slow a cancellation, which that rule does not expect.
        world.ignore.push('late');
        await addMany(worker, large, { abortAfter: 50 });
        await finishAll(world);
        expect(new Set(finals(world))).toEqual(new Set(['cancelled']));
      }),
  );

  test('large jobs that are added together are stored a few at a time', () =>
    scenario({ roundTrip: 20, definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      const calls = await Promise.all(times(50, () => add(producer, job({}, { padding: MB }))));
      expect(calls.filter(({ ok }) => ok)).toHaveLength(50);
    }));

  test('a job that ends while a settle is split into batches is not read as running', () =>
    scenario({ roundTrip: 100, definitions: only() }, async (world) => {
      const worker = await open(world);
      const large = (index) => job({ takes: index < 6 ? 100 : 250, yields: 5 * MB });
      const last = (await addMany(worker, times(10, large))).requests.at(-1);
      await world.until(() => last.runs[0]?.outcome, 5000);
      const { value } = await worker.call('get', (mill) => mill.get(last.job.id));
      expect(value.state).toBe('completed');
    }));

  test('large results that come together are stored a few at a time', () =>
    scenario({ roundTrip: 20, definitions: only() }, async (world) => {
      await addMany(
        await open(world),
        times(50, () => job({ takes: 100, yields: MB })),
      );
      await finishAll(world);
      expect(runCounts(world)).toEqual(times(50, () => 1));
    }));

  test('those that take more than a lease to store go to no other worker meanwhile', () =>
    scenario({ roundTrip: 300, lease: 5000, definitions: only() }, async (world) => {
      // The jobs are small, so the worker cannot know what it will have to hold.
      world.ignore.push('bytes');
      await addMany(
        await open(world),
        times(30, () => job({ takes: 5000, yields: 6 * MB })),
      );
      await untilRunning(world, 30);
      await open(world, { roundTrip: 2 });
      await finishAll(world);
      expect(runCounts(world)).toEqual(times(30, () => 1));
    }));

  test('close stores them all while it has time', () =>
    scenario({ roundTrip: 300, definitions: only() }, async (world) => {
      world.ignore.push('bytes');
      const worker = await open(world);
      await addMany(
        worker,
        times(50, () => job({ takes: 5000, yields: 5 * MB })),
      );
      await untilRunning(world, 50);
      worker.close(120_000);
      await world.until(() => worker.state === 'closed', 130_000);
      expect(finals(world).filter((final) => final === 'completed')).toHaveLength(50);
    }));
});

describe('no job pays for another', () => {
  describe('while a job blocks the thread that it shares', () => {
    const setup = { definitions: only({ runIn: 'thread', perThread: 2 }) };
    const addBehindBlocker = async (world) => {
      const worker = await open(world, { threads: 1 });
      await add(worker, job({ takes: 5000, by: 'working' }));
      await untilRunning(world, 1);
      await add(worker, job());
      await world.sleep(100);
    };

    test('the job that was to join it runs in another process', () =>
      scenario(setup, async (world) => {
        await addBehindBlocker(world);
        await open(world);
        await world.sleep(2000);
        expect(runCounts(world)).toEqual([1, 1]);
        await finishAll(world);
      }));

    test('with no other process, that job runs once the thread is free', () =>
      scenario({ ...setup, ...IN_MEMORY }, async (world) => {
        await addBehindBlocker(world);
        await world.sleep(5100);
        expect(finals(world)).toEqual(['completed', 'completed']);
      }));
  });

  test.each(PLACES)('%s, jobs that share a thread finish though new ones keep crashing it', (_, place) =>
    scenario(
      { ...place, definitions: only({ runIn: 'thread', perThread: 20, attempts: 1 }) },
      async (world) => {
        const worker = await open(world, { threads: 1 });
        await addMany(
          worker,
          times(5, () => job({ takes: 1000, by: 'awaiting' })),
        );
        for (let index = 0; index < 20; index++) {
          await world.sleep(200);
          await add(
            worker,
            job({ takes: 10, by: 'awaiting', ends: 'exiting' }, { options: { priority: index % 2 } }),
          );
        }
        expect(finals(world).slice(0, 5)).toEqual(times(5, () => 'completed'));
        await finishAll(world);
      },
    ),
  );

  test.each([1, 2, 3, 4])(
    'sheltered jobs keep to one thread, and leave the other to new jobs (seed %d)',
    (seed) =>
      scenario(
        { ...IN_MEMORY, definitions: only({ runIn: 'thread', perThread: 20, attempts: 1 }) },
        async (world) => {
          const worker = await open(world, { threads: 2 });
          await addMany(
            worker,
            times(10, () => job({ takes: 10_000, by: 'awaiting' })),
          );
          for (let round = 0; round < 10; round++) {
            await world.sleep(500);
            await addMany(
              worker,
              times(2, () => job({ takes: 10, by: 'awaiting', ends: 'exiting' })),
            );
          }
          const { requests } = await add(worker, job());
          await world.sleep(2000);
          expect(requests[0].job.final).toBe('completed');
          expect(Math.max(...runCounts(world))).toBeGreaterThan(3);
          await finishAll(world);
        },
        seed,
      ),
  );

  test.each(PLACES)('%s, the attempts behind a hung one each wait their time, and then fail', (_, place) =>
    scenario({ ...place, definitions: only({ attempts: 3, backoff: 0 }) }, async (world) => {
      await add(await open(world), job({ takes: Infinity, by: 'ignoring' }, { options: { timeout: 1000 } }));
      await world.sleep(7000);
      expect(finals(world)).toEqual([undefined]);
      await world.sleep(3000);
      expect(finals(world)).toEqual(['dead']);
    }),
  );

  test('a job whose worker stands still for a lease each time that it has its place is given up', () =>
    scenario({ lease: 1000, ...underLimit({ concurrency: 4 }, { attempts: 1 }) }, async (world) => {
      const worker = await open(world);
      const { requests } = await add(worker, job({ takes: 5000 }));
      const [{ runs }] = requests;
      for (let stalls = 1; stalls <= 10; stalls++) {
        await world.until(() => runs.length === stalls, 60_000);
        worker.process.stall(1100, { mainOnly: true });
      }
      await world.sleep(30_000);
      expect([runCounts(world), finals(world)]).toEqual([[10], ['dead']]);
    }));

  test('the jobs beside one that makes its worker stand still are not given up with it', () =>
    scenario({ lease: 1000, ...underLimit({ concurrency: 4 }, { attempts: 1 }) }, async (world) => {
      const worker = await open(world);
      const { requests } = await addMany(
        worker,
        times(4, () => job({ takes: 2000 })),
      );
      const [{ runs }] = requests;
      for (let stalls = 1; stalls <= 10; stalls++) {
        await world.until(() => runs.length === stalls, 60_000);
        worker.process.stall(1100, { mainOnly: true });
      }
      await world.sleep(30_000);
      expect(finals(world)).toEqual(['dead', 'completed', 'completed', 'completed']);
    }));

  test.each(PLACES)('%s, 100 hung main-thread jobs hold up neither another queue nor close', (_, place) =>
    scenario({ ...place, definitions: only({ attempts: 1 }) }, async (world) => {
      const worker = await open(world);
      await addMany(
        worker,
        times(100, () => job({ takes: Infinity, by: 'ignoring' }, { options: { timeout: 1000 } })),
      );
      await world.sleep(2000);
      const { requests } = await add(worker, job({}, { options: { queue: 'other' } }));
      await world.sleep(5000);
      expect(requests[0].job.final).toBe('completed');
      worker.close();
      await world.sleep(5000);
      expect(worker.state).toBe('closed');
    }),
  );

  test.each([
    ['main', 'thread', { rate: { max: 100, per: 1000 } }],
    ['thread', 'main', { concurrency: 5 }],
  ])('50 queues that wait to run %s jobs hold up no %s job of another', (busy, free, mixed) => {
    const definitions = [...only({ runIn: busy }), { name: 'other', runIn: free }];
    return scenario({ ...IN_MEMORY, definitions, queues: { mixed } }, async (world) => {
      const worker = await open(world);
      const options = { queue: 'mixed' };
      if (busy === 'thread') await add(worker, job({}, { options }));
      await world.sleep(1000);
      await Promise.all(
        times(200, (index) => add(worker, job({ takes: 20_000 }, { options: { queue: `q${index % 50}` } }))),
      );
      await world.sleep(1000);
      const { requests } = await add(worker, job({}, { name: 'other', options }));
      await world.sleep(1000);
      expect(requests[0].job.final).toBe('completed');
    });
  });

  const expectEven = (starts, least) => {
    const total = starts.reduce((sum, each) => sum + each);
    expect(Math.min(...starts), `${starts}`).toBeGreaterThan((0.65 * total) / starts.length);
    expect(total).toBeGreaterThan(least);
  };

  test.each([
    [1, true],
    [1, false],
    [4, false],
  ])('the calls of two processes share a concurrency of %d (channel: %s)', (concurrency, channel) =>
    scenario({ channel, limits: { api: { concurrency } } }, async (world) => {
      const members = [await open(world), await open(world)];
      const starts = [0, 0];
      world.on('use', ({ member }) => starts[members.indexOf(member)]++);
      for (const member of members) {
        times(200 * concurrency, () => throttle(member, { limit: { name: 'api' }, takes: 50 }));
        await world.sleep(20);
      }
      await world.sleep(10_000);
      expectEven(starts, 150 * concurrency);
    }),
  );

  test.each([
    [2, 1, true],
    [2, 2, true],
    [2, 4, false],
    [3, 2, true],
    [3, 4, true],
  ])(
    'the jobs of %d processes, each with a queue, share a concurrency of %d (channel: %s)',
    (processes, concurrency, channel) => {
      const definitions = only({ limits: [{ name: 'api' }] });
      const limits = { api: { concurrency } };
      return scenario(
        { channel, pollEvery: channel ? 1000 : 100, roundTrip: 2, limits, definitions },
        async (world) => {
          const members = await Promise.all(
            times(processes, (index) => open(world, { work: [`q${index}`] })),
          );
          const starts = members.map(() => 0);
          world.on('begin', ({ member }) => starts[members.indexOf(member)]++);
          for (const [index, member] of members.entries()) {
            await addMany(
              member,
              times(250 * concurrency, () => job({ takes: 50 }, { options: { queue: `q${index}` } })),
            );
            await world.sleep(20);
          }
          await world.sleep(10_000);
          expectEven(starts, 125 * concurrency);
        },
      );
    },
  );

  test.each([
    [3, 20],
    [30, 20],
    [3, 100],
  ])('%d throttled keys of a higher priority hold up no free job over a %d ms link', (keys, roundTrip) => {
    const { limits, definitions } = underLimit({ max: 50, per: 1000, spread: true });
    const setup = { roundTrip, limits, definitions: [...definitions, ...only({ name: 'free' })] };
    return scenario(setup, async (world) => {
      const worker = await open(world);
      const throttled = (index) =>
        job({ takes: 40 }, { tenant: `t${index % keys}`, options: { priority: 1 } });
      await addMany(worker, times(1500, throttled));
      await world.sleep(500);
      const { requests } = await add(worker, job({}, { name: 'free' }));
      await world.sleep(30 * roundTrip);
      expect(requests[0].runs).toHaveLength(1);
    });
  });

  test.each(PLACES)("%s, one queue's rate holds up no other queue", (_, place) => {
    const queues = { slow: { rate: { max: 1, per: 60_000 } }, quick: { rate: { max: 100, per: 1000 } } };
    return scenario({ ...place, queues, definitions: only() }, async (world) => {
      const inQueue = (queue) => times(5, () => job({}, { options: { queue } }));
      const worker = await open(world);
      await Promise.all([...inQueue('slow'), ...inQueue('quick')].map((each) => add(worker, each)));
      await world.sleep(500);
      expect(runCounts(world)).toEqual([1, 0, 0, 0, 0, 1, 1, 1, 1, 1]);
    });
  });

  test('free jobs are claimed in batches again after a permit could not be asked for', () => {
    const { limits, definitions } = underLimit({ concurrency: 1 });
    const setup = { roundTrip: 20, limits, definitions: [...definitions, ...only({ name: 'free' })] };
    return scenario(setup, async (world) => {
      const worker = await open(world);
      world.once('claim', () =>
        world.loop.after(15, undefined, () => worker.links[0].cut(20_000, 'refused')),
      );
      await add(worker, job());
      await finishAll(world);
      await addMany(
        worker,
        times(500, () => job({}, { name: 'free' })),
      );
      await world.sleep(1000);
      expect(finals(world)).toEqual(times(501, () => 'completed'));
    });
  });

  test.each([0, 1])('steady adds to 24 queues are worked as they come, beside %d MB jobs', (megabytes) => {
    const definitions = [...only({ runIn: 'thread' }), { name: 'unused', runIn: 'main' }];
    return scenario({ roundTrip: 20, definitions }, async (world) => {
      await open(world);
      const producers = await Promise.all(times(4, () => open(world, { work: false })));
      for (let round = 0; round < 100; round++) {
        const addOne = (queue, bulk) => add(producers[round % 4], job({}, { bulk, options: { queue } }));
        if (round % 4 === 0) addOne('large', megabytes * MB);
        times(24, (index) => addOne(`q${index}`, 0));
        await world.sleep(10);
      }
      expect(runCounts(world).slice(0, 1200)).not.toContain(0);
    });
  });

  test.each([0, 1])('three queues of %d MB jobs take turns under one concurrency', (megabytes) => {
    const setup = { channel: false, inOrder: true, pollEvery: 100, ...underLimit({ concurrency: 1 }) };
    return scenario(setup, async (world) => {
      const worker = await open(world);
      const starts = { a: 0, b: 0, c: 0 };
      world.on('begin', ({ request }) => starts[request.queue]++);
      for (const queue of Object.keys(starts))
        await addMany(
          worker,
          times(20, () => job({ takes: 50 }, { bulk: megabytes * MB, options: { queue } })),
        );
      await world.until(() => starts.a === 20, 10_000);
      expect(Math.min(starts.b, starts.c), JSON.stringify(starts)).toBeGreaterThan(10);
    });
  });

  test('a permit that lies unused under a spread causes no flood of calls', () => {
    const definitions = [
      { name: 'job', runIn: 'thread', setUpTakes: 5000, limits: [{ name: 'api' }] },
      ...only({ name: 'other', limits: [{ name: 'api' }] }),
    ];
    return scenario({ definitions, limits: { api: { max: 10, per: 50, spread: true } } }, async (world) => {
      const worker = await open(world);
      await add(worker, job());
      await world.sleep(100);
      await add(worker, job({}, { name: 'other' }));
      let claims = 0;
      world.on('claim', () => claims++);
      await world.sleep(2000);
      expect(claims).toBeGreaterThan(0);
      expect(claims).toBeLessThan(100);
    });
  });

  test.each([[[9]], [[0, 9]]])('throttled jobs of %j MB hold up no free job over a 300 ms link', (sizes) => {
    const { limits, definitions } = underLimit({ max: 5, per: 1000, spread: true });
    return scenario(
      { roundTrip: 300, limits, definitions: [...definitions, ...only({ name: 'free' })] },
      async (world) => {
        const worker = await open(world);
        const alsoWants = () => throttle(worker, { limit: { name: 'api', key: 'a' }, takes: 1 });
        times(40, alsoWants);
        await addMany(
          worker,
          sizes.map((size) => job({}, { tenant: 'a', bulk: size * MB })),
        );
        const { requests } = await add(worker, job({}, { name: 'free' }));
        await world.sleep(5000);
        expect(requests[0].runs).toHaveLength(1);
      },
    );
  });

  test('a map that waits for room keeps its process alive', () =>
    scenario({ queues: { default: { maxSize: 1 } }, definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      await add(producer, job());
      const mapping = map(producer, [job(), job()], { upTo: Infinity });
      await producer.leave();
      await world.sleep(1000);
      await open(world);
      expect((await mapping).value).toHaveLength(2);
    }));

  test('cheap jobs behind a costly one that waits for its window cause no flood of claims', () => {
    const definitions = only({ limits: [{ name: 'api', costed: true }] });
    const limits = { api: { max: 20, per: 5000, concurrency: 1 } };
    return scenario({ roundTrip: 1, limits, definitions }, async (world) => {
      const worker = await open(world);
      let claims = 0;
      world.on('claim', () => claims++);
      await addMany(
        worker,
        [...Array(8).fill(1), 15, 1, 1, 1].map((cost) => job({}, { cost })),
      );
      await world.sleep(4000);
      expect(claims).toBeLessThan(40);
    });
  });

  test('20 long jobs whose worker is killed five times finish side by side', () =>
    scenario({ lease: 1000, definitions: only() }, async (world) => {
      let worker = await open(world);
      await addMany(
        worker,
        times(20, () => job({ takes: 200_000 })),
      );
      for (let kills = 0; kills <= 5; kills++) {
        await world.until(() => world.ledger.running.size === 20, 150_000);
        expect(world.ledger.running.size, `running after ${kills} kills`).toBe(20);
        if (kills === 5) break;
        await world.sleep(500);
        worker.kill();
        worker = await open(world);
      }
      await world.sleep(201_000);
      expect(finals(world)).toEqual(times(20, () => 'completed'));
    }));

  test('a job that kills its process is a dead letter after ten lost leases, and its neighbours complete', () =>
    scenario({ lease: 1000, definitions: only() }, async (world) => {
      world.on('processEnded', () => world.spawn());
      const poison = job({ takes: 20, ends: 'killing' });
      const { requests } = await addMany(await open(world), [poison, ...times(10, () => job({ takes: 50 }))]);
      await finishAll(world);
      expect(finals(world)).toEqual(['dead', ...times(10, () => 'completed')]);
      expect(requests[0].runs).toHaveLength(10);
      const { value } = await world.members.at(-1).call('get', (mill) => mill.get(requests[0].job.id));
      expect(value).toMatchObject({ deadLetter: true, error: { code: 'WORKER_CRASHED' } });
    }));

  test.each([
    ['a deploy', 8, (worker) => worker.close(100)],
    ['a kill', 3, (worker) => worker.kill()],
  ])('each time that %s interrupts a job is in its record', (_, count, interrupt) =>
    scenario({ lease: 1000, definitions: only() }, async (world) => {
      let worker = await open(world);
      const { value: handle } = await add(worker, job({ takes: 10_000 }));
      for (let done = 0; done < count; done++) {
        await untilRunning(world, 1);
        await world.sleep(1000);
        await interrupt(worker);
        worker = await open(world);
      }
      await finishAll(world);
      const { value: record } = await worker.call('get', (mill) => mill.get(handle.id));
      expect(record).toMatchObject({ state: 'completed', attemptCount: count + 1 });
      expect(record.attempts).toHaveLength(count + 1);
    }),
  );

  /** Adds a job of a fresh tenant, which must start within a second and 100 calls of the store. */
  async function expectFreshKeyToStart(world, member) {
    let calls = 0;
    world.on('send', () => calls++);
    const { requests } = await add(member, job({}, { tenant: 'fresh', endpoint: 'fresh' }));
    await world.until(() => requests[0].runs.length > 0, 1000);
    expect(requests[0].runs, `after ${calls} calls`).toHaveLength(1);
    expect(calls).toBeLessThan(100);
  }

  test('a tenant with 10,000 jobs over 2,000 endpoints holds up no other', () => {
    const limits = { tenants: { max: 5, per: 1000 }, endpoints: { concurrency: 2 } };
    const uses = [
      { name: 'endpoints', by: 'endpoint' },
      { name: 'tenants', by: 'tenant' },
    ];
    return scenario({ roundTrip: 20, limits, definitions: only({ limits: uses }) }, async (world) => {
      const worker = await open(world);
      await addMany(
        worker,
        times(10_000, (index) => job({}, { tenant: 'big', endpoint: `e${index % 2000}` })),
      );
      await expectFreshKeyToStart(world, worker);
    });
  });

  test('5,000 throttled keys hold up no fresh one', () =>
    scenario({ roundTrip: 20, ...underLimit({ max: 1, per: 3_600_000 }) }, async (world) => {
      const worker = await open(world);
      const oneForEachKey = () =>
        addMany(
          worker,
          times(5000, (index) => job({}, { tenant: `t${index}` })),
        );
      await oneForEachKey();
      await finishAll(world);
      await oneForEachKey();
      await expectFreshKeyToStart(world, worker);
    }));

  test('10,000 jobs of a throttled key, added without their definition, hold up no other key', () =>
    scenario({ roundTrip: 20, ...underLimit({ max: 5, per: 60_000 }) }, async (world) => {
      const producer = await open(world, { work: false, bare: true });
      await open(world);
      await addMany(
        producer,
        times(10_000, () => job({}, { tenant: 'big' })),
      );
      await expectFreshKeyToStart(world, producer);
    }));

  test.each(PLACES)(
    '%s, a job that throws RetryAfter keeps its turn under a keyed concurrency of 1',
    async (_, place) => {
      for (let seed = 1; seed <= 24; seed++) {
        const random = new Random(seed);
        const runIn = random.pick(['main', 'thread']);
        const [takes, pause] = [random.pick([0, 10]), random.pick([1, 20, 200, 1500])];
        const setup = {
          ...place,
          roundTrip: random.pick([0, 2, 20]),
          ...underLimit({ concurrency: 1 }, { runIn }),
        };
        const script = async (world) => {
          const order = [];
          world.on('begin', ({ request }) => order.push(request.tag + 1));
          const deferring = { name: 'job', steps: [{ takes, ends: 'deferring', pause }, { takes }] };
          await addMany(await open(world), [job({ takes }), deferring, job({ takes })]);
          await finishAll(world);
          expect(order, `seed ${seed}`).toEqual([1, 2, 2, 3]);
        };
        await scenario(setup, script, seed);
      }
    },
  );

  // The rule `order` holds it.
  test('a job without its definition does not overtake those that a full, shared limit keeps unclaimed', async () => {
    const limits = { all: { concurrency: 1 }, tenants: { concurrency: 1 } };
    const definitions = only({ limits: [{ name: 'all' }, { name: 'tenants', by: 'tenant' }] });
    for (let after = 0; after < 1000; after += 50) {
      await scenario({ roundTrip: 100, limits, definitions }, async (world) => {
        const worker = await open(world);
        const producer = await open(world, { work: false, bare: true });
        await addMany(worker, [job({ takes: 1200 }, { tenant: 'a' }), job({}, { tenant: 'b' })]);
        await untilRunning(world, 1);
        await add(worker, job({}, { tenant: 'c' }));
        await world.sleep(after);
        await add(producer, job({}, { tenant: 'c' }));
        await finishAll(world);
        expect(runCounts(world)).toEqual([1, 1, 1, 1]);
      });
    }
  });

  test('nor does it overtake those that a claim left behind for their number', () =>
    scenario(underLimit({ max: 2, per: 1000 }), async (world) => {
      const producer = await open(world, { work: false });
      const set = (mill) => mill.limits.set('api', 'a', { max: 100 });
      await producer.call('limits.set', set, { limit: { name: 'api', key: 'a' }, allowance: { max: 100 } });
      await addMany(
        producer,
        times(5, () => job({}, { tenant: 'a' })),
      );
      await add(await open(world, { work: false, bare: true }), job({}, { tenant: 'a' }));
      await open(world);
      await finishAll(world);
      expect(runCounts(world)).toEqual(times(6, () => 1));
    }));

  const ofAcme = (key) => job({ takes: 10 }, { tenant: key, options: { tenant: 'acme' } });

  test.each([
    ['first', [true, false]],
    ['last', [false, true]],
  ])("a tenant's jobs keep their order when those without their definition come %s", (_, bareness) =>
    scenario(underLimit({ concurrency: 2 }), async (world) => {
      for (const bare of bareness)
        await addMany(await open(world, { work: false, bare }), [...'aaaaab'].map(ofAcme));
      await open(world);
      await finishAll(world);
      expect(runCounts(world)).toEqual(times(12, () => 1));
    }),
  );

  test("a tenant's 3,000 jobs of a throttled key, added without their definition, hold up no other key", () =>
    scenario({ roundTrip: 20, ...underLimit({ max: 5, per: 60_000 }) }, async (world) => {
      const producer = await open(world, { work: false, bare: true });
      await addMany(producer, [...'a'.repeat(3000)].map(ofAcme));
      const { requests } = await add(producer, ofAcme('b'));
      await open(world);
      await world.sleep(3000);
      expect(requests[0].runs).toHaveLength(1);
    }));

  test('the keys that wait their turn in a worker that is killed come back after about a lease', () => {
    const limits = { all: { concurrency: 1 }, tenants: { concurrency: 1 } };
    const definitions = only({ limits: [{ name: 'all' }, { name: 'tenants', by: 'tenant' }] });
    return scenario({ lease: 2000, limits, definitions }, async (world) => {
      const first = await open(world);
      await addMany(
        first,
        times(40, (index) => job({ takes: 50 }, { tenant: `t${index}` })),
      );
      await world.sleep(100);
      first.kill();
      await open(world);
      await world.sleep(10_000);
      expect(finals(world)).toEqual(times(40, () => 'completed'));
    });
  });

  test.each([3000, 40_000])(
    'a job that outlives its mill by %d ms holds its place until it ends, and no longer',
    (takes) =>
      scenario(underLimit({ concurrency: 1 }), async (world) => {
        const first = await open(world);
        const { requests } = await add(first, { name: 'job', steps: [{ takes, by: 'ignoring' }, {}] });
        await untilRunning(world, 1);
        await open(world);
        await first.close(100);
        await finishAll(world);
        const [outliving, next] = requests[0].runs;
        expect(next.startedAt - outliving.endedAt).toBeGreaterThan(0);
        expect(next.startedAt - outliving.endedAt).toBeLessThan(1500);
      }),
  );

  test('a close that allows no time hands back the jobs of a claim that is under way', async () => {
    for (let seed = 1; seed <= 40; seed++) {
      const script = async (world) => {
        const [producer, worker] = [await open(world, { work: false }), await open(world)];
        await add(producer, job({ takes: 1000 }));
        await world.sleep(seed / 2);
        await worker.close(0);
        await world.sleep(100);
        expect([...world.stores.get('store').jobs.values()].map(({ state }) => state)).toEqual(['waiting']);
      };
      await scenario({ roundTrip: 20, inOrder: false, definitions: only() }, script, seed);
    }
  });

  test.each([0, 2000])('a cancel that is repeated %d ms after another announces nothing again', (gap) =>
    scenario({ definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      await add(producer, job());
      const [added] = world.ledger.jobs.values();
      const cancel = () => producer.call('cancel', (mill) => mill.cancel(added.id), { job: added });
      const cut = () => producer.links[0].cut(100, 'refused');
      cut();
      const first = cancel();
      await world.sleep(gap);
      cut();
      const answers = await Promise.all([first, cancel()]);
      expect(answers.map(({ value }) => value).sort()).toEqual([false, true]);
    }),
  );

  test('waiting for a job whose cancellation gets no answer does not flood the store', () =>
    scenario({ definitions: only() }, async (world) => {
      const producer = await open(world, { work: false });
      await add(producer, job());
      const [added] = world.ledger.jobs.values();
      producer.call('result', (mill) => mill.result(added.id), { job: added });
      producer.links[0].fateOf = (method) => (method === 'cancel' ? 'unanswered' : undefined);
      let reads = 0;
      world.on('send', ({ method }) => method === 'get' && reads++);
      producer.call('cancel', (mill) => mill.cancel(added.id), { job: added });
      await world.sleep(5000);
      expect(reads).toBeLessThan(600);
    }));

  test("a worker that is pausing one queue still hears at once of another's pause of all", async () => {
    for (let after = 0; after <= 150; after += 15) {
      const setup = {
        roundTrip: 100,
        pollEvery: 60_000,
        lease: 120_000,
        definitions: only(),
        queues: { mail: {} },
      };
      await scenario(setup, async (world) => {
        const worker = await open(world);
        const other = await open(world, { work: false, roundTrip: 20 });
        other.call('pause', (mill) => mill.pause());
        await world.sleep(after);
        await worker.call('pause', (mill) => mill.pause('default'), { queue: 'default' });
        await add(other, job({}, { options: { queue: 'mail' } }));
        await world.sleep(2000);
        expect(runCounts(world)).toEqual([0]);
      });
    }
  });

  test('stats that race close resolve, or reject with MILL_CLOSED', async () => {
    for (let after = 0; after < 120; after += 5) {
      await scenario({ roundTrip: 20, ...underLimit({ concurrency: 1 }) }, async (world) => {
        const worker = await open(world);
        worker.close();
        await world.sleep(after);
        const { error } = await worker.call('stats', (mill) => mill.stats());
        expect(error?.code).toBeOneOf([undefined, 'MILL_CLOSED']);
      });
    }
  });
});

test('no job runs before createMill has resolved, however slowly the stores answer', async () => {
  const setup = {
    stores: ['store', 'other'],
    connections: { default: 'store', second: 'other' },
    definitions: only(),
    roundTrip: 100,
  };
  const script = async (world) => {
    await addMany(
      await open(world, { work: false }),
      times(4, () => job()),
    );
    // They hold each other up in publishing their catalogs.
    const opening = new Set(times(4, () => world.spawn()));
    for (const worker of opening) void worker.opened.then(() => opening.delete(worker));
    const early = [];
    world.on('begin', ({ member }) => early.push(opening.has(member)));
    await finishAll(world);
    expect(early).toEqual([false, false, false, false]);
  };
  for (let seed = 1; seed <= 30; seed++) await scenario(setup, script, seed);
});

// The rule `limit-paused` holds it.
test('a call whose permit lay unread in a blocked thread heeds a pause that came meanwhile', () => {
  const setup = {
    limits: { api: { max: 100, per: 1000 } },
    definitions: only({ runIn: 'thread', perThread: 2 }),
  };
  return scenario({ ...setup, roundTrip: 20 }, async (world) => {
    const worker = await open(world, { threads: 1 });
    const limit = { name: 'api' };
    await addMany(worker, [job({ throttles: { limit, takes: 1 } }), job({ takes: 4000, by: 'spinning' })]);
    await untilRunning(world, 2);
    await world.sleep(200);
    await throttle(worker, { limit, takes: 1, pause: 6000 });
    await finishAll(world);
    expect(finals(world)).toEqual(['completed', 'completed']);
  });
});

describe.each([
  ['is stopped', { mainOnly: false }],
  ['blocks its main thread', { mainOnly: true }],
])('a process that %s blames no thread for that time', (_, how) => {
  /** Stalls it at each of many moments after `begin` has resolved. */
  async function expectNoErrors(role, begin) {
    for (let after = 0; after < 0.5; after += 0.025) {
      await scenario({ ...IN_MEMORY, definitions: only({ runIn: 'thread', grace: 100 }) }, async (world) => {
        const worker = await open(world, { threads: 1, ...role });
        const errors = [];
        worker.mill.on('error', ({ message }) => errors.push(message));
        await begin(world, worker);
        await world.sleep(after);
        worker.process.stall(40_000, how);
        await world.sleep(41_000);
        await finishAll(world);
        expect(errors).toEqual([]);
      });
    }
  }
  const next = (world, event) => new Promise((resolve) => world.once(event, resolve));

  test('during a teardown', () =>
    expectNoErrors({ recycle: { jobs: 1 } }, (world, worker) => {
      void add(worker, job());
      return next(world, 'end');
    }));

  test('before a job is picked up', () =>
    expectNoErrors({}, async (world, worker) => {
      await add(worker, job());
      await world.sleep(1000);
      await add(worker, job());
    }));

  test('while a job stops', () =>
    expectNoErrors({}, async (world, worker) => {
      await add(worker, job({ takes: 60_000 }));
      await untilRunning(world, 1);
      const [{ job: running }] = world.ledger.running;
      await worker.call('cancel', (mill) => mill.cancel(running.id), { job: running });
    }));
});
