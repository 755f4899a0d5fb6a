import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { BSON, Collection, MongoClient } from 'mongodb';
import { mongodb } from 'threadmill/mongodb';
import { newJob, settlement } from 'threadmill/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startMongodb } from '../../support/mongodb.ts';
import { findProgram } from '../../support/programs.ts';
import { expectSample } from '../../support/stored-sample.ts';
import { STRICT } from './clients.ts';

const HOUR = 3_600_000;
const request = { queue: 'main', names: ['job'], count: 10, caps: new Map(), lease: HOUR };
const many = (label, count, fieldsOf) =>
  Array.from({ length: count }, (_, n) => newJob(label + n, fieldsOf(n)));
const inKey = (id, fields = {}) => newJob(id, { ordered: 'k', ...fields });
const ofTenant = (tenant, key = '') => ({ tenant, group: `${tenant}:${key}` });
const idsOf = (jobs) => jobs.map((job) => job.id);

let server: Awaited<ReturnType<typeof startMongodb>>;
let client: MongoClient;

async function open(database, own = client) {
  const driver = mongodb({ client: own, database });
  onTestFinished(() => driver.close());
  await driver.open();
  return driver;
}

const jobsIn = (database) => client.db(database).collection('threadmill.jobs');
const claimIds = async (driver, changes = {}) => idsOf(await driver.claim({ ...request, ...changes }));
const park = (driver, groups) =>
  driver.settle(
    [],
    groups.map((group) => ({ queue: 'main', group, duration: HOUR })),
  );

async function work(driver, state = 'completed', changes = {}) {
  const jobs = await driver.claim({ ...request, ...changes });
  await driver.settle(
    jobs.map((job) => settlement(job, state)),
    [],
  );
  return idsOf(jobs);
}

/** How many commands were sent, and how many index entries and documents the server examined. */
async function costOf(database, act, own = client) {
  const db = client.db(database);
  await db.collection('system.profile').drop();
  await db.createCollection('system.profile', { capped: true, size: 2 ** 24 });
  await db.setProfilingLevel('all');
  let commands = 0;
  const count = () => commands++;
  own.on('commandStarted', count);
  await act();
  own.off('commandStarted', count);
  await db.setProfilingLevel('off');
  const entries = await db.collection('system.profile').find().toArray();
  const examined = entries.reduce(
    (sum, each) => sum + (each.keysExamined ?? 0) + (each.docsExamined ?? 0),
    0,
  );
  return { commands, examined };
}

describe.runIf(findProgram('mongod', 'MongoDB flow control'))('on a replica set', () => {
  beforeAll(async () => {
    server = await startMongodb({ replicaSet: true });
    client = new MongoClient(server.url, { monitorCommands: true });
  });
  afterAll(async () => {
    await client.close();
    await server.stop();
  });

  describe('order keys', () => {
    test('go to jobs of a transaction, which no worker and no other transaction aborts', async () => {
      const driver = await open('tx');
      await driver.add([inKey('a'), inKey('b')], {});
      const sessions = [client.startSession(), client.startSession(), client.startSession()];
      const [first, second, dropped] = sessions;
      for (const session of sessions) session.startTransaction();
      await driver.add([inKey('never')], { tx: dropped });
      await driver.add([inKey('c')], { tx: first });
      await driver.add([inKey('e'), newJob('free', { ordered: 'l' })], { tx: second });
      expect([...(await work(driver)), ...(await work(driver))]).toEqual(['a', 'b']);
      await driver.poll();
      await driver.add([inKey('f')], { tx: first });
      await Promise.all([second.commitTransaction(), first.commitTransaction(), dropped.abortTransaction()]);
      await driver.poll();
      expect(await jobsIn('tx').countDocuments({ mayPass: { $exists: true } })).toBe(0);
      expect([await work(driver), await work(driver), await work(driver)]).toEqual([
        ['c', 'free'],
        ['e'],
        ['f'],
      ]);
    });

    test("are not taken past a transaction's job by one that is added before the next poll", async () => {
      const driver = await open('committed');
      await client.withSession((tx) => tx.withTransaction(() => driver.add([inKey('a')], { tx })));
      await driver.add([inKey('b')], {});
      expect(await claimIds(driver)).toEqual(['a']);
    });

    test('have one holder each when adders and polls race for them, and the tallies stay true', async () => {
      const drivers = await Promise.all([0, 1, 2, 3].map(() => open('race')));
      const jobsOf = (label) => many(label, 300, (n) => ({ ordered: `${n % 150}` }));
      await Promise.all(drivers.flatMap((each, at) => [each.add(jobsOf(`${at}-`), {}), each.poll()]));
      const holders = await drivers[0].claim({ ...request, count: 1200 });
      expect([holders.length, new Set(holders.map((job) => job.ordered)).size]).toEqual([150, 150]);
      expect(holders.filter((job) => Number(job.id.slice(2)) >= 150)).toEqual([]);
      expect((await drivers[0].records.count()).get('main')).toMatchObject({ blocked: 1050, claimed: 150 });
    });

    test('that are being passed on never look like no work to another process', async () => {
      const [worker, watcher] = await Promise.all([open('watched'), open('watched')]);
      await worker.add(
        many('job', 40, () => ({ ordered: 'k' })),
        {},
      );
      async function drain() {
        for (let done = 0; done < 40; ) done += (await work(worker)).length;
      }
      async function blockedWhenIdle() {
        for (;;) {
          const { waiting, claimed, blocked } = (await watcher.records.count({ brief: true })).get('main');
          if (waiting + claimed === 0) return blocked;
        }
      }
      expect((await Promise.all([blockedWhenIdle(), drain()]))[0]).toBe(0);
    });

    test('do not look like no work when one count misses a holder and the next finds it ended', async () => {
      const [worker, watcher] = await Promise.all([open('missed'), open('missed')]);
      await worker.add([inKey('a'), inKey('b')], {});
      const changes = [{ state: 'unseen' }, { state: 'completed', mayPass: 'stamp', orderKey: '' }];
      const { distinct } = Collection.prototype;
      const spy = vi.spyOn(Collection.prototype, 'distinct').mockImplementation(async function (...call) {
        const $set = changes.shift();
        if ($set) await jobsIn('missed').updateOne({ _id: 'a' }, { $set });
        return distinct.apply(this, call);
      });
      onTestFinished(() => spy.mockRestore());
      expect((await watcher.records.count({ brief: true })).get('main')).toMatchObject({ waiting: 1 });
    });

    test('cost the same behind many blocked jobs and among many keys, and are passed on in sets', async () => {
      const costs = [];
      for (const [keys, jobs] of [
        [200, 600],
        [200, 6000],
        [2000, 6000],
      ]) {
        const name = `keys-${keys}-${jobs}`;
        const driver = await open(name);
        await driver.add(
          many('job', jobs, (n) => ({ ordered: `${n % keys}` })),
          {},
        );
        costs.push(
          await costOf(name, async () => {
            const claimed = await driver.claim({ ...request, count: 200 });
            await driver.settle(
              claimed.map((job) => settlement(job, 'completed', { discard: true })),
              [],
            );
            await driver.records.cancel(claimed.map((_, n) => `job${keys + n}`));
            await driver.poll();
          }),
        );
      }
      for (const { commands, examined } of costs) {
        expect(commands).toBeLessThan(60);
        expect(examined).toBeLessThan(costs[0].examined * 1.5);
      }
    });
  });

  describe('a claim that a rival gets ahead of', () => {
    const LEASE = 1000;

    /** `before` is awaited ahead of each write of leases, and gets its number and its fields. */
    function interfere(database, before) {
      const { updateMany } = Collection.prototype;
      let writes = 0;
      const spy = vi.spyOn(Collection.prototype, 'updateMany').mockImplementation(async function (...call) {
        if (this.dbName === database && call[1].$set?.token) await before(++writes, call[1].$set);
        return updateMany.apply(this, call);
      });
      onTestFinished(() => spy.mockRestore());
      return () => writes;
    }
    const takeAsRival = (database, _id) =>
      jobsIn(database).updateOne({ _id }, { $set: { state: 'claimed' } });

    test('does not chase the jobs that come after it has tried for all there were', async () => {
      const driver = await open('chase');
      await driver.add([newJob('a'), newJob('b')], {});
      const writes = interfere('chase', async (write) => {
        if (write === 1) await Promise.all([takeAsRival('chase', 'a'), driver.add([newJob('c')], {})]);
      });
      expect([await claimIds(driver), writes()]).toEqual([['b'], 1]);
    });

    test('gives leases that have not been running since it began', async () => {
      const driver = await open('slow');
      await driver.add([newJob('a'), newJob('b'), newJob('c')], {});
      let firstEnd = 0;
      interfere('slow', async (write, { leaseEnds }) => {
        if (write > 1) return;
        await takeAsRival('slow', 'a');
        await sleep(LEASE / 2);
        firstEnd = Number(leaseEnds);
      });
      expect(await claimIds(driver, { count: 2, lease: LEASE })).toEqual(['b', 'c']);
      for (const { leaseEnds } of await jobsIn('slow')
        .find({ _id: { $ne: 'a' } })
        .toArray())
        expect(Number(leaseEnds)).toBeGreaterThan(firstEnd + LEASE / 4);
    });

    test('returns a job once, though it was taken back between two rounds', async () => {
      const driver = await open('twice');
      await driver.add([newJob('a'), newJob('b'), newJob('c'), newJob('d'), newJob('e')], {});
      interfere('twice', async (write) => {
        if (write === 1) await takeAsRival('twice', 'a');
        if (write !== 2) return;
        await takeAsRival('twice', 'c');
        await jobsIn('twice').updateOne({ _id: 'b' }, { $set: { state: 'waiting' } });
      });
      expect(await claimIds(driver, { count: 2 })).toEqual(['b', 'd']);
    });
  });

  describe('turns', () => {
    test.each([
      ['plain', undefined],
      ['strict', STRICT],
    ])(
      'read no backlog, and no more among thousands of tenants, for a %s client',
      async (kind, serverApi) => {
        const own = new MongoClient(server.url, { serverApi, monitorCommands: true });
        onTestFinished(() => own.close());
        for (const tenants of [10, 3000]) {
          const name = `turns-${kind}-${tenants}`;
          const driver = await open(name, own);
          await driver.add(
            many('parked', 2000, () => ofTenant('a')),
            {},
          );
          await driver.add(
            many('excepted', 2000, (n) => ofTenant('b', `${n}`)),
            {},
          );
          await driver.add(
            many('mixed', 2000, (n) => ofTenant('c', n < 1990 ? '' : 'open')),
            {},
          );
          await driver.add(
            many('wide', 2000, (n) => ofTenant('d', `${n}`)),
            {},
          );
          await driver.add(
            many('job', 3000, (n) => ofTenant(`t${n % tenants}`)),
            {},
          );
          await park(driver, ['a:', 'c:']);
          const { commands, examined } = await costOf(
            name,
            async () => {
              const ids = await claimIds(driver, { count: 50, except: ['b'] });
              expect([ids.length, ...ids.slice(0, 3)]).toEqual([50, 'mixed1990', 'wide0', 'job0']);
              await driver.poll();
              await driver.flow.tenants({ limit: 10, most: 10 });
              await driver.records.list({ tenant: 'a', states: ['dead', 'blocked'], limit: 10 });
            },
            own,
          );
          expect(commands).toBeLessThan(70);
          expect(examined).toBeLessThan(1500);
        }
      },
    );

    test('take a few commands for hundreds of tenants that each give several jobs', async () => {
      const driver = await open('hundreds');
      await driver.add(
        many('job', 3000, (n) => ofTenant(`t${n % 300}`)),
        {},
      );
      const caps = new Map([['job', 3]]);
      const { commands } = await costOf('hundreds', async () =>
        expect(await claimIds(driver, { count: 1000, caps })).toHaveLength(900),
      );
      expect(commands).toBeLessThan(15);
    });

    /** The seam's rule, a job at a time. */
    function expectedOf(jobs, parked, { names, count, caps, after, except }) {
      const [taken, lastTurns, shares] = [[], new Map(after), new Map()];
      let open = jobs.filter(
        (job) => names.includes(job.name) && !parked.has(job.group) && !except.includes(job.tenant),
      );
      while (taken.length < count && open.length > 0) {
        const priority = Math.max(...open.map((job) => job.priority));
        const equals = open.filter((job) => job.priority === priority);
        const tenants = [...new Set(equals.map((job) => job.tenant))].sort();
        const last = lastTurns.get(priority);
        const tenant = tenants.find((each) => last === undefined || each > last) ?? tenants[0];
        const job = equals.find((each) => each.tenant === tenant);
        taken.push(job.id);
        lastTurns.set(priority, tenant);
        shares.set(job.group, (shares.get(job.group) ?? 0) + 1);
        const isFull = job.group && shares.get(job.group) >= (caps.get(job.name) ?? Infinity);
        open = open.filter((each) => each !== job && !(isFull && each.group === job.group));
      }
      return taken;
    }

    test.each([1, 2, 3])('are exact in backlogs that take several passes (seed %i)', async (seed) => {
      let state = seed;
      const below = (limit) => {
        state = (state * 48_271) % 2_147_483_647;
        return state % limit;
      };
      const pick = (choices) => choices[below(choices.length)];
      const large = ['', 'a', 'm', '\uff5e', '🧵'];
      const tenantOf = () => (below(3) > 0 ? pick(large) : `t${below(120)}`);
      let jobs = many('job', 3000, (n) => {
        const [name, tenant] = [pick(['job', 'job', 'x']), tenantOf()];
        const group = `${name}:${tenant}:${below(n < 2500 ? 60 : 2) > 0 ? 0 : below(5)}`;
        return { name, tenant, group, priority: below(10) > 0 ? 0 : pick([1, 1, 0.5, -1]) };
      });
      const parked = new Set(
        jobs.map((job) => job.group).filter((group) => group.endsWith('0') && !below(60)),
      );
      const driver = await open(`exact${seed}`);
      await driver.add(jobs, {});
      await park(driver, [...parked]);
      for (let round = 0; round < 25; round++) {
        const claim = {
          names: pick([['job', 'x'], ['job']]),
          count: pick([1, 5, 20, 60, 200]),
          caps: new Map(
            pick([
              [],
              [['job', 2]],
              [
                ['x', 1],
                ['job', 10],
              ],
            ]),
          ),
          after: new Map([1, 0.5, 0].filter(() => below(4)).map((priority) => [priority, tenantOf()])),
          except: [pick(large.slice(1)), `t${below(120)}`],
        };
        const ids = await claimIds(driver, claim);
        expect(ids).toEqual(expectedOf(jobs, parked, claim));
        jobs = jobs.filter((job) => !ids.includes(job.id));
      }
    });

    test('leave lines to be counted a page at a time, with and without tenants', async () => {
      const driver = await open('lines');
      const lineOf = (n) => ({ name: n % 2 ? 'job' : 'x', ...ofTenant(['', 'a', 'b'][n % 3], `${n % 4}`) });
      await driver.add(many('job', 60, lineOf), {});
      const lines = [];
      for (let page = { cursor: '' }; page.cursor !== undefined; lines.push(...page.lines))
        page = await driver.records.lines({
          queue: 'main',
          limit: 7,
          most: 100,
          cursor: page.cursor || undefined,
        });
      expect(lines.map((line) => line.jobs)).toEqual(Array(12).fill(5));
      expect(new Set(lines.map((line) => line.group)).size).toBe(12);
    });
  });

  describe('format 1', () => {
    const waiting = { partialFilterExpression: { state: 'waiting' } };
    const OLD_INDEXES = [
      { name: 'ready', key: { queue: 1, name: 1, priority: -1, position: 1, group: 1, _id: 1 }, ...waiting },
      { name: 'groups', key: { queue: 1, name: 1, group: 1, priority: -1, position: 1, _id: 1 }, ...waiting },
    ];

    async function restore(database) {
      const stored = BSON.EJSON.parse(
        readFileSync(new URL('./fixtures/format-1.json', import.meta.url), 'utf8'),
      );
      for (const name in stored) await client.db(database).collection(name).insertMany(stored[name]);
      await jobsIn(database).createIndexes(OLD_INDEXES);
      const db = client.db(database);
      await db.createIndex('threadmill.parks', { until: 1 }, { expireAfterSeconds: 0 });
      await db.createIndex('threadmill.cells', { expiresAt: 1 }, { expireAfterSeconds: 300 });
    }

    test('opens whole wherever its migration was cut off, and its workers can then claim nothing', async () => {
      const data = {
        failCommands: ['createIndexes', 'dropIndexes', 'update'],
        appName: 'victim',
        errorCode: 9001,
      };
      const failPoint = (mode) =>
        client.db('admin').command({ configureFailPoint: 'failCommand', mode, data });
      for (let skip = 0, wasCut = true; wasCut; skip++) {
        const name = `cut${skip}`;
        await restore(name);
        const victim = mongodb({ url: `${server.url}?appName=victim`, database: name });
        await failPoint({ skip });
        wasCut = await victim.open().then(
          () => false,
          () => true,
        );
        await failPoint('off');
        await victim.close();
        const [driver] = await Promise.all([open(name), open(name)]);
        for (const { name: hint } of OLD_INDEXES)
          await expect(jobsIn(name).findOne({ state: 'waiting' }, { hint })).rejects.toThrow(/hint/);
        const format = await client.db(name).collection('threadmill.meta').findOne({ _id: 'format' });
        expect(format.version).toBe(2);
        await expectSample(driver);
        if (!wasCut) expect(skip).toBeGreaterThan(5);
      }
    });

    test('opens though building its indexes outlasts the timeout of a socket', async () => {
      await restore('building');
      const admin = client.db('admin');
      const holdBuilds = (mode) => admin.command({ configureFailPoint: 'hangAfterStartingIndexBuild', mode });
      const asking = [
        { $currentOp: {} },
        { $match: { appName: 'building', 'command.createIndexes': /jobs/ } },
      ];
      const driver = mongodb({
        url: `${server.url}?appName=building&socketTimeoutMS=2000`,
        database: 'building',
      });
      onTestFinished(() => driver.close());
      await holdBuilds('alwaysOn');
      const askedAgain = vi
        .waitFor(
          async () => expect((await admin.aggregate(asking).toArray()).length).toBeGreaterThan(1),
          30_000,
        )
        .finally(() => holdBuilds('off'));
      await Promise.all([driver.open(), askedAgain]);
      await expectSample(driver);
    });

    test('has the add of a producer that died finished for it', async () => {
      const driver = await open('intake');
      const job = {
        name: 'job',
        queue: 'main',
        state: 'waiting',
        priority: 0,
        group: '',
        addedAt: new Date(),
      };
      const entries = ['a', 'b'].map((_id, index) => ({ index, job: { ...job, _id, position: index + 1 } }));
      const part = { _id: 'call:last', call: 'call', last: true, touchedAt: new Date(0), entries };
      await client.db('intake').collection('threadmill.intake').insertOne(part);
      await driver.poll();
      expect(await claimIds(driver)).toEqual(['a', 'b']);
    });

    test('leaves no key stuck when its processes cancel or delete jobs, and cannot revive past one', async () => {
      const driver = await open('old');
      const jobs = jobsIn('old');
      const cancelAsOld = (...ids) =>
        jobs.updateMany({ _id: { $in: ids } }, { $set: { state: 'cancelled', shelf: 'history' } });
      await driver.add(
        [...'abcdef'].map((id) => inKey(id, { hold: true })),
        {},
      );
      await cancelAsOld('b');
      expect(await work(driver)).toEqual(['a']);
      await cancelAsOld('c', 'd');
      await driver.poll();
      expect(await work(driver, 'dead')).toEqual(['e']);
      expect(await jobs.countDocuments({ shelf: 'dead' })).toBe(0);
      await jobs.deleteOne({ _id: 'e', state: 'dead' });
      await driver.poll();
      expect(await work(driver)).toEqual(['f']);
    });
  });
});
