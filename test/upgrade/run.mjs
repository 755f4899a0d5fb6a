import { setTimeout as sleep } from 'node:timers/promises';
import { Audit } from './audit.mjs';
import { Crew } from './crew.mjs';
import { FLAWS } from './flaws.mjs';
import { addNewJobs, ORDER_KEYS, startTraffic, tryOldCalls } from './overlap.mjs';
import {
  ALLOWED,
  addLimited,
  Expected,
  fillSample,
  LIMITS,
  OLD_QUEUES,
  QUIET,
  readSample,
  TICK,
} from './sample.mjs';

const QUEUES = [...OLD_QUEUES, 'idle', 'late'];

export async function runUpgrade(url, { migration, release, jobs, drain, flaws, onStep }) {
  const options = { limits: LIMITS, queues: { paused: { concurrency: 1 } }, keep: { count: jobs + 100_000 } };
  const crew = new Crew(release, { ...options, connection: url, lease: '3s' });
  const { starts, errors } = crew;
  const [audit, expected] = [new Audit(), new Expected()];

  onStep('filling');
  const old = await crew.start('old', false);
  await old.call('fillBacklog', jobs);
  const oldWorker = await crew.start('old', OLD_QUEUES);
  await fillSample({ producer: old, expected, audit, starts });
  const before = await readSample(old);
  const stopTraffic = startTraffic(old, expected);
  await sleep(700);

  onStep('migrating');
  const migrationBegan = Date.now();
  const { fresh, took } = await migrate(url, migration, crew, audit);
  for (const flaw of flaws) await FLAWS[flaw](fresh);
  audit.same(before, await readSample(fresh));

  onStep('running both releases');
  await oldWorker.call('openGate', 'finishing');
  await addNewJobs(fresh, expected);
  for (let n = 3; n < 10; n++) await addLimited(fresh, expected, 'b', n);
  await tryOldCalls({ old, fresh, expected, audit });
  await audit.until('the old worker is refused', () =>
    errors.some(({ isEvent, message }) => isEvent && migration.refusal.test(message)),
  );
  const lateStart = await crew.start('old', OLD_QUEUES).catch((error) => error);
  audit.check(
    /Upgrade threadmill/.test(lateStart.message),
    'missing',
    'an old process is refused at its start',
  );
  await crew.start('new', QUEUES);
  await audit.until('the order keys are worked off', async () => {
    const last = await Promise.all(ORDER_KEYS.map((key) => fresh.call('get', `${key} 5`)));
    return last.every(({ state }) => state === 'completed');
  });
  await audit.until('the limit lets jobs start', () => startedOf(starts, 'b').size >= ALLOWED.b);
  const traffic = await stopTraffic();
  await Promise.all([old.kill(), oldWorker.kill()]);

  const releasedAt = Date.now();
  await releaseAll(fresh);
  onStep(drain ? 'running the backlog' : 'reading the backlog');
  audit.backlog(drain ? await runBacklog(crew, audit, jobs) : await fresh.call('backlogAsStored'), jobs);

  // A limit key that the old worker has parked stays so for up to 30 seconds.
  onStep('running the other jobs');
  await audit.until('every job finishes', async () => {
    const { queues } = await fresh.call('stats');
    const busy = QUEUES.filter((name) => name !== 'ticks').map((name) => queues[name]);
    return busy.every((queue) => !queue || queue.waiting + queue.delayed + queue.running === 0);
  });
  await audit.until('the schedule goes on', async () =>
    (await ticksOf(fresh)).some((tick) => tick > releasedAt),
  );
  const records = await fresh.call('records', QUEUES);
  audit.outcomes(expected, records);
  const stored = new Set(records.map(({ id }) => id));
  for (const id of traffic.refused) audit.check(!stored.has(id), 'untrue', `add ${id}`);
  const ticks = await ticksOf(fresh);
  for (const tick of ticks.slice(0, -1))
    audit.check(ticks.includes(tick + TICK), 'lost', `the tick after ${tick}`);
  auditStarts(audit, starts, before, { migrationBegan, releasedAt });

  await crew.stop();

  for (const { release, code, message } of errors) {
    const isRefusal = migration.refusal.test(message) || message === lateStart.message;
    audit.check(
      release === 'old' && code === 'STORE_FAILED' && isRefusal,
      'errors',
      `${release}: ${message}`,
    );
  }
  const figures = {
    Store: migration.name,
    [drain ? 'Backlog, run' : 'Backlog, read back']: jobs,
    'Other jobs acknowledged': expected.size,
    'Migrations killed': migration.kills.length,
    'Milliseconds to migrate': took,
    'Old adds acknowledged meanwhile': traffic.acknowledged,
    'Old adds refused': traffic.refused.length,
    'Longest old add, in milliseconds': traffic.longestWait,
  };
  const told = errors.filter(({ release }) => release === 'old').map(({ message }) => message);
  return {
    figures,
    faults: audit.faults,
    errors: new Set(told.map((text) => text.replace(/ script: .*/, ''))),
  };
}

/** Kills a new process at each point, and then lets one open. The time includes the start of a process, if it needs one. */
async function migrate(url, { kills, inspect }, crew, audit) {
  const store = await inspect(url);
  const migratedAt = (async () => {
    while ((await store.version()) < 2) await sleep(10);
    return Date.now();
  })();
  let since;
  for (const { at, around = (_, kill) => kill(), goesOn } of kills) {
    await around(url, async () => {
      const { signal } = await crew.start('new', false, at).catch((error) => error);
      audit.check(signal === 'SIGKILL', 'missing', `a kill at ${at}`);
    });
    if (goesOn) since = Date.now();
  }
  since ??= Date.now();
  const fresh = await crew.start('new', false);
  const took = Math.max((await migratedAt) - since, 0);
  await store.close();
  return { fresh, took };
}

/** Lets go of all that was held back. */
async function releaseAll(producer) {
  for (const queue of ['paused', 'idle']) await producer.call('resume', queue);
  for (const key of Object.keys(ALLOWED)) await producer.call('limits.set', 'api', key, { max: 100 });
  await producer.call('deadLetters.retry', { queue: 'sample' });
  for (const { id, name, state } of await producer.call('records', QUIET)) {
    if (name === 'echo' && state === 'delayed') await producer.call('update', id, { at: Date.now() });
  }
}

async function ticksOf(producer) {
  const records = await producer.call('records', ['ticks']);
  return records.map(({ id }) => Number(id.split(':')[1])).sort((a, b) => a - b);
}

const startedOf = (starts, key) =>
  new Set(starts.filter(({ name, data }) => name === 'limited' && data.key === key).map(({ id }) => id));

function auditStarts(audit, starts, before, { migrationBegan, releasedAt }) {
  const withSteps = new Set();
  for (const { id, name, queue, data, at, release } of starts.toSorted((a, b) => a.at - b.at)) {
    if (release === 'old') audit.check(!data.isNew && !withSteps.has(id), 'misread', id);
    else if (data.sleeps) withSteps.add(id);
    if (at < migrationBegan || id === 'to retry') continue;
    const state = before.get(id)?.state;
    const isHeld = queue === 'paused' || state === 'dead' || (state === 'delayed' && name === 'echo');
    audit.check(state !== 'completed' && state !== 'cancelled' && !(isHeld && at < releasedAt), 'early', id);
  }
  const early = starts.filter(({ at }) => at < releasedAt);
  for (const [key, allowed] of Object.entries(ALLOWED)) {
    audit.check(startedOf(early, key).size <= allowed, 'early', `limited ${key}`);
  }
  const turns = starts.filter(({ queue }) => queue === 'paused').map(({ data }) => data.turn);
  audit.rising([...new Set(turns)], 'paused, turn');
  for (const key of ORDER_KEYS) {
    const numbers = starts.filter(({ data }) => data.ordered === key).map(({ data }) => data.n);
    audit.rising(numbers, key);
  }
}

async function runBacklog(crew, audit, jobs) {
  const worker = await crew.start('new', ['backlog']);
  const isEmpty = async () => {
    const { waiting, running } = (await worker.call('stats')).queues.backlog;
    return waiting + running === 0;
  };
  await audit.until('the backlog is worked off', isEmpty, 30_000 + jobs);
  return worker.call('backlogAsRun');
}
