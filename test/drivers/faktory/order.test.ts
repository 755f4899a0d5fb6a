import { expect, test, vi } from 'vitest';
import { gate, JOBS, mainJob, openMill } from '../../support/mill.ts';
import { stateIn } from '../broker/state.ts';
import { fakeFaktory } from './server.ts';

const state = stateIn();
const work = ['critical', 'default', 'bulk'];
const TEN = Array.from({ length: 10 }, (_, index) => index);

test.each([
  ['without state', () => ({})],
  ['with state', () => ({ state: state.fresh() })],
])('a queue is fetched from only when those before it in work are empty, %s', async (_, more) => {
  const fake = await fakeFaktory();
  const options = { connection: fake.url, ...more() };
  const producer = await openMill({ ...options, work: false });
  for (const queue of work.toReversed()) await producer.addMany('echo', TEN, { queue });
  const reserved = vi.spyOn(fake.working, 'set');
  const worker = await openMill({ ...options, jobs: JOBS, threads: 1, work });
  const ran = [];
  worker.on('completed', ({ queue }) => ran.push(queue));
  await vi.waitFor(() => expect(ran).toHaveLength(30), 30_000);
  // A job that a busy worker gives back is fetched again.
  const queues = new Map(reserved.mock.calls.map(([, job]) => [job.custom.threadmill.id, job.queue]));
  expect([...queues.values()]).toEqual(work.flatMap((queue) => TEN.map(() => queue)));
  expect([ran.toSorted(), worker.errors]).toEqual([[...queues.values()].sort(), []]);
});

test('an earlier queue that is at its concurrency holds up no other', async () => {
  const connection = (await fakeFaktory()).url;
  const producer = await openMill({ connection, work: false });
  await producer.addMany('stuck', TEN, { queue: 'critical' });
  await producer.add('other', 7);
  const [ran, ending] = [gate(), gate()];
  const jobs = [mainJob('stuck', () => ending.opened), mainJob('other', ran.open)];
  await openMill({ connection, jobs, work, queues: { critical: { concurrency: 1 } } });
  expect(await ran.opened).toBe(7);
  ending.open();
});
