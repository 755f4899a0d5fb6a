import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InvalidArgumentError, Option, program } from 'commander';
import { register } from 'tsx/esm/api';
import { FLAWS } from './faults.mjs';
import { runChaos } from './run.mjs';
import { STEP_FAULTS } from './steps.mjs';

const NAMES = { sqlite: 'SQLite', postgres: 'PostgreSQL', redis: 'Redis', mongodb: 'MongoDB' };

function aCount(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const options = program
  .name('npm run chaos --')
  .description(
    'Kills producers, workers and a throw-away server, and checks that no acknowledged job is lost or run out of order, and no stored step runs again.',
  )
  .addOption(new Option('--store <name>', 'the store').choices(Object.keys(NAMES)).default('sqlite'))
  .option('--seed <number>', 'decides the jobs, the victims and the calls that fail', aCount, 1)
  .option('--jobs <number>', 'the least number of jobs to have acknowledged', aCount, 10_000)
  .option('--flows <number>', 'the least number of jobs with steps to add beside those', aCount, 300)
  .option(
    '--traps <number>',
    'how many processes are killed or suspended at a point around a step',
    aCount,
    20,
  )
  .option('--kills <number>', 'how many processes get SIGKILL', aCount, 10)
  .option('--links <number>', 'how often a link is made slow, cut or silent', aCount, 8)
  .option('--lease <milliseconds>', 'raise it on a slow machine', aCount, 1000)
  .addOption(
    new Option('--flaw <names...>', 'break the driver, to see the audit fail').choices(Object.keys(FLAWS)),
  )
  .parse()
  .opts();

register();
const { STORES } = await import('../support/stores.ts');
const store = STORES[NAMES[options.store]];
if (!store.installed('The chaos run')) process.exit(2);

// One folder for the server's files and the ledger. PostgreSQL may run as another user, who must pass through it.
const folder = mkdtempSync(join(tmpdir(), 'threadmill-chaos-'));
chmodSync(folder, 0o711);
process.env.TMPDIR = folder;

/** The server and the crew are ended on exit, and the folder goes after them. */
function exit(code) {
  process.once('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  process.exit(code);
}
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => exit(130));
process.on('uncaughtException', (error) => {
  console.error(error);
  exit(1);
});

const server = await store.start();
const onStep = (step) => console.error(`${process.uptime().toFixed(1)} s: ${step}`);
const report = await runChaos(server, { ...options, flaws: options.flaw, onStep }).finally(() =>
  server.stop(),
);

const { lost, stale, unexplained, misordered, overlapping, overflowing, crashes, dead } = report;
const some = (ids) => (ids.length > 0 ? `${ids.length}, such as ${ids[0]}` : 0);
console.table({
  'Jobs acknowledged': report.acknowledged,
  'Jobs with an order key': report.ordered,
  'Starts under a limit': report.limited,
  'Jobs with steps': report.flows,
  'Of those, cancelled': report.cancelled,
  'Steps, waits and checkpoints': report.steps,
  'Events acknowledged': report.events,
  Children: report.children,
  'Processes killed': report.kills,
  'Processes suspended past their lease': report.suspensions,
  'Processes killed or suspended around a step': report.trapped.length,
  'Server crashes': report.restarts,
  'Links made slow, cut or silent': report.links,
  'Calls made to fail': report.failedCalls,
  'Attempts repeated': report.repeats,
  'Outcomes offered and not kept': report.superseded,
  'Steps offered after their lease was lost': report.lateWrites,
  'Jobs that lost two leases or more': report.delayed,
  'Dead letters': dead,
  'Acknowledged jobs lost': some(lost),
  'Stale outcomes accepted': some(stale),
  'Repeats without a lost lease': some(unexplained),
  'Jobs out of order': some(misordered),
  'Jobs claimed while their key was held': some(overlapping),
  'Starts beyond a window': some(overflowing),
  ...Object.fromEntries(Object.entries(STEP_FAULTS).map(([fault, title]) => [title, some(report[fault])])),
  'Processes that ended by themselves': crashes,
});
const ofSteps = Object.keys(STEP_FAULTS).map((fault) => report[fault]);
process.exitCode =
  [lost, stale, unexplained, misordered, overlapping, overflowing, ...ofSteps].flat().length +
    crashes +
    dead >
  0
    ? 1
    : 0;
rmSync(folder, { recursive: true });
