// Steps beside DBOS and OpenWorkflow, which need PostgreSQL. STORES adds other stores, for threadmill alone.
import assert from 'node:assert/strict';
import { chosenStores, STORES, startStores } from '../harness/stores.mjs';
import { sumOf } from './workload.mjs';

const chosen = chosenStores(['postgres']);

const threadmill = { load: () => import('./threadmill.mjs') };
const dbos = { role: 'peer', load: () => import('./dbos.mjs') };

export const contenders = [
  { name: 'threadmill', role: 'ours', ...threadmill },
  { name: 'threadmill, in threads', role: 'reference', ...threadmill, threads: true },
  { name: 'DBOS', ...dbos },
  { name: 'DBOS, 40 connections', ...dbos, pool: 40 },
  { name: 'OpenWorkflow', role: 'peer', load: () => import('./openworkflow.mjs') },
];

/** Steps a second, from the first call to the last result, after a fifth as many jobs to warm up. */
async function rate(url, contender, { jobs, steps, atOnce }) {
  const { runAll, close } = await (await contender.load()).open(url, atOnce, contender);
  await runAll(Math.ceil(jobs / 5), steps);
  const start = performance.now();
  const results = await runAll(jobs, steps);
  const seconds = (performance.now() - start) / 1000;
  assert.deepEqual(results, Array(jobs).fill(sumOf(steps)));
  await close();
  return (jobs * steps) / seconds;
}

const SHAPES = [
  { name: '200 jobs at once, ten steps each', jobs: 2000, steps: 10, atOnce: 200, ratio: 20 },
  { name: 'one job of 500 steps', jobs: 1, steps: 500, atOnce: 1, ratio: 1 },
];

export const scenarios = chosen.flatMap((store) =>
  SHAPES.map(({ name, ratio, ...shape }) => ({
    name: `${store}: ${name}`,
    unit: 'steps/s',
    contenders: contenders
      .filter(({ role }) => role !== 'peer' || store === 'postgres')
      .map(({ name }) => name),
    target: store === 'postgres' ? { ratio } : undefined,
    measure: async (contender, urls) => rate(await STORES[store].empty(urls[store]), contender, shape),
  })),
);

export const setUp = () => startStores(chosen);
