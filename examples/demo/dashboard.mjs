import { once } from 'node:events';
import { createMill } from 'threadmill';
import { serve } from 'threadmill/http';
import { startTraffic } from './shop/traffic.mjs';
import { paint } from './terminal.mjs';

/** Serves the dashboard of a busy shop until Ctrl+C. */
export async function showDashboard(port) {
  const mill = await createMill({
    jobs: new URL('./shop/jobs.mjs', import.meta.url),
    threads: 2,
    limits: {
      smtp: { max: 40, per: '1s' },
      'partner-api': { max: 8, per: '1s' },
      payments: { concurrency: 4 },
    },
    alerts: { queue: 'mail', size: 250, for: '2s' },
    // Failures are part of the show, and the dashboard is where they are seen.
    logger: { debug() {}, info() {}, warn() {}, error() {} },
  });
  mill.on('error', console.error);
  const server = await serve(mill, { port });

  await mill.schedule('build-report', { report: 'stock' }, { id: 'stock-levels', every: '20s' });
  await mill.schedule(
    'build-report',
    { report: 'sales' },
    { id: 'daily-sales', cron: '0 6 * * *', timezone: 'Europe/Lisbon' },
  );
  await mill.schedule(
    'send-email',
    { to: 'team@example.com', template: 'digest' },
    { id: 'weekly-digest', cron: '0 9 * * MON' },
  );
  await mill.schedules.runNow('stock-levels');
  const stopTraffic = startTraffic(mill);

  const interrupted = once(process, 'SIGINT');
  console.log(`The dashboard is at ${paint('cyan', server.url)}. Ctrl+C stops it.`);
  await interrupted;
  stopTraffic();
  await server.close();
  await mill.close({ timeout: 0 });
}
