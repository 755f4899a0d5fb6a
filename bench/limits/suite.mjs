import assert from 'node:assert/strict';

const UNLIMITED = 'threadmill, no limit';

export const contenders = [
  { name: 'threadmill', role: 'ours', file: 'threadmill' },
  { name: 'threadmill, as jobs', role: 'reference', file: 'threadmill', asJobs: true },
  { name: UNLIMITED, role: 'reference', unlimited: true },
  { name: 'p-queue', role: 'peer', file: 'p-queue', strict: false },
  { name: 'p-queue, strict', role: 'peer', file: 'p-queue', strict: true },
  // It waits for several timers on each call, so it gets fewer.
  { name: 'Bottleneck, reservoir', role: 'peer', file: 'bottleneck', calls: 1000 },
  { name: 'Bottleneck, minTime', role: 'peer', file: 'bottleneck', spaced: true },
  { name: 'BullMQ', role: 'peer', file: 'bullmq' },
];

const allBut = (...names) =>
  contenders.map(({ name }) => name).filter((name) => ![UNLIMITED, ...names].includes(name));

const strictApi = async (contender, context) => (await import('./api.mjs')).callStrictApi(contender, context);

/** How many times longer a load takes than `jobs` jobs of ten keys, each on an empty store. */
const slowdown = (store, load, jobs, timeOf) => ({
  name: `${store}: ${load}`,
  unit: 'times slower',
  better: 'lower',
  target: { atMost: 2 },
  contenders: ['threadmill'],
  nodeFlags: ['--expose-gc'],
  async measure(_, { postgres }) {
    const { timeToDrain } = await import('./keys.mjs');
    const drain = async (...work) => timeToDrain(await emptyStore(store, postgres), ...work);
    const keys = Array.from({ length: jobs }, (_, index) => index % 10);
    await drain(keys.slice(0, 5000));
    const usual = await drain(keys);
    return (await timeOf(drain, keys)) / usual;
  },
});

/** How long a job of a fresh key waits behind `keys`, once with a worker that was running and once with a new one. */
const freshKey = (store, load, keys, options) =>
  [true, false].map((running) => ({
    name: `${store}: a fresh key behind ${load}, added ${running ? 'while' : 'before'} the worker runs`,
    unit: 'ms',
    better: 'lower',
    target: { atMost: 1000 },
    contenders: ['threadmill'],
    async measure(_, servers) {
      const { waitOfFreshKey } = await import('./neighbours.mjs');
      return waitOfFreshKey(await emptyOf(store, servers), keys(), { ...options, running });
    },
  }));

const emptyOf = (store, { redis, postgres }) => emptyStore(store, store === 'Redis' ? redis : postgres);

export const scenarios = [
  {
    name: 'strict API: 429s drawn',
    unit: 'responses',
    better: 'lower',
    target: { atMost: 0 },
    contenders: allBut('threadmill, as jobs', 'p-queue'),
    measure: async (contender, context) => (await strictApi(contender, context)).refused,
  },
  {
    name: 'strict API: allowance left unused',
    unit: '%',
    better: 'lower',
    target: { atMost: 5 },
    contenders: allBut('threadmill, as jobs', 'p-queue'),
    measure: async (contender, context) => 100 * (1 - (await strictApi(contender, context)).share),
  },
  {
    name: 'admission under a limit that has room',
    unit: 'calls/s',
    target: { ratio: 2 },
    contenders: allBut('Bottleneck, minTime', 'BullMQ'),
    async measure({ file, calls = 200_000, ...options }) {
      const { admitter } = await import(`./throttlers/${file}.mjs`);
      const admit = await admitter({ max: 1_000_000, per: 60_000 }, options);
      const start = performance.now();
      const results = await Promise.all(Array.from({ length: calls }, (_, index) => admit(index)));
      const seconds = (performance.now() - start) / 1000;
      assert(results.every((result, index) => result === index * 2));
      return calls / seconds;
    },
  },
  ...['memory', 'PostgreSQL'].map((store) => ({
    name: `${store}: a queue's rate left unused`,
    unit: '%',
    better: 'lower',
    target: { atMost: 5 },
    contenders: ['threadmill'],
    async measure(_, { postgres }) {
      const { shareOfRate } = await import('./rate.mjs');
      return 100 * (1 - (await shareOfRate(await emptyStore(store, postgres), { max: 100, per: 1000 })));
    },
  })),
  ...['Redis', 'PostgreSQL'].map((store) => ({
    name: `${store}: jobs under a generous shared rate, 20 ms round trip`,
    unit: 'jobs/s',
    target: { ratio: 0.7, against: [UNLIMITED] },
    contenders: ['threadmill', UNLIMITED],
    async measure({ unlimited }, { relayPorts, ...servers }) {
      const { drainRate } = await import('./round-trip.mjs');
      const near = await emptyOf(store, servers);
      const far = Object.assign(new URL(near), { port: relayPorts[store] }).href;
      return drainRate(near, far, unlimited ? undefined : { max: 1_000_000, per: '1s' });
    },
  })),
  ...['memory', 'PostgreSQL'].flatMap((store) => [
    slowdown(store, '100,000 keys', 100_000, (drain, keys) => drain([...keys.keys()])),
    slowdown(store, 'behind 100,000 jobs of a throttled key', 30_000, (drain, keys) => drain(keys, 100_000)),
  ]),
  ...['PostgreSQL', 'Redis'].flatMap((store) =>
    freshKey(store, '100,000 throttled jobs from a jobRef', () => Array(100_000).fill('flood'), {
      byName: true,
    }),
  ),
  ...['memory', 'PostgreSQL', 'Redis'].flatMap((store) => [
    ...freshKey(store, '40,000 throttled keys', () => Array.from({ length: 40_000 }, (_, index) => index)),
    {
      name: `${store}: a job in 10,000 queues, against 100`,
      unit: 'times the CPU',
      better: 'lower',
      target: { atMost: 1.5 },
      contenders: ['threadmill'],
      nodeFlags: ['--expose-gc'],
      async measure(_, servers) {
        const { cpuPerJob } = await import('./neighbours.mjs');
        const cpuOf = async (...load) => cpuPerJob(await emptyOf(store, servers), ...load);
        await cpuOf(100, 10_000);
        const usual = await cpuOf(100, 100_000);
        return (await cpuOf(10_000, 100_000)) / usual;
      },
    },
  ]),
];

async function emptyStore(store, server) {
  if (store === 'memory') return store;
  if (store === 'Redis') {
    const { Redis } = await import('ioredis');
    const client = new Redis(server);
    await client.flushall().finally(() => client.disconnect());
    return server;
  }
  const { default: pg } = await import('pg');
  const name = `limits_${crypto.randomUUID().slice(0, 8)}`;
  const client = new pg.Client(server);
  await client.connect();
  await client.query(`CREATE DATABASE ${name}`).finally(() => client.end());
  return new URL(name, server).href;
}

export async function setUp() {
  const { startRedis } = await import('../../test/support/redis.ts');
  const { startPostgres } = await import('../../test/support/postgres.ts');
  const [redis, postgres] = [await startRedis({ volatile: true }), await startPostgres()];
  const { openRelay } = await import('../../test/support/relay.ts');
  const relays = [await openRelay(redis.url), await openRelay(postgres.url)];
  for (const relay of relays) relay.roundTrip = 20;
  const [Redis, PostgreSQL] = relays.map(({ url }) => new URL(url).port);
  return {
    context: { redis: redis.url, postgres: postgres.url, relayPorts: { Redis, PostgreSQL } },
    tearDown: () => Promise.all([...relays.map((relay) => relay.close()), redis.stop(), postgres.stop()]),
  };
}
