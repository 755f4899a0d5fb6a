export const TENANTS = ['a', 'b', 'c'];

/** Only throttled calls use it, so a job that holds another limit cannot deadlock by waiting for it. */
export const CALLS = 'calls';

/** The name of the job that `start`, `stop` and `restart` act on. */
export const ATOMIC = 'atomic';

/**
 * Long round trips, jobs of megabytes, more queues and keys than are looked at in one go, pools of every kind, limits
 * that halt, flow control, batches, and jobs with steps.
 */
export const STRESSES = ['slow', 'huge', 'crowded', 'pooled', 'halting', 'flowing', 'batching', 'stepping'];

const CONNECTIONS = {
  store: { default: 'store' },
  memory: { default: 'memory' },
  sync: { default: 'sync' },
  'store and memory': { default: 'store', second: 'memory' },
  'memory and store': { default: 'memory', second: 'store' },
  'two stores': { default: 'store', second: 'other' },
};

const numbered = (name, count) => Array.from({ length: count }, (_, index) => name + index);

const rateOf = (random) => ({
  max: random.pick([3, 5, 10, 1000]),
  per: random.pick([50, 200, 500, 1000]),
  ...(random.chance(0.2) && { spread: true }),
});

function allowanceOf(random, halting) {
  const kind = random.pick(['rate', 'concurrency', 'both']);
  const breaker = halting &&
    random.chance(0.7) && { failures: random.int(1, 3), for: random.pick([50, 400, 2000]) };
  if (breaker && random.chance(0.25)) return { breaker };
  return {
    ...(breaker && { breaker }),
    ...(kind !== 'concurrency' && rateOf(random)),
    ...(kind !== 'rate' && { concurrency: random.int(1, 3) }),
  };
}

const queueOf = (random) => ({
  ...(random.chance(0.2) && { order: 'fifo' }),
  ...(random.chance(0.3) && { concurrency: random.pick([1, 1, 2, 3]) }),
  ...(random.chance(0.15) && { rate: rateOf(random) }),
  ...(random.chance(0.1) && { maxSize: random.int(3, 10) }),
});

const placeOf = (random) => ({
  ...random.pick([
    { runIn: 'thread' },
    { runIn: 'process' },
    { runIn: 'thread', perThread: random.pick([2, 20]) },
  ]),
  ...(random.chance(0.3) && { pool: 'side' }),
});

function definitionOf(random, name, limits, threadShare, pooled) {
  const use = (name) => ({
    name,
    by: random.chance(0.5) && (name === 'first' ? 'tenant' : random.pick(['tenant', 'endpoint'])),
    costed: random.chance(0.25),
  });
  return {
    name,
    runIn: random.chance(threadShare) ? 'thread' : 'main',
    ...(pooled && random.chance(0.7) && placeOf(random)),
    attempts: random.int(1, 3),
    backoff: random.pick([0, 30, { delay: 100, max: 400 }]),
    limits: limits.filter(() => random.chance(0.5)).map(use),
    ...(random.chance(0.1) && { setUpTakes: random.int(1, 100) }),
  };
}

/**
 * Draws what stays the same through a run. In `calm` weather nothing fails, leases are long and polls are rare,
 * so that no poll makes up for a wake-up that was lost. `stress` names the rare conditions that are to be the rule.
 */
export function drawSetup(random, stress = []) {
  const connections =
    CONNECTIONS[
      random.weighted({
        store: 64,
        memory: 18,
        sync: 2,
        'store and memory': 6,
        'memory and store': 4,
        'two stores': 6,
      })
    ];
  const calm = random.chance(0.35);
  const quickLinks = stress.includes('slow') ? {} : { 0: 2, 2: 4, 20: 3 };
  const roundTrip = Number(random.weighted({ ...quickLinks, 100: 1, 300: 1, 500: 0.2 }));
  const lease = calm ? 120_000 : Math.max(random.pick([1000, 1000, 2000, 4000]), 20 * roundTrip);
  const channel = calm || random.chance(0.75);
  const limits = ['first', 'second'].slice(0, random.int(0, 2));
  const threadShare = random.pick([0, 0.5, 0.5, 1]);
  const names = ['alpha', 'beta', 'gamma'].slice(0, random.int(1, 3));
  const queues = ['default', 'mail', 'video'].slice(0, random.int(1, 3));
  const crowded = random.chance(stress.includes('crowded') ? 1 : 0.04);
  if (crowded) queues.push(...numbered('queue', 70));
  const pooled = random.chance(stress.includes('pooled') ? 1 : 0.25);
  const halting = random.chance(stress.includes('halting') ? 1 : 0.2);
  const setup = {
    stress,
    /** Calls may give order keys, tenants, expiry and debounce, and jobs may be updated. */
    flowing: random.chance(stress.includes('flowing') ? 1 : 0.3),
    /** Limits may have breakers and be paused by hand, and jobs may settle their true costs. */
    halting,
    /** Jobs may run in processes, in a second pool or side by side, and pools may shrink and be recycled. */
    pooled,
    hasPlugin: random.chance(0.3),
    calm,
    /** There are more queues than a step looks at, and more keys than a limit wakes at once. */
    crowded,
    tenants: crowded ? [...TENANTS, ...numbered('tenant', 30)] : TENANTS,
    connections,
    stores: Object.values(connections).filter((to) => to !== 'memory' && to !== 'sync'),
    roundTrip,
    lease,
    /** How long a driver waits for an answer. */
    callTimeout: Math.min(lease, 4000) * random.pick([0.3, 0.6, 1.3]) + 2 * roundTrip,
    pollEvery: calm ? 60_000 : random.pick(channel ? [1000] : [100, 1000]),
    channel,
    /** Whether a driver has one socket, on which calls keep their order. */
    inOrder: random.chance(0.4),
    /** The milliseconds that pass with each reading of a clock, which stand for the speed of the machine. */
    clockStep: random.pick([0.0005, 0.002, 0.02]),
    keep: random.chance(0.1) ? { count: 0 } : undefined,
    queues: Object.fromEntries(queues.map((name) => [name, queueOf(random)])),
    limits: Object.fromEntries([...limits, CALLS].map((name) => [name, allowanceOf(random, halting)])),
    definitions: [
      ...names.map((name) => definitionOf(random, name, limits, threadShare, pooled)),
      { name: ATOMIC, runIn: random.chance(threadShare) ? 'thread' : 'main' },
    ],
  };
  if (random.chance(stress.includes('batching') ? 1 : 0.2)) {
    for (const definition of setup.definitions.filter(({ name }) => name !== ATOMIC && random.chance(0.7)))
      definition.batch = { size: random.pick([1, 2, 3, 8, 50]), wait: random.pick([0, 20, 400]) };
  }
  /** Jobs may have steps, wait for events and run children. They would thin out another stress. */
  setup.stepping = random.chance(stress.includes('stepping') ? 1 : stress.length > 0 ? 0 : 0.15);
  return setup;
}

/** Draws how one process differs from the others. `kind` is `worker`, `partial`, `producer` or `bare`. */
export function drawRole(random, setup, kind) {
  return {
    kind,
    work: kind === 'worker' || (kind === 'partial' && [random.pick(Object.keys(setup.queues))]),
    bare: kind === 'bare',
    threads:
      setup.pooled && random.chance(0.5)
        ? { min: random.int(0, 1), max: random.int(1, 3), idle: random.pick([0, 100, 1000]) }
        : random.int(1, 2),
    recycle: setup.pooled ? random.pick([{}, {}, { jobs: 1 }, { jobs: 5 }, { age: 300 }]) : {},
    hears: ['started', 'retrying', 'progress', 'log'].filter(() => random.chance(0.3)),
    roundTrip: setup.roundTrip * random.pick([1, 1, 1, 0.2]),
    skew: !setup.calm && random.chance(0.2) ? random.pick([-120_000, -700, 700, 120_000]) : 0,
  };
}
