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

const beside = chosen.flatMap((store) =>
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

const SLEEPERS = Number(process.env.SLEEPERS ?? 100_000);

const AT_SCALE = [
  ['the time of step 5,000 over that of step 500', 'times', 'lateOverEarly'],
  ['from an event to the result, after 5 steps', 'ms', 'resume', 5],
  ['from an event to the result, after 5,000 steps', 'ms', 'resume', 5000],
  ['a parent of 100,000 children', 'ms', 'family', 100_000],
  ["an idle worker's CPU a second, with no sleeping job", 'ms', 'idleCpu', 0],
  [
    `an idle worker's CPU a second, with ${SLEEPERS.toLocaleString('en-US')} sleeping jobs`,
    'ms',
    'idleCpu',
    SLEEPERS,
  ],
];

const alone = chosen.flatMap((store) =>
  AT_SCALE.map(([name, unit, measure, size]) => ({
    name: `${store}: ${name}`,
    unit,
    better: 'lower',
    contenders: ['threadmill'],
    measure: async (_, urls) =>
      (await import('./scale.mjs'))[measure](await STORES[store].empty(urls[store]), size),
  })),
);

export const scenarios = [...beside, ...alone];

export const setUp = () => startStores(chosen);
