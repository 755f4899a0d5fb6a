import { MongoClient } from 'mongodb';
import { mongodb } from 'threadmill/mongodb';
import { type Driver, newJob, settlement } from 'threadmill/testing';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startMongodb } from '../../support/mongodb.ts';
import { findProgram } from '../../support/programs.ts';

const request = { queue: 'main', names: ['job'], count: 1000, caps: new Map(), lease: 600_000 };
const CENTURY = 36_500 * 86_400_000;
const ALL = { count: 0, bytes: 0, age: 0, minAge: 0 };
const NONE = { of: 'history', count: Infinity, bytes: Infinity, age: Infinity, minAge: 0 };
const WRITES = ['bulkWrite', 'updateOne', 'updateMany', 'deleteMany', 'findOneAndUpdate', 'findOneAndDelete'];

const writeOf = (job, texts, fields = {}) => ({
  job,
  entries: Object.entries(texts).map(([number, text]) => ({ number: Number(number), text })),
  drop: [],
  taken: 0,
  resetsAttempts: false,
  resetsLost: false,
  ...fields,
});

const suspension = (job, wake) =>
  settlement(job, 'delayed', { delay: CENTURY, wake: { events: Infinity, children: Infinity, ...wake } });

describe.runIf(findProgram('mongod', 'MongoDB journals'))('journals', () => {
  let server: Awaited<ReturnType<typeof startMongodb>>;
  let client: MongoClient;
  let victimClient: MongoClient;
  let victim: Driver;
  let survivor: Driver;
  /** The victim waits for this before each write, and before it loads texts. */
  let gate: { write?: () => Promise<void> | undefined; load?: () => Promise<void> } = {};

  function gated(collection) {
    for (const method of WRITES) {
      const send = collection[method].bind(collection);
      collection[method] = async (...args) => {
        await gate.write?.();
        return send(...args);
      };
    }
    const find = collection.find.bind(collection);
    collection.find = (filter, options) =>
      options?.projection?.text && gate.load
        ? { toArray: () => gate.load().then(() => find(filter, options).toArray()) }
        : find(filter, options);
    return collection;
  }

  beforeAll(async () => {
    server = await startMongodb();
    client = new MongoClient(server.url, { monitorCommands: true });
    victimClient = new MongoClient(server.url);
    const dbOf = victimClient.db.bind(victimClient);
    victimClient.db = (...args) => {
      const db = dbOf(...args);
      const collectionOf = db.collection.bind(db);
      return Object.assign(db, { collection: (name) => gated(collectionOf(name)) });
    };
    [victim, survivor] = [mongodb({ client: victimClient }), mongodb({ client })];
    await Promise.all([victim.open(), survivor.open()]);
  });
  afterAll(async () => {
    await Promise.all([victim.close(), survivor.close()]);
    await Promise.all([client.close(), victimClient.close()]);
    await server.stop();
  });

  const collection = (name) => client.db().collection(`threadmill.${name}`);
  async function empty() {
    gate = {};
    const names = ['jobs', 'intake', 'tallies', 'journals', 'leftovers'];
    await Promise.all(names.map((name) => collection(name).deleteMany()));
  }
  beforeEach(empty);

  /**
   * Stalls the victim before its first write, then before its second, and so on until `act` gets through. To
   * `meanwhile` it is as good as dead. Then it goes on, and `check` gets what both returned.
   */
  async function atEveryWrite({ arrange, act, meanwhile, check = async (..._) => {} }) {
    for (let skip = 0; ; skip++) {
      await empty();
      const arranged = await arrange();
      let [left, stall, resume] = [skip, (_) => {}, () => {}];
      const stalled = new Promise((resolve) => (stall = resolve));
      const resumed = new Promise<void>((resolve) => (resume = resolve));
      gate.write = () => {
        if (left-- > 0) return undefined;
        stall(true);
        return resumed;
      };
      const acting = act(arranged);
      const wasStalled = await Promise.race([stalled, acting.then(() => false)]);
      const found = await meanwhile(arranged, wasStalled).finally(resume);
      await check(await acting, found);
      if (!wasStalled) return expect(skip).toBeGreaterThan(1);
    }
  }

  async function start(id, fields = {}) {
    await survivor.add([newJob(id, fields)], {});
    return (await survivor.claim(request))[0];
  }
  async function takeOver() {
    await collection('jobs').updateOne(
      { _id: 'a', token: { $exists: true } },
      { $set: { leaseEnds: new Date(0) } },
    );
    await survivor.poll();
    return (await survivor.claim(request))[0];
  }
  const write = async (...args) => expect(await survivor.journals.write([writeOf(...args)])).toEqual([]);
  const post = (driver, ...keys) =>
    driver.journals.post(
      keys.map((key) => ({ id: 'a', key, text: key })),
      1000,
    );
  const pageOf = async (driver = survivor) =>
    (await driver.journals.read([{ id: 'a', afterEntry: 0, afterEvent: 0 }], 2 ** 20))[0];
  const show = (list) => list.map(({ number, text }) => `${number}${text}`).join(' ');
  const entries = async () => show((await pageOf()).entries);
  const events = async () => show((await pageOf()).events);
  const stateOf = async (id) => (await survivor.records.get([id]))[0]?.state;
  const stateAfterPoll = () => survivor.poll().then(() => stateOf('a'));

  async function expectNothingLeft() {
    await survivor.records.trim(NONE);
    expect([
      await collection('journals').distinct('_id'),
      await collection('leftovers').distinct('_id'),
    ]).toEqual([[], []]);
  }

  /** The sweep would make up for a note that is missing, so it is given other journals to look at. */
  async function trimWithoutSweep() {
    const decoys = Array.from({ length: 200 }, (_, n) => ({ journal: `!${decoysMade++}:${n}` }));
    await collection('journals').insertMany(decoys);
    await survivor.records.trim(NONE);
  }
  let decoysMade = 1_000_000;

  test.each([
    ['first', () => survivor],
    ['next', () => victim],
  ])("a stalled worker's %s write is whole or unseen, and harms none of the next holder's", async (_, by) => {
    await atEveryWrite({
      async arrange() {
        const job = await start('a');
        const own = { ...job };
        await by().journals.write([writeOf(by() === victim ? own : job, { 1: 'a', 2: 'b' })]);
        await by().journals.write([writeOf(by() === victim ? own : job, {}, { drop: [2] })]);
        return own;
      },
      act: (job) => victim.journals.write([writeOf(job, { 3: 'old', 4: 'old' }, { drop: [1] })]),
      async meanwhile(_, wasStalled) {
        const job = await takeOver();
        expect(await entries()).toBe(wasStalled ? '1a' : '3old 4old');
        if (!wasStalled) return { lost: [], all: '3old 4old' };
        await write(job, { 2: 'new', 3: 'new' });
        await write(job, { 5: 'new' });
        await write(await takeOver(), { 6: 'last' });
        return { lost: ['a'], all: '1a 2new 3new 5new 6last' };
      },
      async check(lost, expected) {
        expect({ lost, all: await entries() }).toEqual(expected);
        await write(await takeOver(), {});
        expect(await entries()).toBe(expected.all);
      },
    });
  });

  test('a try that was given up is not committed by the next write under the same lease', async () => {
    await atEveryWrite({
      async arrange() {
        const job = await start('a');
        await victim.journals.write([writeOf(job, { 1: 'a' })]);
        return job;
      },
      act: (job) => victim.journals.write([writeOf(job, { 2: 'b', 3: 'c' })]),
      async meanwhile(job, wasStalled) {
        await write(job, { 4: 'd' });
        expect(await entries()).toBe(wasStalled ? '1a 4d' : '1a 2b 3c 4d');
        await write(job, { 2: 'b', 3: 'c' });
      },
      check: async () => expect(await entries()).toBe('1a 2b 3c 4d'),
    });
  });

  test('a loop of checkpoints takes no more room as it goes on, over many leases', async () => {
    let job = await start('a');
    for (let number = 1; number <= 20; number++) {
      await write(job, { [number]: 'x' }, { drop: number > 1 ? [number - 1] : [] });
      if (number % 3 === 0) job = await takeOver();
    }
    expect([await entries(), await collection('journals').countDocuments()]).toEqual(['20x', 2]);
  });

  test.each([1, Infinity])(
    'a read that checkpoints overtake %s times finds one, or says that there is more',
    async (times) => {
      const job = await start('a');
      await write(job, { 1: 'step', 2: 'x' });
      let [last, left] = [2, times];
      gate.load = async () => {
        if (left-- <= 0) return;
        for (const _ of 'ab') await write(job, { [last + 1]: 'x' }, { drop: [last++] });
      };
      const page = await pageOf(victim);
      expect([show(page.entries), page.more]).toEqual(times === 1 ? ['1step 4x', false] : ['1step', true]);
    },
  );

  test('a stalled post leaves no gap, counts once, and wakes the job as soon as it shows', async () => {
    await atEveryWrite({
      async arrange() {
        const job = await start('a');
        await post(survivor, 'p');
        await survivor.settle([suspension(job, { events: 2 })], []);
      },
      act: () => post(victim, 'q', 'r'),
      async meanwhile() {
        const seen = `${await events()} ${await stateAfterPoll()}`;
        expect(['1p delayed', '1p 2q 3r waiting']).toContain(seen);
        expect(await post(survivor, 's', 'r')).toEqual(['posted', 'posted']);
        return seen === '1p delayed' ? '1p 2s 3r 4q' : '1p 2q 3r 4s';
      },
      async check(answers, expected) {
        expect([answers, await events(), await stateOf('a')]).toEqual([
          ['posted', 'posted'],
          expected,
          'waiting',
        ]);
      },
    });
  });

  test.each([
    ['an event', { events: 1 }, () => post(survivor, 'p')],
    ['the end of a child', { children: 1 }, () => survivor.records.cancel(['child'])],
  ])('%s wakes a job whose suspension has stalled', async (_, wake, meet) => {
    await atEveryWrite({
      async arrange() {
        const job = await start('a');
        await write(job, {});
        await survivor.add([newJob('child', { parent: 'a' })], {});
        return job;
      },
      act: (job) => victim.settle([suspension(job, wake)], []),
      async meanwhile() {
        await meet();
        expect(['claimed', 'waiting']).toContain(await stateAfterPoll());
      },
      check: async () => expect(await stateOf('a')).toBe('waiting'),
    });
  });

  async function awaitChild(children) {
    const job = await start('a');
    await write(job, {});
    const child = await start('child', { parent: 'a' });
    await survivor.settle([suspension(job, { children })], []);
    return child;
  }

  test.each([
    ['completed', (child) => victim.settle([settlement(child, 'completed')], [])],
    ['discarded', (child) => victim.settle([settlement(child, 'completed', { discard: true })], [])],
    ['cancelled', () => victim.records.cancel(['child'])],
  ])('a child that is %s by a caller that dies wakes its parent', async (_, act) => {
    await atEveryWrite({
      arrange: () => awaitChild(1),
      act,
      async meanwhile() {
        const expected = (await stateOf('child')) === 'claimed' ? 'delayed' : 'waiting';
        expect(await stateAfterPoll()).toBe(expected);
      },
      check: async () => expect(await stateOf('a')).toBe('waiting'),
    });
  });

  test.each([
    ['completed', (child) => victim.settle([settlement(child, 'completed')], [])],
    ['cancelled', () => victim.records.cancel(['child'])],
  ])('a child that is %s wakes its parent, though a poll of format 1 takes its mark off', async (_, act) => {
    await atEveryWrite({
      arrange: () => awaitChild(1),
      act,
      meanwhile: () => collection('jobs').updateMany({}, { $unset: { mayRelease: true } }),
      check: async () => expect([await stateOf('a'), (await pageOf()).ended]).toEqual(['waiting', 1]),
    });
  });

  test('a child that dies, is revived and ends again counts twice, whoever stalls', async () => {
    await atEveryWrite({
      arrange: () => awaitChild(2),
      act: (child) => victim.settle([settlement(child, 'dead')], []),
      meanwhile: async () => {
        if ((await survivor.records.revive(['child'])).length > 0) await survivor.records.cancel(['child']);
      },
      async check() {
        if ((await stateOf('child')) === 'dead') return expect((await pageOf()).ended).toBe(1);
        expect((await pageOf()).ended).toBeGreaterThanOrEqual(2);
        expect(await stateOf('a')).toBe('waiting');
      },
    });
  });

  const discard = (job) => victim.settle([settlement(job, 'completed', { discard: true })], []);
  const remove = () => victim.records.remove(['a']);

  test.each([
    ['discarded', {}, undefined, discard],
    ['discarded as a child with an order key', { parent: 'p', ordered: 'k' }, undefined, discard],
    ['removed', {}, 'completed', remove],
    ['removed as a dead letter with an order key', { ordered: 'k', hold: true }, 'dead', remove],
    ['trimmed', {}, 'failed', () => victim.records.trim({ of: 'history', ...ALL })],
    ['trimmed as a dead letter', {}, 'dead', () => victim.records.trim({ of: 'dead', ...ALL })],
  ])(
    'a job that is %s keeps its journal or leaves none, wherever the caller dies',
    async (_, fields, state, act) => {
      await atEveryWrite({
        async arrange() {
          const job = await start('a', fields);
          await write(job, { 1: 'a' });
          await post(survivor, 'p');
          if (state) await survivor.settle([settlement(job, state)], []);
          return job;
        },
        act,
        async meanwhile() {
          await survivor.poll();
          await trimWithoutSweep();
          if (await stateOf('a')) expect([await entries(), await events()]).toEqual(['1a', '1p']);
          else expect(await collection('journals').countDocuments({ kind: /./ })).toBe(0);
        },
        async check() {
          await trimWithoutSweep();
          expect(await collection('journals').countDocuments({ kind: /./ })).toBe(0);
          await expectNothingLeft();
        },
      });
    },
  );

  test.each([
    ['write', (job) => victim.journals.write([writeOf(job, { 1: 'old' })])],
    ['post', () => post(victim, 'p')],
  ])('a %s that stalls until its job is deleted leaves nothing', async (_, act) => {
    await atEveryWrite({
      arrange: () => start('a'),
      act,
      async meanwhile() {
        await survivor.records.cancel(['a']);
        await survivor.records.remove(['a']);
        await expectNothingLeft();
      },
      check: expectNothingLeft,
    });
  });

  test('a later job with the same id has none of the journal, and keeps its own through a trim', async () => {
    await write(await start('a'), { 1: 'old' });
    await post(survivor, 'p');
    await collection('jobs').deleteOne({ _id: 'a' });
    const job = await start('a');
    expect(await pageOf()).toBeUndefined();
    await write(job, { 1: 'new' });
    await post(survivor, 'q', 'p');
    // The sweep may have to come round first.
    for (const _ of 'ab') await survivor.records.trim(NONE);
    expect([await entries(), await events()]).toEqual(['1new', '1q 2p']);
    expect(await collection('journals').countDocuments()).toBe(3);
  });

  async function commandsOf(act) {
    const commands = [];
    const note = ({ commandName, command }) => commands.push(`${commandName} ${command[commandName]}`);
    client.on('commandStarted', note);
    await act();
    client.off('commandStarted', note);
    return commands;
  }

  test('the writes of 300 jobs share two commands, and jobs without a journal never touch one', async () => {
    await survivor.add(
      Array.from({ length: 310 }, (_, n) => newJob(`job${n}`)),
      {},
    );
    const jobs = await survivor.claim(request);
    const plain = jobs.splice(300);
    const step = (number) => survivor.journals.write(jobs.map((job) => writeOf(job, { [number]: 'x' })));
    await step(1);
    expect(await commandsOf(() => step(2))).toEqual(['insert threadmill.journals', 'update threadmill.jobs']);
    const ends = plain.map((job, n) => settlement(job, 'completed', { discard: n < 5 }));
    const commands = await commandsOf(async () => {
      await survivor.settle(ends, []);
      await survivor.records.remove(plain.map(({ id }) => id));
    });
    expect(commands).toContain('delete threadmill.jobs');
    expect(commands.filter((command) => /journals|leftovers/.test(command))).toEqual([]);
  });

  test('a trim asks about many parents at once, and the next does not pass over their children again', async () => {
    const trimmer = mongodb({ client });
    await trimmer.open();
    onTestFinished(() => trimmer.close());
    const fields = { name: 'job', queue: 'main', priority: 0, group: '', addedAt: new Date(1) };
    const finished = (n) => ({
      ...fields,
      position: n,
      state: 'completed',
      shelf: 'history',
      size: 0,
      finishedAt: new Date(n),
    });
    const numbers = Array.from({ length: 20_000 }, (_, n) => n + 1);
    await collection('jobs').insertMany([
      ...numbers
        .slice(0, 500)
        .map((n) => ({ ...fields, _id: `parent${n % 500}`, position: n, state: 'delayed' })),
      ...numbers.map((n) => ({ ...finished(n), _id: `child${n}`, parent: `parent${n % 500}` })),
      { ...finished(30_000), _id: 'first' },
    ]);
    const trim = async () =>
      expect(await trimmer.records.trim({ ...NONE, count: 0 })).toMatchObject({ count: 1 });
    expect((await commandsOf(trim)).length).toBeLessThan(50);
    await collection('jobs').insertOne({ ...finished(30_001), _id: 'second' });
    expect((await commandsOf(trim)).filter((command) => command.startsWith('getMore'))).toEqual([]);
  });

  test('a queue in which a million jobs sleep is recounted once an hour', async () => {
    await start('a');
    async function delayedAfter(minutes) {
      const auditedAt = new Date(Date.now() - minutes * 60_000);
      await collection('tallies').updateOne({}, { $set: { 'amounts.delayed': 1_000_000, auditedAt } });
      await survivor.poll();
      return (await collection('tallies').findOne()).amounts.delayed;
    }
    expect([await delayedAfter(30), await delayedAfter(61)]).toEqual([1_000_000, 0]);
  });

  test('no call reads the jobs that sleep, or the entries and events that it does not need', async () => {
    await survivor.add(
      Array.from({ length: 1000 }, (_, n) => newJob(`job${n}`)),
      {},
    );
    const sleepers = await survivor.claim(request);
    await survivor.settle(
      sleepers.map((job) => suspension(job, { events: 1 })),
      [],
    );
    const keys = Array.from({ length: 1000 }, (_, n) => String(n + 1));
    await write(await start('a'), Object.fromEntries(keys.map((key) => [key, 'x'])));
    await post(survivor, ...keys);
    await write(await takeOver(), { 1001: 'x' }, { taken: 1000 });
    await post(survivor, 'p');

    await client.db().setProfilingLevel('all');
    expect((await survivor.poll()).dueIn).toBeGreaterThan(CENTURY - 3_600_000);
    const job = await takeOver();
    await write(job, { 1002: 'x' }, { drop: [1, 900] });
    await write(job, { 1003: 'x' });
    await post(survivor, 'q', '500');
    const queries = [500, Number.MAX_SAFE_INTEGER].map((afterEntry) => ({
      id: 'a',
      afterEntry,
      afterEvent: 500,
    }));
    const pages = await survivor.journals.read(queries, 2);
    await survivor.records.trim(NONE);
    await client.db().setProfilingLevel('off');

    expect(pages.map((page) => show([...page.entries, ...page.events]))).toEqual(['501x 502x', '501501']);
    const profile = client.db().collection('system.profile');
    expect(await profile.countDocuments()).toBeGreaterThan(20);
    const costly = { $or: [{ keysExamined: { $gt: 400 } }, { docsExamined: { $gt: 20 } }] };
    expect(await profile.find(costly).project({ command: 1, planSummary: 1 }).toArray()).toEqual([]);
  });
});
