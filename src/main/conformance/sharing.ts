import assert from 'node:assert/strict';
import { has } from '../drivers/features.js';
import { always, type Connect, shared } from './case.js';
import { assertSameItems, type Probe, until } from './probe.js';
import { family, HOUR, idsOf, newJob, newJobs, settlement } from './samples.js';

/** Six callers: on two instances if the store is durable, or else on the one. */
async function rivals(connect: Connect): Promise<[Probe, Probe, ...Probe[]]> {
  const first = await connect();
  const second = first.driver.traits.durable ? await connect() : first;
  return [first, second, first, second, first, second];
}

const racing = (name: string, body: (stores: [Probe, Probe, ...Probe[]]) => Promise<void>) =>
  shared(undefined, name, async (connect) => body(await rivals(connect)));

async function drain(store: Probe, count: number): Promise<string[]> {
  const done: string[] = [];
  for (let jobs = await store.claim({ count }); jobs.length > 0; jobs = await store.claim({ count })) {
    const settlements = jobs.map((job) => settlement(job, 'completed'));
    assert.deepEqual(await store.driver.settle(settlements, []), []);
    done.push(...idsOf(jobs));
  }
  return done;
}

export const sharing = [
  always('a driver describes its store', async ({ driver: { traits } }) => {
    assert.ok(traits.label.length > 0 && traits.maxBytes > 0 && traits.pollEvery > 0);
  }),

  shared('durable', 'many instances can open an empty store at once', async (connect) => {
    const stores = await Promise.all(Array.from({ length: 6 }, connect));
    await Promise.all(stores.map((store, index) => store.add(newJob(`${index}`))));
    await stores[0]?.expectCounts({ waiting: 6 });
  }),

  shared('durable', 'jobs, leases, parks, counts and cells outlive their instance', async (connect) => {
    const before = await connect();
    await before.add(newJobs('j', 3), newJob('parked', { group: 'g', key: 'k' }));
    await before.work('completed');
    const leased = await before.claimOne();
    await before.park('g', HOUR);
    await before.driver.cells.swap([{ key: 'a', value: '1' }]);
    await before.close();
    const after = await connect();
    assert.deepEqual(await after.add(newJob('new'), newJob('x', { key: 'k' })), [{ index: 1, id: 'parked' }]);
    await after.poll();
    assert.deepEqual(await after.claimIds(), ['j2', 'new']);
    assert.deepEqual(await after.settle(leased, 'completed'), []);
    await after.expectCounts({ added: 5, completed: 2 });
    assert.equal((await after.driver.cells.read(['a'])).values.get('a'), '1');
  }),

  racing('no job goes to two claims, and none is missed', async (stores) => {
    const levels = has(stores[0].driver.traits, 'priority') ? 3 : 1;
    const jobs = Array.from({ length: 600 }, (_, index) =>
      newJob(`${index}`, { priority: index % levels, group: index % 2 ? `g${index % 7}` : '' }),
    );
    await stores[0].add(jobs);
    const done = await Promise.all(stores.map((store, index) => drain(store, 5 + index * 4)));
    assertSameItems(done.flat(), idsOf(jobs));
    await stores[1].expectCounts({ completed: 600, waiting: 0, claimed: 0 });
  }),

  racing('jobs added while others drain are all claimed', async (stores) => {
    const turns = async (store: Probe, index: number) => {
      for (let turn = 0; turn < 10; turn++) {
        await store.add(newJob(`${index} ${turn}`, { group: turn % 2 ? 'g' : '' }));
        await drain(store, 2);
      }
    };
    await Promise.all(stores.map(turns));
    await drain(stores[0], 100);
    await stores[0].expectCounts({ added: 60, completed: 60 });
  }),

  racing('of racing adds with one key or id, one wins and the rest learn of it', async (stores) => {
    for (let round = 0; round < 5; round++) {
      const keyed = stores.map((store, index) => store.add(newJob(`${round} ${index}`, { key: `${round}` })));
      const holders = idsOf((await Promise.all(keyed)).flat());
      assert.deepEqual(holders, Array(5).fill((await stores[0].list({ name: 'job', key: `${round}` }))[0]));
      const same = await Promise.all(stores.map((store) => store.add(newJobs(`same ${round} `, 3))));
      assert.equal(same.flat().length, 15);
    }
    await stores[1].expectCounts({ added: 20, waiting: 20 });
  }),

  racing('racing children release their parent once', async (stores) => {
    await stores[0].add(family('parent', idsOf(newJobs('j', 60))));
    const done = await Promise.all(stores.map((store) => drain(store, 2)));
    assert.equal(done.flat().filter((id) => id === 'parent').length, 1);
    await stores[1].expectCounts({ blocked: 0, completed: 61 });
  }),

  racing('of a racing cancel and settlement, exactly one wins', async ([worker, other]) => {
    await worker.add(newJobs('j', 30));
    for (const job of await worker.claim()) {
      const [refused, cancelled] = await Promise.all([
        worker.settle(job, 'completed'),
        other.records.cancel([job.id]),
      ]);
      assert.equal(refused.length, cancelled.length);
      await other.expect(job.id, { state: cancelled.length > 0 ? 'cancelled' : 'completed' });
    }
  }),

  racing('a rerun that races a settlement is never lost', async ([worker, other]) => {
    for (let round = 0; round < 20; round++) {
      await worker.add(newJob(`old ${round}`, { key: 'k' }));
      const job = await worker.claimOne();
      const rerun = newJob(`new ${round}`, { key: 'k', data: '2', rerun: true });
      const [, refused] = await Promise.all([other.add(rerun), worker.settle(job, 'completed')]);
      if (refused.length > 0) await worker.settle(job, 'waiting');
      const next = await worker.claimOne();
      assert.equal(next.data, '2');
      await worker.settle(next, 'completed');
    }
  }),

  racing('racing swaps lose no update', async (stores) => {
    const addFive = async ({ driver: { cells } }: Probe) => {
      for (let added = 0; added < 5; ) {
        const expect = (await cells.read(['n'])).values.get('n') ?? null;
        if (await cells.swap([{ key: 'n', expect, value: `${Number(expect) + 1}` }])) added++;
      }
    };
    await Promise.all(stores.map(addFive));
    assert.equal((await stores[0].driver.cells.read(['n'])).values.get('n'), '30');
  }),

  shared('durable', 'racing polls count a lost lease once', async (connect) => {
    const stores = await rivals(connect);
    await stores[0].add(newJobs('j', 50));
    await stores[0].claim({ lease: 20 });
    await Promise.all(stores.map((store) => store.pollUntil('j49', 'waiting')));
    await stores[1].poll();
    assert.deepEqual(
      (await stores[1].claim()).map((job) => job.lost),
      Array(50).fill(1),
    );
  }),

  shared('channel', 'hints reach another instance, sent alone or with an add', async (connect) => {
    const [sender, receiver] = await rivals(connect);
    const heard = new Set<string | undefined>();
    await receiver.driver.channel?.listen((hint) => heard.add(hint));
    const hint = `it's "🧵" \\ ${'x'.repeat(6900)}`;
    let round = 0;
    await until('both hints arrive', async () => {
      sender.driver.channel?.send(hint);
      await sender.driver.add([newJob(`${round++}`)], { hint: 'added' });
      return heard.has(hint) && heard.has('added');
    });
  }),
];
