import { Programs } from './programs.mjs';
import { ATOMIC, CALLS, TENANTS } from './setup.mjs';

/** Draws jobs for one run. Each run has only some of the `traits`, so that the rarer ones are not drowned out. */
export class Requests {
  constructor(random, setup) {
    this.random = random;
    this.setup = setup;
    const some = (share) => (random.chance(0.5) ? share : 0);
    this.traits = {
      priority: some(0.4),
      delay: some(0.2),
      failure: some(0.3),
      hang: some(0.12),
      long: some(0.2),
      child: some(0.15),
      retire: setup.pooled ? some(0.05) : 0,
      throttle: some(0.2),
      charge: setup.halting ? some(0.5) : 0,
      large: some(0.1),
      ordered: setup.flowing ? some(0.7) : 0,
      tenant: setup.flowing ? some(0.8) : 0,
      expiry: setup.flowing ? some(0.3) : 0,
      huge: random.chance(setup.stress.includes('huge') ? 1 : 0.02) ? 0.4 : 0,
      kill: setup.calm || setup.stores.length === 0 ? 0 : some(some(0.05)),
    };
    if (setup.stepping) {
      this.traits.program = random.pick([0.3, 0.7]);
      this.programs = new Programs(this);
    }
  }

  has(trait) {
    return this.random.chance(this.traits[trait]);
  }

  /** The name and options that the jobs of one call share. */
  kind() {
    const { random, setup } = this;
    const { name } = random.pick(setup.definitions.filter((each) => each.name !== ATOMIC));
    const options = {
      queue: random.pick(Object.keys(setup.queues)),
      connection: random.pick(Object.keys(setup.connections)),
      ...(this.has('priority') && { priority: random.int(-1, 2) }),
      ...(this.has('delay') && { delay: random.pick([5, 100, 700]) }),
      ...(this.has('hang') && { timeout: random.pick([30, 300]), grace: random.pick([0, 50, 250]) }),
      ...(this.has('ordered') && { ordered: random.pick(['o1', 'o2']) }),
      ...(this.has('tenant') && { tenant: random.pick(setup.tenants) }),
      ...(this.has('expiry') && { expiresIn: random.pick([5, 60, 800]) }),
    };
    return { name, options };
  }

  one(kind = this.kind(), depth = 0) {
    const { random } = this;
    const wanted = {
      ...kind,
      tenant: random.pick(this.setup.tenants),
      endpoint: random.pick(TENANTS),
      cost: random.int(1, 3),
      steps: [],
    };
    if (this.has('huge')) wanted.bulk = random.pick([1, 5]) * 2 ** 20;
    if (this.has('large')) wanted.padding = random.pick([3000, 3000, 50_000]);
    while (wanted.steps.length < 3 && (this.has('failure') || this.has('kill'))) {
      wanted.steps.push({ ...this.#step(wanted, depth), ...this.failure() });
    }
    wanted.steps.push(this.#step(wanted, depth));
    if (this.programs?.fits(kind) && this.has('program')) wanted.program = this.programs.draw(kind, depth);
    return wanted;
  }

  many(count) {
    const kind = this.kind();
    return Array.from({ length: count }, () => this.one(kind));
  }

  /** A throttled call. Within a job that has limits, it takes the job's own first one or that of calls. */
  throttled(wanted) {
    const { random, setup } = this;
    const [own] = setup.definitions.find(({ name }) => name === wanted?.name)?.limits ?? [];
    const any = {
      name: random.pick(own ? [CALLS] : Object.keys(setup.limits)),
      key: random.pick(['', ...TENANTS]),
    };
    const { name, key } = own && random.chance(0.5) ? { name: own.name, key: wanted[own.by] } : any;
    return {
      limit: { name, ...(key && { key }), cost: random.pick([1, 1, 2]) },
      takes: random.pick([1, 10, 80]),
      ...(random.chance(0.15) && { pause: random.pick([20, 300]) }),
    };
  }

  #step(wanted, depth) {
    const { random } = this;
    const step = {};
    if (wanted.options.timeout && random.chance(0.4)) {
      step.takes = wanted.options.timeout * random.pick([0.9, 1, 1.5, 4]);
    } else if (this.has('long'))
      step.takes = random.pick([150, 400, 1500, this.setup.calm ? 1500 : 1.6 * this.setup.lease]);
    else if (random.chance(0.6)) step.takes = random.pick([1, 3, 10, 40]);
    if (step.takes) step.by = random.weighted({ awaiting: 4, working: 3, ignoring: 1, spinning: 1 });
    else if (random.chance(0.5)) step.ticks = random.int(1, 20);
    if (random.chance(0.15)) step.reports = true;
    if (this.has('retire')) step.retires = true;
    if (depth === 0 && this.has('child')) step.adds = this.one(this.kind(), 1);
    if (this.has('throttle')) step.throttles = this.throttled(wanted);
    else if (this.has('charge')) step.charges = random.pick([0, 0.5, 1, 3]);
    if (this.has('large')) step.yields = 3000;
    return step;
  }

  failure() {
    const { random, traits } = this;
    const ends = random.weighted({
      throwing: 5,
      permanent: 1,
      deferring: 3,
      exiting: 1,
      killing: traits.kill && 1,
    });
    return ends === 'deferring' ? { ends, pause: random.pick([10, 100, 600, 2500]) } : { ends };
  }
}
