// Order keys and tenants: beside GroupMQ and graphile-worker, and against threadmill itself at other sizes.
// STORES picks the stores, and SCALE multiplies the sizes. Every job runs on the main thread.
import { chosenStores, STORES, startStores } from '../harness/stores.mjs';
import { addedWait, cancelling, orderedDrain, rate } from './measures.mjs';

const chosen = chosenStores();

const scaled = (size) => Math.ceil(size * Number(process.env.SCALE ?? 1));
const [DRAIN, KEYS, MANY, MILLION] = [30_000, 1000, 100_000, 1_000_000].map(scaled);
/** A smaller one could be over before the other tenant's jobs are. */
const FLOOD = Math.max(MILLION, 100_000);
const text = (number) => number.toLocaleString('en-US');

/** The least share of a rate that counts as the same cost. */
const SAME = 0.8;

const threadmill = { load: () => import('./threadmill.mjs') };
const groupmq = { role: 'peer', store: 'redis', load: () => import('./groupmq.mjs') };
const graphile = { role: 'peer', store: 'postgres', load: () => import('./graphile-worker.mjs') };

/** Its local queue takes one job of each named queue, so order holds. Without it, each job is a query. */
const batched = (size) => ({
  concurrentJobs: 24,
  pollInterval: 50,
  completeJobBatchDelay: 0,
  localQueue: { size },
});

const peers = [
  { name: 'GroupMQ, 1 worker of 500', ...groupmq, workers: 1, concurrency: 500 },
  { name: 'GroupMQ, 16 workers of 16', ...groupmq, workers: 16, concurrency: 16 },
  { name: 'graphile-worker, local queue of 500', ...graphile, settings: batched(500) },
  { name: 'graphile-worker, local queue of 1,000', ...graphile, settings: batched(1000) },
  { name: 'graphile-worker, unbatched', ...graphile, role: 'reference', settings: { concurrentJobs: 4 } },
];

export const contenders = [
  { name: 'threadmill', role: 'ours', ...threadmill, keep: { count: 0 } },
  { name: 'threadmill, history kept', role: 'reference', ...threadmill },
  ...peers,
  { name: '10', role: 'reference', size: 10 },
  { name: text(MANY), role: 'ours', size: MANY },
  { name: 'none blocked', role: 'reference', blocked: 0 },
  { name: `${text(MILLION)} blocked`, role: 'ours', blocked: MILLION },
];

const RATIO_TO_PEER = { redis: 2.5, postgres: 20 };

function scenariosOn(store) {
  const rivals = peers.filter((peer) => peer.store === store).map(({ name }) => name);
  const bySize = { unit: 'jobs/s', contenders: ['10', text(MANY)], target: { ratio: SAME, against: ['10'] } };
  const inMilliseconds = { unit: 'ms', better: 'lower', contenders: ['threadmill'] };
  const all = [
    {
      name: `drain ${text(DRAIN)} jobs in ${text(KEYS)} ordered keys`,
      unit: 'jobs/s',
      contenders: ['threadmill', 'threadmill, history kept', ...rivals],
      target: { ratio: RATIO_TO_PEER[store] },
      measure: (at, contender) => orderedDrain(at, contender, { jobs: DRAIN, keys: KEYS }),
    },
    {
      name: `a small tenant's added wait beside ${text(FLOOD)} jobs`,
      ...inMilliseconds,
      target: { atMost: 50 },
      measure: (at) => addedWait(at, { flood: FLOOD }),
    },
    {
      name: 'rate by number of keys',
      ...bySize,
      measure: (at, { size }) => rate(at, { jobs: 2 * MANY, keys: size }),
    },
    {
      name: 'rate by number of tenants',
      ...bySize,
      measure: (at, { size }) => rate(at, { jobs: 2 * MANY, tenants: size }),
    },
    {
      name: 'rate behind blocked jobs',
      unit: 'jobs/s',
      contenders: ['none blocked', `${text(MILLION)} blocked`],
      target: { ratio: SAME, against: ['none blocked'] },
      measure: (at, { blocked }) => rate(at, { jobs: MANY, keys: KEYS, blocked }),
    },
    {
      name: `cancel a tenant's ${text(MANY)} jobs`,
      ...inMilliseconds,
      measure: async (at) => (await cancelling(at, { jobs: MANY })).time,
    },
    {
      name: 'longest stall of the event loop while cancelling',
      ...inMilliseconds,
      measure: async (at) => (await cancelling(at, { jobs: MANY })).stall,
    },
  ];
  return all.map(({ name, measure, ...rest }) => ({
    ...rest,
    name: `${store}: ${name}`,
    async measure(contender, urls) {
      const url = await STORES[store].empty(urls[store]);
      return measure({ url, filled: () => STORES[store].filled?.(url) }, contender);
    },
  }));
}

export const scenarios = chosen.flatMap(scenariosOn);

export const setUp = () => startStores(chosen);
