import { InvalidArgumentError, Option, program } from 'commander';
import { register } from 'tsx/esm/api';
import { FLAWS } from './flaws.mjs';
import { buildRelease, RELEASE } from './release.mjs';
import { runUpgrade } from './run.mjs';
import { MIGRATIONS } from './stores.mjs';

function aSize(text) {
  if (!/^\d+$/.test(text) || Number(text) < 10) throw new InvalidArgumentError('It must be 10 or more.');
  return Number(text);
}

const stores = Object.keys(MIGRATIONS);
const options = program
  .name('npm run upgrade --')
  .description(
    `Fills a throw-away store with release ${RELEASE}, migrates it under that release's running processes, kills the migration, and checks that no job is lost, changed or out of order.`,
  )
  .addOption(new Option('--store <names...>', 'the stores').choices(stores).default(stores))
  .option('--jobs <number>', 'the backlog, beside the jobs in every other state', aSize, 2000)
  .option('--no-drain', 'read the backlog back instead of running it')
  .addOption(new Option('--flaw <names...>', 'do harm, to see the audit fail').choices(Object.keys(FLAWS)))
  .parse()
  .opts();

register();
const { STORES } = await import('../support/stores.ts');
const { setup } = await import('../support/run-folder.ts');
if (!options.store.every((store) => STORES[MIGRATIONS[store].name].installed('The upgrade'))) process.exit(2);

const removeFolder = setup();

/** Servers and members are ended on exit, and the folder goes after them. */
function exit(code) {
  process.once('exit', removeFolder);
  process.exit(code);
}
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => exit(130));
process.on('uncaughtException', (error) => {
  console.error(error);
  exit(1);
});

const release = buildRelease();
let failed = false;
for (const store of options.store) {
  const migration = MIGRATIONS[store];
  const onStep = (step) => console.error(`${process.uptime().toFixed(1)} s, ${migration.name}: ${step}`);
  const server = await STORES[migration.name].start();
  const settings = { ...options, flaws: options.flaw ?? [], migration, release, onStep };
  const { figures, faults, errors } = await runUpgrade(await server.fresh(), settings);
  await server.stop();

  const some = (found) => (found.length > 0 ? `${found.length}, such as ${found[0]}` : 0);
  console.table({ ...figures, ...Object.fromEntries([...faults].map(([title, all]) => [title, some(all)])) });
  console.log(['The old processes were told:', ...errors].join('\n  '));
  failed ||= [...faults.values()].some((found) => found.length > 0);
}
exit(failed ? 1 : 0);
