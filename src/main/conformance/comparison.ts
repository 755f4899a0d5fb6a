import assert from 'node:assert/strict';
import type { Refusal } from '../drivers/driver.js';
import { isFinal, type NewJob, type StoredJob } from '../drivers/stored-job.js';
import { ranked } from './case.js';
import { JournalProbe } from './journal-probe.js';
import { Model } from './model.js';
import { assertSameItems, type Probe } from './probe.js';
import { family, HOUR, idsOf, journalWrite, newJob, settlement } from './samples.js';

const QUEUES = ['main', 'main', 'other'];
const NAMES = ['job', 'x'];
const OUTCOMES = [
  'completed',
  'completed',
  'failed',
  'dead',
  'dead',
  'waiting',
  'waiting',
  'retrying',
] as const;
const TENANTS = ['', 'a', 'b', 'bb', 'c'];
const ORDER_KEYS = ['o1', 'o2', 'o3', 'o4'];
const GAUGES = ['blocked', 'delayed', 'retrying', 'waiting', 'claimed', 'dead'] as const;

const summary = (job: StoredJob): string =>
  `${job.id} ${job.state} ${job.data} ${job.attempts} ${job.priority}`;
const describe = ({ id, reason }: Refusal): string => `${id} ${reason}`;

/** Makes the same random calls on a driver and on the model, and compares every answer. */
class Comparison {
  readonly #model = new Model();
  #held: StoredJob[] = [];
  #serial = 0;

  constructor(
    private readonly store: Probe,
    private seed: number,
    private readonly withFlow: boolean,
    private readonly journal?: JournalProbe,
  ) {}

  async run(steps: number): Promise<void> {
    const { add, claim, settle, park, change, compare } = this;
    const calls = [add, add, claim, claim, settle, settle, park, change, change, compare];
    if (this.withFlow) calls.push(this.update, claim, settle);
    if (this.journal) calls.push(this.suspend, this.suspend, this.post, this.post, this.post, claim);
    for (let step = 0; step < steps; step++) await this.#pick(calls).call(this);
    await this.compare();
  }

  async add(): Promise<void> {
    const [parent, ...children] = [0, 1, 2].map(() => `${this.#serial++}`);
    const jobs =
      this.#below(6) === 0
        ? family(`${parent}`, children)
        : Array.from({ length: 1 + this.#below(6) }, () => this.#job());
    const expected = this.#model.add(jobs);
    assert.deepEqual(await this.store.add(jobs), expected);
  }

  async claim(): Promise<void> {
    const request = {
      queue: this.#pick(QUEUES),
      names: this.#pick([NAMES, NAMES, ['x']]),
      count: 1 + this.#below(8),
      caps: new Map(NAMES.map((name) => [name, 1 + this.#below(3)])),
      bytes: this.store.driver.traits.durable ? this.#pick([undefined, 1 + this.#below(12)]) : undefined,
      ...(this.withFlow && {
        after: new Map(
          [this.#pick([0, 0, 1]), 0.5].map((priority) => [priority, this.#pick([...TENANTS, 'ab'])]),
        ),
        except: this.#pick([undefined, [], ['a'], ['b', 'c']]),
      }),
    };
    const jobs = await this.store.claim(request);
    assert.deepEqual(jobs.map(summary), this.#model.claim(request).map(summary));
    this.#held.push(...jobs);
  }

  async settle(): Promise<void> {
    const jobs = this.#held.splice(this.#below(3), 8);
    const settlements = jobs.map((job) => {
      const state = this.#pick(OUTCOMES);
      return settlement(job, state, { discard: isFinal(state) && !job.parent && this.#below(4) === 0 });
    });
    const expected = settlements.flatMap((each) => this.#model.settle(each));
    const refusals = await this.store.driver.settle(settlements, []);
    assertSameItems(refusals.map(describe), expected.map(describe));
    this.#keepHeld(jobs, expected);
  }

  async suspend(): Promise<void> {
    const jobs = this.#held.splice(this.#below(3), 3);
    if (jobs.length === 0) return;
    const lost = await this.journal?.journals.write(jobs.map((job) => journalWrite(job, [])));
    const settlements = jobs.map((job) =>
      settlement(job, 'delayed', { wake: { events: this.#below(3), children: Infinity } }),
    );
    const expected = settlements.flatMap((each) => this.#model.settle(each));
    assertSameItems(lost ?? [], idsOf(expected.filter(({ reason }) => reason === 'lost')));
    assertSameItems((await this.store.driver.settle(settlements, [])).map(describe), expected.map(describe));
    this.#keepHeld(jobs, expected);
    await this.store.poll();
  }

  #keepHeld(jobs: readonly StoredJob[], refusals: readonly Refusal[]): void {
    const rerun = idsOf(refusals.filter(({ reason }) => reason === 'rerun'));
    this.#held.push(...jobs.filter(({ id }) => rerun.includes(id)));
  }

  async post(): Promise<void> {
    const { jobs } = this.#model;
    const ids = idsOf([...jobs.filter((job) => job.wakeAt), ...jobs.slice(-3)]);
    const posts = [0, 1, 2].map(() => ({
      id: this.#pick([...ids, '0']),
      key: `${this.#below(5)}`,
      text: '',
    }));
    const expected = posts.map(({ id, key }) => this.#model.post(id, key, 3));
    assert.deepEqual(await this.journal?.journals.post(posts, 3), expected);
    await this.store.poll();
  }

  async park(): Promise<void> {
    const [queue, group] = [this.#pick(QUEUES), this.#group(this.#pick(NAMES), this.#tenant())];
    const duration = this.#pick([0, 0, HOUR]);
    this.#model.parked[duration > 0 ? 'add' : 'delete'](`${queue} ${group}`);
    await this.store.park(group, duration, queue);
  }

  async change(): Promise<void> {
    const method = this.#pick(['cancel', 'revive', 'remove'] as const);
    const jobs = this.#model.jobs.filter((job) => method !== 'revive' || job.state === 'dead').slice(-30);
    if (jobs.length === 0) return;
    const { id } = this.#pick(jobs);
    const changed = await this.store.records[method]([id]);
    assert.equal(changed.length, Number(this.#model[method](id)), `${method} ${id}`);
  }

  async update(): Promise<void> {
    const jobs = this.#model.jobs.slice(-40);
    if (jobs.length === 0) return;
    const { id, name, tenant, wakeAt } = this.#pick(jobs);
    const change = {
      id,
      priority: this.#pick([undefined, 0, 1]),
      data: this.#pick([undefined, '', `${this.#serial++}`]),
      group: this.#pick([undefined, this.#group(name, tenant)]),
      // The contract leaves open whether a Wake outlasts a wait that is cut short.
      delay: wakeAt ? undefined : this.#pick([undefined, 0, 0, HOUR]),
    };
    assert.deepEqual(await this.store.flow.update([change]), this.#model.update(change) ? [id] : []);
  }

  async #compareFlow(): Promise<void> {
    const { store } = this;
    const { jobs } = this.#model;
    const counted = (names: string[]) =>
      [...new Set(names)].map((name) => `${name} ${names.filter((each) => each === name).length}`).sort();
    const unfinished = jobs.filter((job) => job.tenant && !isFinal(job.state));
    assert.deepEqual(await store.backlogs('tenants'), counted(unfinished.map((job) => job.tenant)));
    const behind = jobs.filter((job) => job.ordered && job.state === 'blocked');
    assert.deepEqual(
      await store.backlogs('keys'),
      counted(behind.map((job) => `${job.queue} ${job.ordered}`)),
    );
    const tenant = this.#pick(TENANTS.slice(1));
    assert.deepEqual(
      await store.list({ tenant }),
      idsOf(jobs.filter((job) => job.tenant === tenant)).reverse(),
    );
    const key = { queue: this.#pick(QUEUES), ordered: this.#pick(ORDER_KEYS) };
    assert.equal((await store.list(key))[0], this.#model.firstInOrder(key)?.id);
  }

  async compare(): Promise<void> {
    const { jobs } = this.#model;
    assert.deepEqual(await this.store.list({ limit: 200 }), idsOf(jobs).reverse());
    assertSameItems((await this.store.records.get(idsOf(jobs))).map(summary), jobs.map(summary));
    if (this.withFlow) await this.#compareFlow();
    const [counts, { ready }] = [await this.store.records.count(), await this.store.poll()];
    for (const queue of new Set(QUEUES)) {
      const inState = (state: string) => jobs.filter((job) => job.queue === queue && job.state === state);
      for (const state of GAUGES) assert.equal(counts.get(queue)?.[state] ?? 0, inState(state).length, state);
      const times = inState('waiting').map((job) => job.addedAt);
      const oldest = counts.get(queue)?.oldestWaiting ?? 0;
      // A job that an update has made due counts from then, which the model does not know.
      if (!this.withFlow) {
        assert.ok(times.length > 0 ? times.includes(oldest) : oldest === 0);
        assert.ok(oldest <= Math.min(...times.slice(0, 16)));
      }
      assert.equal(
        ready.find((each) => each.queue === queue)?.priority,
        this.#model.claimable(queue)[0]?.priority,
      );
    }
  }

  #job(): NewJob {
    const name = this.#pick(NAMES);
    const serial = this.#serial++;
    const tenant = this.#tenant();
    const job = newJob(`${serial}`, {
      name,
      queue: this.#pick(QUEUES),
      tenant,
      group: !tenant && this.#below(2) === 0 ? '' : this.#group(name, tenant),
      priority: this.#pick([0, 0, 0, 1, -1, 0.5]),
      key: this.#pick(['', '', `k${this.#below(12)}`]),
      rerun: this.#below(2) === 0,
      data: `${serial}`,
      addedAt: 1 + serial,
      ...(this.#below(12) === 0 && { state: 'delayed', delay: HOUR }),
    });
    if (!this.withFlow) return job;
    const debounces = job.key && job.rerun && this.#below(4) === 0;
    return {
      ...job,
      ...(this.#below(3) === 0 && { ordered: this.#pick(ORDER_KEYS), hold: this.#below(3) === 0 }),
      ...(debounces && { state: 'delayed', delay: HOUR, debounce: 2 * HOUR }),
    };
  }

  #tenant(): string {
    return this.withFlow ? this.#pick(TENANTS) : '';
  }

  #group(name: string, tenant: string): string {
    return `${name}${this.#below(3)}${tenant}`;
  }

  #below(limit: number): number {
    this.seed = (this.seed * 48_271) % 2_147_483_647;
    return this.seed % limit;
  }

  #pick<T>(choices: readonly T[]): T {
    return choices[this.#below(choices.length)] as T;
  }
}

export const comparison = [1, 2, 3].flatMap((seed) => [
  ranked(`random calls get the answers of a plain model (seed ${seed})`, (store) =>
    new Comparison(store, seed, false).run(300),
  ),
  ranked(
    `random calls with order keys, tenants and updates get the answers of a plain model (seed ${seed})`,
    (store) => new Comparison(store, seed, true).run(400),
    'flow',
  ),
  ranked(
    `random calls with events and waking get the answers of a plain model (seed ${seed})`,
    (store) => new Comparison(store, seed, Boolean(store.driver.flow), new JournalProbe(store)).run(250),
    'journals',
  ),
]);
