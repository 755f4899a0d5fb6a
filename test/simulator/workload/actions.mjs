import * as calls from './calls.mjs';
import { ATOMIC, CALLS, TENANTS } from './setup.mjs';

export const SCHEDULE = 'tick';

const aborting = (random) => (random.chance(0.1) ? { abortAfter: random.pick([0, 2, 30, 300]) } : {});

/** Calls a method that takes a job's id, for the `target` or one of the latest jobs, if the member can reach it. */
function onSomeJob({ member, random, world, target }, method, act, fits = () => true) {
  const reaches = ({ request }) => request && (request.scope.store || request.member === member);
  const job = random.pick(
    (target ? [target] : [...world.ledger.jobs.values()])
      .filter((job) => reaches(job) && fits(job))
      .slice(-12),
  );
  return job && member.call(method, (mill) => act(mill, job), { job, about: job.name.replace(' ', '-') });
}

/** What the programs in a world do, each with its weight. `member` is open, and may have no definitions. */
export const ACTIONS = {
  add: [
    6,
    ({ member, random, requests, world }) => {
      for (let left = world.setup.crowded ? random.pick([1, 60]) : 1; left > 0; left--)
        calls.add(member, requests.one(), aborting(random));
    },
  ],

  addMany: [
    4,
    ({ member, random, requests, size }) => {
      const items = requests.many(random.int(2, size));
      const { connection } = items[0].options;
      const { delay, ordered, tenant, expiresIn, ...options } = { ...requests.kind().options, connection };
      const onDone = random.chance(0.25) ? requests.one({ name: requests.kind().name, options }) : undefined;
      return calls.addMany(member, items, { onDone, ...aborting(random) });
    },
  ],

  run: [2, ({ member, random, requests }) => calls.run(member, requests.one(), aborting(random))],

  map: [
    1,
    ({ member, random, requests, size }) => {
      const kind = requests.kind();
      delete kind.options.delay;
      const items = Array.from({ length: random.int(2, size) }, () => requests.one(kind));
      return calls.map(member, items, { upTo: random.pick([2, Infinity, Infinity]) });
    },
  ],

  stream: [
    4,
    ({ member, random, requests, world }) => {
      const inMemory = Object.keys(world.setup.connections).filter((name) => !member.scopeOf(name).store);
      if (inMemory.length === 0) return;
      const kind = requests.kind();
      if (world.setup.definitions.find(({ name }) => name === kind.name).batch) return;
      delete kind.options.delay;
      kind.options.connection = random.pick(inMemory);
      const wanted = requests.one(kind);
      delete wanted.program;
      for (const step of wanted.steps) {
        const [count, gap] = [random.pick([0, 0, 1, 16, 40, 150]), random.pick([0, 0, 1, 20])];
        step.streams = { count, gap, bytes: random.pick([0, 5000, count < 100 ? 800_000 : 0]) };
      }
      return calls.stream(member, wanted, {
        ...aborting(random),
        pause: random.pick([0, 0, 1, 15]),
        upTo: random.pick([0, 3, Infinity, Infinity, Infinity]),
        walksAway: kind.options.timeout !== undefined && random.chance(0.5),
      });
    },
  ],

  addKeyed: [
    3,
    ({ member, random, requests, world }) => {
      const { name } = world.setup.definitions[0];
      const onDuplicate = random.pick(['ignore', 'rerun', 'rerun']);
      // A duplicate joins the job with that job's options, so all that share a key are given the same.
      const options = {
        queue: 'default',
        connection: 'default',
        key: random.pick(['k1', 'k2']),
        onDuplicate,
      };
      return calls.add(member, requests.one({ name, options }));
    },
  ],

  addForTenants: [
    3,
    ({ member, random, requests, world }) => {
      if (!world.setup.flowing) return;
      const { name, options } = requests.kind();
      for (const tenant of [undefined, ...TENANTS].filter(() => random.chance(0.7))) {
        const kind = { name, options: { ...options, tenant } };
        calls.addMany(
          member,
          Array.from({ length: random.int(2, 12) }, () => requests.one(kind)),
        );
      }
    },
  ],

  addDebounced: [
    3,
    ({ member, random, requests, world }) => {
      if (!world.setup.flowing) return;
      const options = { queue: 'default', connection: 'default', key: 'd', debounce: random.pick([20, 300]) };
      return calls.add(member, requests.one({ name: world.setup.definitions[0].name, options }));
    },
  ],

  update: [
    2,
    (scene) => {
      const { random, world } = scene;
      if (!world.setup.flowing) return;
      const change = random.pick([{ priority: random.int(-1, 2) }, { at: 0 }]);
      const fits = ({ final, request }) =>
        !final && !request.atomic && !request.options.debounce && !world.setup.queues[request.queue].order;
      return onSomeJob(scene, 'update', (mill, { id }) => mill.update(id, change), fits);
    },
  ],

  pauseTenant: [
    1,
    async ({ member, random, world }) => {
      if (!world.setup.flowing) return;
      const tenant = random.pick(TENANTS);
      await calls.switchTenant(member, 'pause', tenant);
      await world.sleep(random.pick([0, 50, 500, 2500]));
      if (member.isOpen) await calls.switchTenant(member, 'resume', tenant);
    },
  ],

  addWithId: [
    1,
    ({ member, random, requests, world }) => {
      const { keep, definitions } = world.setup;
      // An id is free again once its record is gone, and would then name two jobs in the ledger.
      const id = `${member.scopeOf().name}-${keep ? random.uuid() : random.int(1, 3)}`;
      return calls.add(
        member,
        requests.one({ name: definitions[0].name, options: { queue: 'default', id } }),
      );
    },
  ],

  cancel: [
    3,
    (scene) =>
      onSomeJob(
        scene,
        'cancel',
        (mill, { id }) => mill.cancel(id),
        (job) => !job.final,
      ),
  ],

  result: [1, (scene) => onSomeJob(scene, 'result', (mill, { id }) => mill.result(id))],

  get: [0.5, (scene) => onSomeJob(scene, 'get', (mill, { id }) => mill.get(id))],

  retry: [
    1,
    (scene) => {
      const retry = async (mill, job) => {
        if (job.request.scope.store || job.final !== 'dead')
          return job.request.scope.store && mill.deadLetters.retry(job.id);
        // In memory it may run before the call resolves.
        scene.world.ledger.setFinal(job, undefined);
        if ((await mill.deadLetters.retry(job.id).catch(() => 0)) === 0) job.final ??= 'dead';
      };
      return onSomeJob(scene, 'retry', retry, (job) => job.final === 'dead');
    },
  ],

  pause: [
    1,
    async ({ member, random, world }) => {
      const queue = random.pick([undefined, ...Object.keys(world.setup.queues)]);
      await member.call('pause', (mill) => mill.pause(queue), { queue, about: queue });
      await world.sleep(random.pick([0, 50, 500, 2500]));
      if (member.isOpen) await member.call('resume', (mill) => mill.resume(queue), { queue, about: queue });
    },
  ],

  throttle: [
    1.5,
    ({ member, random, requests }) => {
      if (member.role.bare) return;
      for (let left = random.int(1, 5); left > 0; left--) calls.throttle(member, requests.throttled());
    },
  ],

  setLimit: [
    0.5,
    ({ member, random, world }) => {
      if (member.role.bare) return;
      const name = random.pick(Object.keys(world.setup.limits).filter((each) => each !== CALLS)) ?? CALLS;
      const key = random.pick([undefined, ...TENANTS]);
      const change = world.setup.limits[name].max
        ? { max: random.int(3, 8) }
        : { concurrency: random.int(1, 4) };
      const allowance = random.chance(0.8) ? change : undefined;
      const details = {
        limit: { name, key },
        allowance,
        about: `${name}/${key} ${JSON.stringify(allowance)}`,
      };
      return member.call('limits.set', (mill) => mill.limits.set(name, key, allowance), details);
    },
  ],

  pauseLimit: [
    2,
    async ({ member, random, world }) => {
      if (member.role.bare || !world.setup.halting) return;
      const limit = {
        name: random.pick(Object.keys(world.setup.limits)),
        key: random.pick([undefined, '', ...TENANTS]),
      };
      const lasts = random.pick([0, 50, 1500, 5000]);
      await calls.switchLimit(member, 'pause', limit);
      await world.sleep(lasts);
      if (member.isOpen) await calls.switchLimit(member, 'resume', limit);
    },
  ],

  atomic: [
    1,
    ({ member, random }) => {
      const method = random.pick(['start', 'start', 'restart', 'stop']);
      if (method === 'stop') return member.call('stop', (mill) => mill.stop(ATOMIC));
      const steps = [{ takes: random.pick([20, 300, 1200]), by: random.pick(['awaiting', 'working']) }];
      return calls.startAtomic(member, method, { name: ATOMIC, steps });
    },
  ],

  schedule: [
    0.4,
    ({ member, random, requests, world }) => {
      const { name: scope, inline } = member.scopeOf();
      if (inline) return;
      const wanted = requests.one(
        { name: world.setup.definitions[0].name, options: { queue: 'default' } },
        1,
      );
      // Each tick rewrites the schedule, and a process on a slower link must be able to remove it in between.
      const every = Math.max(random.pick([200, 700]), 8 * world.setup.roundTrip);
      const timing = { every, overlap: random.pick(['skip', 'allow']) };
      // A job with steps may take longer than a tick, and they would pile up.
      if (timing.overlap === 'allow') delete wanted.program;
      wanted.steps = wanted.steps.filter(({ ends }) => ends !== 'killing');
      return calls.schedule(member, wanted, { id: `${scope}-${SCHEDULE}`, ...timing });
    },
  ],

  buffer: [
    1,
    ({ member, random }) => {
      const buffer = (mill) => mill.buffer('items');
      const items = Array.from({ length: random.int(1, 4) }, () => random.uuid());
      const method = random.pick(['push', 'push', 'take', 'poll']);
      if (method === 'push') return member.call('push', (mill) => buffer(mill).push(...items), { items });
      return member.call('take', async (mill) =>
        method === 'take' ? buffer(mill).take(items.length) : [(await buffer(mill).poll(300)) ?? []].flat(),
      );
    },
  ],

  idle: [
    0.7,
    ({ member, random, world }) => {
      const queue = random.pick([undefined, ...Object.keys(world.setup.queues)]);
      return member.call('idle', (mill) => mill.idle(queue), { queue, about: queue });
    },
  ],

  stats: [0.5, ({ member }) => member.call('stats', (mill) => mill.stats())],

  close: [
    0.7,
    async ({ member, random }) => {
      member.close(random.pick([undefined, 0, 100, 1000]));
      if (random.chance(0.7)) member.leave();
    },
  ],

  leave: [0.3, ({ member }) => member.leave()],
};
