// threadmill on a standalone MongoDB beside Agenda, which deletes finished jobs. threadmill always waits for
// the journal; Agenda is shown both so and with its default, which does not. JOBS sets the size of a drain.
import { MongoClient } from 'mongodb';
import { adders, addToStart, bulkAdd, drain, fill } from '../postgres/measures.mjs';

const JOBS = Number(process.env.JOBS ?? 20_000);

const threadmill = { store: 'mongodb', load: () => import('../postgres/queues/threadmill.mjs') };
const agenda = { load: () => import('./agenda.mjs'), concurrency: 100, processEvery: 1000, share: 0.1 };

export const contenders = [
  { name: 'threadmill', role: 'ours', ...threadmill, keep: { count: 0 } },
  { name: 'threadmill, history kept', role: 'reference', ...threadmill },
  { name: 'Agenda', role: 'peer', ...agenda, journal: true },
  { name: 'Agenda, no journal wait', role: 'reference', ...agenda, journal: false },
];

const adding = { unit: 'jobs/s', contenders: ['threadmill', 'Agenda', 'Agenda, no journal wait'] };
const sizeFor = ({ share = 1 }) => Math.ceil((JOBS * share) / 1000) * 1000;

export const scenarios = [
  {
    name: 'drain',
    unit: 'jobs/s',
    target: { ratio: 2 },
    measure: onQueue(async (queue, contender) => {
      await fill(queue, sizeFor(contender));
      return drain(queue, sizeFor(contender), contender);
    }),
  },
  { name: 'bulk add', ...adding, measure: onQueue((queue, contender) => bulkAdd(queue, sizeFor(contender))) },
  { name: '100 concurrent adders', ...adding, measure: onQueue((queue) => adders(queue, 100)) },
  { name: 'add to start, idle', ...adding, unit: 'ms', better: 'lower', measure: onQueue(addToStart) },
];

export async function setUp() {
  const { startMongodb } = await import('../../test/support/mongodb.ts');
  const server = await startMongodb();
  return { context: { url: server.url }, tearDown: () => server.stop() };
}

/** Each measurement starts on an empty database. */
function onQueue(measure) {
  return async (contender, { url }) => {
    const client = new MongoClient(url);
    await client.db().dropDatabase();
    await client.close();
    const queue = await (await contender.load()).open(url, contender);
    const figure = await measure(queue, contender);
    await queue.close();
    return figure;
  };
}
