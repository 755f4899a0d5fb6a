// `npm run simulate`. README.md has the flags.
import { fork } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { compileMill } from './bundle.mjs';
import { PLANTED } from './planted.mjs';
import { report, simulate } from './simulate.mjs';
import { STRESSES } from './workload/setup.mjs';

const text = { type: 'string' };
const flag = { type: 'boolean' };
const { values: flags } = parseArgs({
  options: {
    for: text,
    seeds: text,
    seed: text,
    processes: text,
    ignore: text,
    plant: text,
    stress: text,
    trace: flag,
    all: flag,
  },
});

/** A seed that takes this long is in a loop that never reads the clock. */
const LONGEST_SEED = 600_000;

const REPORTS_A_RULE = 8;

const V8_FLAGS = [
  // A later seed needs the bytecode again.
  '--no-flush-bytecode',
  // Nearly all that a seed allocates dies with it, so few collections cost less than many.
  '--min-semi-space-size=64',
  '--max-semi-space-size=64',
  '--initial-old-space-size=400',
  '--single-threaded-gc',
];

/** glibc would otherwise clear each lane's 4 MB of pipes, and never give them back. */
const ENVIRONMENT = { ...process.env, MALLOC_MMAP_THRESHOLD_: String(2 ** 20) };

const options = { ignore: flags.ignore?.split(','), plant: flags.plant, stress: flags.stress?.split(',') };

if (options.stress?.some((each) => !STRESSES.includes(each)))
  throw new Error(`--stress takes some of ${STRESSES.join(', ')}.`);

function wholeNumber(name, usual) {
  if (flags[name] === undefined) return usual;
  if (!/^\d+$/.test(flags[name])) throw new Error(`--${name} takes a whole number.`);
  return Number(flags[name]);
}

function duration(given) {
  const [, number, unit] = /^(\d+(?:\.\d+)?)([smh])$/.exec(given) ?? [];
  if (!unit) throw new Error('--for takes a duration, such as 30s, 10m or 2h.');
  return number * { s: 1000, m: 60_000, h: 3_600_000 }[unit];
}

async function makeRunner(trace) {
  const planted = flags.plant ? PLANTED[flags.plant] : {};
  if (!planted) throw new Error(`--plant takes one of ${Object.keys(PLANTED).join(', ')}.`);
  const code = await compileMill(planted.patch);
  return async (seed) => {
    const { failure, events, time, ledger } = await simulate(code, seed, {
      ...options,
      stress: options.stress ?? planted.stress,
      flaw: planted.flaw,
      trace,
    });
    return { failure, events, time, jobs: ledger.jobs.size };
  };
}

async function replay(seed) {
  const { failure } = await (await makeRunner(flags.trace ? console.log : undefined))(seed);
  console.log(failure ? report(seed, failure, options) : `Seed ${seed} is clean.`);
  return !failure;
}

/** Runs seeds in order from `first`, in child processes. Without `--all` it stops at the first failure. */
async function search(first, count, time) {
  const began = Date.now();
  const totals = { seeds: 0, events: 0, time: 0, jobs: 0 };
  const failures = new Map();
  let next = first;
  const goesOn = () =>
    next < first + count && Date.now() - began < time && (flags.all || failures.size === 0);
  const summary = () =>
    `${totals.seeds} seeds from ${first} in ${Math.round((Date.now() - began) / 1000)} s: ${totals.jobs} jobs, ` +
    `${totals.events} events, ${(totals.time / 3_600_000).toFixed(1)} virtual hours, ${[...failures.values()].flat().length} failed.`;

  async function start() {
    const child = fork(new URL(import.meta.url), process.argv.slice(2), {
      execArgv: V8_FLAGS,
      env: ENVIRONMENT,
    });
    await once(child, 'message');
    return child;
  }

  async function drive() {
    let child = await start();
    while (goesOn()) {
      const seed = next++;
      child.send(seed);
      const [{ failure, ...figures }] = await once(child, 'message', {
        signal: AbortSignal.timeout(LONGEST_SEED),
      }).catch(async () => {
        child.kill('SIGKILL');
        child = await start();
        return [{ failure: { rule: 'spin', message: 'Its process hung or died.', time: 0 } }];
      });
      for (const [name, value] of Object.entries({ ...figures, seeds: 1 })) totals[name] += value;
      if (!failure) continue;
      if ((failures.get(failure.rule)?.length ?? 0) < REPORTS_A_RULE)
        console.log(report(seed, failure, options));
      failures.set(failure.rule, [...(failures.get(failure.rule) ?? []), seed]);
    }
    child.disconnect();
  }

  const progress = setInterval(() => console.log(summary()), 60_000).unref();
  await Promise.all(Array.from({ length: wholeNumber('processes', availableParallelism()) }, drive));
  clearInterval(progress);
  for (const [rule, seeds] of flags.all ? failures : [])
    console.log(`${rule}: ${seeds.length}, such as ${seeds.slice(0, 8).join(' ')}`);
  console.log(summary());
  return failures.size === 0;
}

if (process.send) {
  const run = await makeRunner();
  process.on('message', async (seed) => process.send(await run(seed))).send('ready');
} else {
  const seed = wholeNumber('seed', randomInt(2 ** 40));
  const count = wholeNumber('seeds', flags.for ? Infinity : flags.seed || flags.trace ? 1 : 1000);
  const clean =
    count === 1 ? await replay(seed) : await search(seed, count, flags.for ? duration(flags.for) : Infinity);
  process.exitCode = clean ? 0 : 1;
}
