// One producer or worker. It takes orders from the run, and tells it when it is in the midst of something.
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill } from 'threadmill';
import { driverAt, intercept } from '../support/drivers.mjs';
import { addFaults, addPoints, addStepWitness, addWitness, FLAWS } from './faults.mjs';
import { addFlow } from './flows.mjs';
import { note } from './ledger.mjs';
import { randomFrom } from './random.mjs';
import { LIMIT_KEYS, RATE } from './windows.mjs';

/** All producers share the keys and the tenants. */
const KEYS = 100;
const TENANTS = 5;
/** How many jobs in a row get one key. */
const RUN = 3;
/** The share of jobs that are under the limit. */
const LIMITED = 0.1;

const { role, url, seed, lease, flaws } = JSON.parse(process.argv[2]);
const random = randomFrom(`${seed}:${process.env.CHAOS_SEAT}`);
const ofFlows = randomFrom(`${seed}:${process.env.CHAOS_SEAT}:flows`);
const ignore = () => {};
const tell = (message) => process.send(message, ignore);
let stormy = false;
let placed = 0;

async function open() {
  const connection = await driverAt(url);
  for (const flaw of flaws) {
    const { journals = {}, cells = {}, ...methods } = FLAWS[flaw](lease);
    intercept(connection, methods);
    intercept(connection.journals, journals);
    intercept(connection.cells, cells);
  }
  addStepWitness(connection);
  addPoints(connection);
  addFaults(connection, { random, lease, stormy: () => stormy });
  addWitness(connection, () => tell({ busy: true }));
  const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
  const work =
    role === 'worker'
      ? { jobs: new URL('jobs.mjs', import.meta.url), threads: 1, limits: { api: RATE } }
      : { work: false };
  try {
    return await createMill({ connection, lease, logger, keep: { count: 1e9 }, ...work });
  } catch (error) {
    // The server may be restarting.
    if (error.code !== 'STORE_FAILED') throw error;
    return sleep(200).then(open);
  }
}

const someData = () => ({
  takes: random() < 0.02 ? Math.ceil(random() * 20) : 0,
  failsOnce: random() < 0.02,
});

/** Adds jobs in one call, or in a call each. Those with an order key carry their place among this producer's. */
function callsFor(count, { ordered, limited }) {
  const name = (limited ? 'limited ' : '') + (random() < 0.5 ? 'in thread' : 'on main');
  const items = Array.from({ length: count }, () => ({
    ...someData(),
    key: limited ? `key ${Math.floor(random() * LIMIT_KEYS)}` : undefined,
    place: ordered && { key: ordered, producer: process.env.CHAOS_SEAT, number: ++placed },
  }));
  const options = {
    priority: Math.floor(random() * 3),
    delay: random() < 0.1 ? 50 : 0,
    tenant: random() < 0.5 ? `tenant ${Math.floor(random() * TENANTS)}` : undefined,
    ordered,
  };
  return random() < 0.5
    ? [mill.addMany(name, items, options)]
    : items.map((data) => mill.add(name, data, options));
}

/** Gives a third of the jobs order keys, a few to each. Resolves to how many were acknowledged. */
async function addSome(count) {
  const runs = Math.floor(count / 3 / RUN);
  const limited = Math.floor(count * LIMITED);
  const calls = [...callsFor(count - runs * RUN - limited, {}), ...callsFor(limited, { limited: true })];
  for (let run = 0; run < runs; run++) {
    const ordered = `key ${Math.floor(random() * KEYS)}`;
    calls.push(...callsFor(RUN, { ordered, limited: random() < LIMITED }));
  }
  const jobs = (await Promise.allSettled(calls)).flatMap(({ value }) => value ?? []).map(({ id }) => id);
  note({ kind: 'acknowledged', jobs });
  return jobs.length;
}

process.on('disconnect', () => process.exit());
const mill = await open();
mill.on('completed', ({ id, result }) => note({ kind: 'announced', id, result }));
process.on('message', async ({ add = 0, flows = 0, calm, close }) => {
  if (calm) stormy = false;
  if (close) await mill.close().then(() => process.exit());
  for (let left = flows; left > 0; left--)
    void addFlow(mill, { random: ofFlows, lease }).then(() => tell({ escorted: 1 }));
  for (let left = add; left > 0; left -= 200) {
    const tried = Math.min(left, 200);
    tell({ busy: true });
    tell({ tried, acknowledged: await addSome(tried) });
  }
});
stormy = true;
tell({ ready: true });
