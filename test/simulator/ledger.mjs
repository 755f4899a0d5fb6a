import { LimitPauses } from './limit-pauses.mjs';
import { Pauses } from './pauses.mjs';
import { Steps } from './steps.mjs';
import { isFinal } from './store/job.mjs';

/** Slices of it share its memory. */
const PADDING = 'x'.repeat(2 ** 20);

/**
 * What has happened in a world, as it is seen from outside the mill: by callers, by the jobs' own code, and
 * by the stores. It makes no judgement. The checks read it.
 *
 * - A *request* is one item that a caller handed in. Its `tag` travels in the job's data.
 * - A *job* is what the mill made of it, known by its id. Duplicates and reruns share one.
 * - A *claim* is one lease of a job on a store.
 * - A *run* is one call of a job's code. A call of `runBatch` is a run of each of its jobs, and the first *leads* the rest.
 * - A *use* is a call of a job's code, or a throttled call, as limits count it.
 */
export class Ledger {
  requests = [];
  jobs = new Map();
  running = new Set();
  uses = new Set();
  /** The methods of a mill that have been called. */
  methods = new Set();
  /** When a use last began or ended, a job became final, or an item was read. */
  movedAt = 0;
  /** When a mill last closed with a use still under way. */
  abandonedAt = -Infinity;
  /** Until when a job that a halted limit has sent away may stay away. */
  awayUntil = 0;
  hasTenants = false;
  steps = new Steps(this);

  constructor(world) {
    this.world = world;
    this.pauses = new Pauses(world);
    this.limitPauses = new LimitPauses(world);
    for (const event of ['use', 'useEnded', 'final', 'read', 'given']) {
      world.on(event, () => {
        this.movedAt = world.time;
      });
    }
    world.on('call', ({ method, job }) => {
      this.methods.add(method);
      if (method === 'update') job.updated = true;
    });
    world.on('answer', ({ method, member }) => {
      if (method === 'close' && [...this.uses].some((use) => use.member === member))
        this.abandonedAt = world.time;
    });
    world.on('commit', (call) => this.#committed(call));
    world.on('reply', ({ method, answer }) => {
      if (method === 'claim') for (const row of answer) this.claimOf(row).deliveredAt = world.time;
    });
    world.on('event', (member, event, record) => this.#heard(member, event, record));
    world.on('threadEnded', (thread) => {
      thread.endedInEvent = world.events;
      for (const run of this.running) if (run.thread === thread) this.end(run, 'died');
      for (const use of this.uses) if (use.thread === thread) this.endUse(use);
    });
    for (const store of world.stores.values()) {
      store.onExpiry = (row) => this.#endClaim(row, 'lost');
      store.swell = (data) => data + ' '.repeat(/"bulk":(\d+)/.exec(data)?.[1] ?? 0);
    }
  }

  /**
   * `wanted` has a job's `name`, and may have its `steps`, `program`, `tenant`, `endpoint`, `cost` and call `options`. Its data
   * grows by `padding` bytes at the call, and by `bulk` bytes in the store, which costs almost nothing.
   */
  request(member, wanted) {
    const {
      name,
      steps = [{}],
      program,
      tenant = 'a',
      endpoint = 'a',
      cost = 1,
      padding = 0,
      bulk = 0,
      options = {},
      atomic,
      scheduled,
      byJob,
    } = wanted;
    const { definitions, queues } = this.world.setup;
    const definition = definitions.find((each) => each.name === name);
    const queue = options.queue ?? definition.queue ?? 'default';
    const tag = this.requests.length;
    const scope = member.scopeOf(options.connection);
    const ordered = options.ordered ?? (definition.ordered && endpoint);
    const request = {
      ...{ tag, member, definition, queue, steps, program, options, atomic, scheduled, byJob, scope },
      tenant: options.tenant ?? (definition.hasTenants ? tenant : ''),
      orderKey: ordered && `${scope.name} ${queue} key ${ordered}`,
      holds: definition.ordered?.hold,
      priority: queues[queue]?.order === 'fifo' ? 0 : (options.priority ?? 0),
      data: { tag, tenant, endpoint, cost, bulk, padding: padding > 0 ? PADDING.slice(0, padding) : '' },
      calledAt: this.world.time,
      acceptedAt: Infinity,
      job: undefined,
      runs: [],
    };
    this.requests.push(request);
    this.hasTenants ||= request.tenant !== '';
    return request;
  }

  accept(request, id) {
    request.acceptedAt = this.world.time;
    request.job = this.job(id, request);
  }

  /** `request` is the one that made it, if it is new. */
  job(id, request) {
    if (!this.jobs.has(id)) {
      const name = `job ${this.jobs.size + 1}`;
      this.jobs.set(id, { id, name, request, claims: [], runs: [], final: undefined, revivals: 0 });
    }
    return this.jobs.get(id);
  }

  claimOf({ id, token }) {
    return this.jobs.get(id)?.claims.findLast((claim) => claim.token === token);
  }

  begin(thread, data, context, resumedAt) {
    const run = this.#beginRun(thread, data, context.id, [], resumedAt);
    run.use = this.beginUse(thread, run.request.scope, this.chargesOf(run.request), run);
    return run;
  }

  /** The step of the first job says what the call does. Those of the others say only how each ends. */
  beginBatch(thread, items, ids) {
    const runs = [];
    for (const [index, data] of items.entries()) this.#beginRun(thread, data, ids[index], runs);
    const [{ request }] = runs;
    const total = items.reduce((sum, { cost }) => sum + cost, 0);
    const charges = this.chargesOf({ ...request, data: { ...items[0], cost: total } });
    this.world.emit('batch', runs);
    const use = this.beginUse(thread, request.scope, charges, runs[0]);
    for (const run of runs) run.use = use;
    return runs;
  }

  /** `company` has the runs of the same call. */
  #beginRun(thread, data, id, company, resumedAt) {
    const { member } = thread.process;
    const request = this.requests[data.tag];
    const job = this.job(id, request);
    const earlier = job.runs.filter((run) => run.request === request);
    const [leader] = company;
    const step = request.steps[Math.min(earlier.length, request.steps.length - 1)];
    const run = {
      ...{ member, thread, job, request, earlier, company, leader },
      step: leader ? { ...leader.step, ends: step.ends, pause: step.pause, yields: step.yields } : step,
      claim: job.claims.findLast((claim) => claim.member === member && claim.deliveredAt < Infinity),
      startedAt: this.world.time,
      /** When it began to read its stored steps, if it did. */
      resumedAt,
      endedAt: Infinity,
      /** When its code could see that it was told to stop. */
      toldAt: Infinity,
      /** `returned`, `threw`, `suspended` or `died`. */
      outcome: undefined,
      yielded: 0,
    };
    this.world.emit('begin', run);
    request.job ??= job;
    job.runs.push(run);
    request.runs.push(run);
    this.running.add(run);
    company.push(run);
    return run;
  }

  end(run, outcome) {
    if (!this.running.delete(run)) return;
    Object.assign(run, { outcome, endedAt: this.world.time, endedInEvent: this.world.events });
    this.endUse(run.use);
    this.world.emit('end', run);
  }

  /** What a job's start counts against: its limits, and its queue's rate. */
  chargesOf({ definition, queue, scope, data }) {
    const charges = (definition.limits ?? []).map(({ name, by, costed }) =>
      this.charge(scope, { name, key: data[by], cost: costed ? data.cost : 1 }),
    );
    const { rate } = this.world.setup.queues[queue] ?? {};
    if (rate)
      charges.push({ account: `${scope.name} rate of ${queue}`, allowance: rate, cost: 1, places: 0 });
    return charges;
  }

  charge(scope, { name, key = '', cost = 1 }, places = 1) {
    const account = `${scope.name} ${name}${key && `/${key}`}`;
    return {
      account,
      whole: `${scope.name} all of ${name}`,
      allowance: this.world.setup.limits[name],
      cost,
      places,
    };
  }

  /** `run` is given if the use is a job's own. */
  beginUse(thread, scope, charges, run) {
    const use = { thread, member: thread.process.member, scope, charges, run, startedAt: this.world.time };
    // The turn in which a process is killed runs to its end, but nothing in it really happens.
    if (!thread.process.alive) return use;
    this.uses.add(use);
    this.world.emit('use', use);
    return use;
  }

  endUse(use) {
    if (this.uses.delete(use)) this.world.emit('useEnded', use);
  }

  /** A job's state as it becomes final, or nothing as it is revived. */
  setFinal(job, final) {
    Object.assign(job, { final, finalAt: this.world.time });
    if (final) this.world.emit('final', job);
    else job.revivals++;
  }

  #committed({ member, store, method, args, answer, fate }) {
    const { world } = this;
    if (method === 'add') {
      for (const [index, { id, data }] of args[0].entries()) {
        if (answer.some((duplicate) => duplicate.index === index) || !store.jobs.has(id)) continue;
        // A buffer's items have no tag.
        const request = this.requests[/"tag":(\d+)/.exec(data)?.[1]];
        const job = this.job(id, request);
        if (request) request.job ??= job;
      }
    } else if (method === 'claim') {
      for (const { id, token } of answer) {
        const job = this.jobs.get(id);
        const claim = { job, token, member, fate, renewedAt: world.time, deliveredAt: Infinity };
        world.emit('claim', claim);
        job.claims.push(claim);
      }
    } else if (method === 'extend') {
      for (const { job } of args[0]) if (!answer.includes(job.id)) this.claimOf(job).renewedAt = world.time;
    } else if (method === 'settle') {
      const refused = new Set(answer.map(({ id }) => id));
      for (const settlement of args[0]) if (!refused.has(settlement.job.id)) this.#settled(settlement);
    } else if (method === 'cancel') {
      for (const row of answer) {
        this.#endClaim(row, 'cancelled');
        this.setFinal(this.jobs.get(row.id), 'cancelled');
      }
    } else if (method === 'revive') for (const id of answer) this.setFinal(this.jobs.get(id), undefined);
  }

  #settled(settlement) {
    const claim = this.claimOf(settlement.job);
    this.world.emit('outcome', claim, settlement);
    this.#endClaim(settlement.job, settlement.state);
    if (isFinal(settlement))
      this.setFinal(claim.job, settlement.state === 'failed' ? 'dead' : settlement.state);
  }

  #endClaim(row, ending) {
    const claim = this.claimOf(row);
    if (!claim || claim.ending) return;
    Object.assign(claim, { ending, endedAt: this.world.time });
    this.world.emit('claimEnded', claim);
  }

  /** In memory, events are all that shows how a job ended. */
  #heard(_member, event, record) {
    if (event !== 'completed' && event !== 'dead' && event !== 'cancelled') return;
    const request = this.requests[record.data?.tag];
    if (request && !request.scope.store) this.setFinal(this.job(record.id, request), event);
  }
}
