import { describe, expect, test } from 'vitest';
import { eventually, memory, open, sharedStores, startProcess } from '../schedules/stores.js';

const HOST = 'test/schedules/fixtures/host.mjs';
const jobs = 'test/mill/fixtures/fan-in/jobs.mjs';
const onDone = { job: 'total' };
const shared = await sharedStores('Fan-in on PostgreSQL');

const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);
const sumOfSquares = (count) => (count * (count + 1) * (2 * count + 1)) / 6;

async function opened(connection, options = {}) {
  const reports = [];
  const services = { tell: (report) => void reports.push(report) };
  const mill = await open({ connection, jobs, threads: 1, keep: { count: 0 }, services, ...options });
  return { mill, reports };
}

test('a follow-up in a thread reads children whose results are together above the limit on data', async () => {
  const { mill, reports } = await opened('memory');
  await mill.addMany('blob', Array(260).fill(2 ** 20), { onDone: { job: 'weigh' } });
  await mill.idle();
  expect(reports).toEqual([260 * 2 ** 20]);
});

describe.each([memory, ...shared])('on $store', ({ empty }) => {
  test('the follow-up runs once, after retries and crashes, and sees dead children too', async () => {
    const { mill, reports } = await opened(await empty());
    await mill.addMany('square', [2, 'flaky', 'dead', 'crash', 3], { onDone });
    await mill.idle();
    expect(reports).toEqual([{ sum: 13, states: { completed: 4, dead: 1 } }]);
  });

  test('a job can fan out on the only thread, to no children or to more than a page of them', async () => {
    const { mill, reports } = await opened(await empty());
    for (const count of [0, 1200]) await mill.add('split', upTo(count)).then(() => mill.idle());
    expect(reports).toEqual([
      { sum: 0, states: {} },
      { sum: sumOfSquares(1200), states: { completed: 1200 } },
    ]);
  });

  test('children outlast keep for a follow-up that is retried', async () => {
    const { mill, reports } = await opened(await empty());
    await mill.addMany('square', upTo(3), { onDone: { ...onDone, data: { failFirst: true } } });
    await mill.idle();
    expect(reports).toEqual([{ sum: 14, states: { completed: 3 } }]);
  });

  test('cancelling or removing the last child releases the follow-up', async () => {
    const { mill, reports } = await opened(await empty());
    const [first, second] = await mill.addMany('square', upTo(2), { delay: '1h', onDone });
    await mill.remove(first.id);
    await second.cancel();
    await eventually(() => expect(reports).toEqual([{ sum: 0, states: { cancelled: 1 } }]));
  });
});

test('100,000 children are all joined, and are let go once the follow-up has ended', async () => {
  const { mill, reports } = await opened('memory', { keep: { count: 10 } });
  await mill.addMany('square', upTo(100_000), { onDone });
  await mill.idle();
  expect(reports).toEqual([{ sum: sumOfSquares(100_000), states: { completed: 100_000 } }]);
  await eventually(async () => expect((await mill.list()).jobs).toHaveLength(10));
});

test.each(shared)('on $store the follow-up runs once though workers are killed', async ({ empty }) => {
  const options = { connection: await empty(), jobs, lease: '1s', keep: { count: 0 } };
  const messages = [];
  const worker = () => startProcess(HOST, options, (message) => messages.push(message));
  const producer = await open({ connection: options.connection, work: false });
  await producer.addMany('slow square', upTo(60), { onDone });
  for (let kills = 0; kills < 2; kills++) {
    const before = messages.length;
    const { kill } = await worker();
    await eventually(() => expect(messages.length).toBeGreaterThan(before + 3));
    await kill();
  }
  await Promise.all([worker(), worker()]);
  await producer.idle();
  const reports = () => messages.filter((message) => !message.child);
  await eventually(() => expect(reports()).toEqual([{ sum: sumOfSquares(60), states: { completed: 60 } }]));
});
