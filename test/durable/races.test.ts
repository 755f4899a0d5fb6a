// Orders of events that are the same on every store, brought about by holding up a driver's calls.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { StoreError } from 'threadmill';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { driverAt, intercept } from '../support/drivers.mjs';
import { failureOf, gate, mainJob, openMill } from '../support/mill.ts';
import { STORES } from '../support/stores.ts';
import { eventually, forkWorker } from './worker.ts';

const server = await STORES.SQLite.start();
afterAll(() => server.stop());

/** The trail of a suspect that was on trial when a process died. */
const TRIED = JSON.stringify({ trials: 1 });

/** Makes the waiting jobs of these names lose two leases, as two crashes would. */
async function makeSuspects(url, names, trail?) {
  const driver = await driverAt(url);
  await driver.open();
  for (const _ of [1, 2]) {
    const jobs = await driver.claim({ queue: 'default', names, count: 1000, caps: new Map(), lease: 1 });
    await driver.extend(
      jobs.map((job) => ({ job, startedAt: 0, trail })),
      1,
    );
    await eventually(async () => expect((await driver.poll()).ready).not.toEqual([]));
  }
  await driver.close();
}

test('an add that is never answered rejects with the id under which it may be stored', async () => {
  const connection = intercept(await driverAt(await server.fresh()), {
    async add(add, ...args) {
      await add(...args);
      throw new StoreError('The reply was lost.', { transient: true });
    },
  });
  const mill = await openMill({ connection, work: false });
  const error = await failureOf(mill.add('job', 1));
  expect(error).toMatchObject({ code: 'ADD_UNCERTAIN', cause: { message: 'The reply was lost.' } });
  expect((await mill.list()).jobs).toMatchObject([{ id: error.id, data: 1 }]);
});

test('a worker whose outcomes are held up claims no more, and those that come too late are refused', async () => {
  const url = await server.fresh();
  const [offered, late] = [gate(), gate()];
  onTestFinished(late.open);
  const connection = intercept(await driverAt(url), {
    async settle(settle, ...args) {
      offered.open();
      await late.opened;
      return settle(...args);
    },
  });
  let runs = 0;
  const slow = await openMill({ connection, lease: 200, jobs: mainJob('job', () => ++runs) });
  const heard = [];
  slow.on('completed', (record) => heard.push(record));
  const handle = await slow.add('job');
  await offered.opened;
  await sleep(600);
  const other = await openMill({ connection: url, jobs: mainJob('job', () => 'other') });
  expect(await other.result(handle.id)).toBe('other');
  late.open();
  await slow.idle();
  expect([runs, heard, await handle.result()]).toEqual([1, [], 'other']);
});

test('a read of the pauses that is answered late does not undo a pause', async () => {
  const connection = await driverAt(await server.fresh());
  const [read, answer, polled] = [gate(), gate(), gate()];
  const mill = await openMill({ connection, jobs: mainJob('echo', (data) => data) });
  let stage = 'writing';
  intercept(connection.cells, {
    async swap(swap, changes) {
      if (changes[0].key !== 'pauses') return swap(changes);
      stage = 'stale';
      await read.opened;
      return swap(changes);
    },
    async read(readCells, which) {
      if (which[0] !== 'pauses' || stage === 'writing') return readCells(which);
      if (stage === 'next') return polled.open() ?? new Promise(() => {});
      stage = 'next';
      const stale = await readCells(which);
      read.open();
      return answer.opened.then(() => stale);
    },
  });
  await mill.pause('mail');
  answer.open();
  await polled.opened;
  const { id } = await mill.add('echo', 1, { queue: 'mail' });
  await mill.run('echo');
  expect(await mill.get(id)).toMatchObject({ state: 'waiting' });
});

test('the many jobs that died with a poison job run side by side', async () => {
  const url = await server.fresh();
  await (await openMill({ connection: url, work: false })).addMany('meet', Array(500).fill(0));
  await makeSuspects(url, ['meet']);
  const met = gate();
  let started = 0;
  const mill = await openMill({
    connection: url,
    jobs: mainJob('meet', () => (++started < 10 ? met.opened : met.open())),
  });
  await mill.idle();
  expect(started).toBe(500);
});

test("a suspect that was tried before does not start until the last one's outcome is stored", async () => {
  const url = await server.fresh();
  await (await openMill({ connection: url, work: false })).addMany('note', [1, 2]);
  await makeSuspects(url, ['note'], TRIED);
  const order = [];
  const connection = intercept(await driverAt(url), {
    async settle(settle, settlements, parks) {
      await sleep(50);
      const refusals = await settle(settlements, parks);
      if (settlements.some(({ state }) => state === 'completed')) order.push('stored');
      return refusals;
    },
  });
  await (await openMill({ connection, jobs: mainJob('note', () => order.push('ran')) })).idle();
  expect(order).toEqual(['ran', 'stored', 'ran', 'stored']);
});

test('a suspect on its last trial is not given up for what other jobs do', async () => {
  const url = await server.fresh();
  const mill = await openMill({ connection: url, work: false });
  const innocent = await mill.add('nap', { takes: 300 });
  await makeSuspects(url, ['nap'], JSON.stringify({ trials: 2 }));
  await mill.addMany('poison', [1, 2, 3]);
  const jobs = fileURLToPath(new URL('fixtures/poison.mjs', import.meta.url));
  await forkWorker({ connection: url, jobs }).exited;
  expect(await mill.get(innocent.id)).toMatchObject({ state: 'completed' });
});

test('a last trial that its rate holds back holds up no other queue', async () => {
  const url = await server.fresh();
  const queues = { default: { rate: { max: 1, per: '1h' } } };
  const jobs = [mainJob('suspect', () => {}), mainJob('other', () => 'ran')];
  const first = await openMill({ connection: url, jobs, queues });
  await first.run('other');
  await first.close();
  await (await openMill({ connection: url, work: false })).add('suspect');
  await makeSuspects(url, ['suspect'], JSON.stringify({ trials: 2 }));
  const onTrial = gate();
  const connection = intercept(await driverAt(url), {
    extend(extend, ...args) {
      onTrial.open();
      return extend(...args);
    },
  });
  const mill = await openMill({ connection, jobs, queues });
  await onTrial.opened;
  expect(await mill.run('other', undefined, { queue: 'elsewhere' })).toBe('ran');
});

test('atomic jobs that never end all run again after two crashes', async () => {
  const url = await server.fresh();
  const running = new Set();
  const end = gate();
  onTestFinished(end.open);
  const jobs = ['one', 'two'].map((name) => mainJob(name, () => running.add(name) && end.opened));
  const producer = await openMill({ connection: url, work: false, jobs });
  for (const job of jobs) await producer.start(job);
  await makeSuspects(url, ['one', 'two'], TRIED);
  await openMill({ connection: url, jobs, lease: 500 });
  await eventually(() => expect(running.size).toBe(2));
});

test('a permit that is granted while its mill closes is given back', async () => {
  const url = await server.fresh();
  const [asked, tornDown] = [gate(), gate()];
  const connection = await driverAt(url);
  const limits = { api: { concurrency: 1 } };
  const jobs = [
    mainJob('limited', () => {}, { limit: 'api' }),
    mainJob('last', () => {}, { setup() {}, teardown: tornDown.open }),
  ];
  const mill = await openMill({ connection, jobs, limits });
  await mill.run('last');
  intercept(connection.cells, {
    async swap(swap, changes) {
      asked.open();
      await tornDown.opened;
      await sleep(20);
      return swap(changes);
    },
  });
  await mill.add('limited');
  await asked.opened;
  await mill.close({ timeout: 0 });
  const other = await openMill({ connection: url, limits });
  expect(await other.limits.list()).toMatchObject([{ running: 0 }]);
});
