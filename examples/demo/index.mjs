// A tour of threadmill in a few seconds: npm run demo
import { Command, InvalidArgumentError } from 'commander';
import { createMill } from 'threadmill';
import { showDashboard } from './dashboard.mjs';
import { showFailures } from './failures.mjs';
import { showSpeed } from './speed.mjs';

const options = new Command('npm run demo --')
  .option('--files <n>', 'how many files to compress', parseCount, 32)
  .option('--dashboard', 'serve the dashboard of a busy shop instead')
  .option('--port <n>', "the dashboard's port, or 0 for any that is free", Number, 3000)
  .parse()
  .opts();

// A reader that has seen enough, such as `head`, is not an error.
process.stdout.on('error', (error) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

if (options.dashboard) {
  await showDashboard(options.port).catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
} else {
  const mill = await createMill({ jobs: new URL('./jobs.ts', import.meta.url) });
  await showSpeed(mill, options.files);
  await showFailures(mill);
  await mill.close();
}

function parseCount(text) {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 99999.');
  return Number(text);
}
