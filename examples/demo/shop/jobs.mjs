// The background work of an imaginary shop. Nothing here leaves the process: the waits and failures are made up.
import { pbkdf2Sync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob, PermanentError } from 'threadmill';

const about = (time, { signal }) => sleep(time * (0.5 + Math.random()), undefined, { signal });
const chance = (share) => Math.random() < share;

export const resizeImage = defineJob({
  name: 'resize-image',
  queue: 'media',
  run({ path }, job) {
    if (path.endsWith('.heic')) throw new PermanentError('HEIC images are not supported');
    const widths = [320, 640, 1280];
    for (const [index, width] of widths.entries()) {
      pbkdf2Sync(path, 'work', width * 10, 32, 'sha256');
      job.progress(((index + 1) / widths.length) * 100);
    }
    return { widths };
  },
});

export const sendEmail = defineJob({
  name: 'send-email',
  queue: 'mail',
  runIn: 'main',
  limit: 'smtp',
  async run({ to, template }, job) {
    job.info('Rendered', template);
    await about(120, job);
    if (to.endsWith('.invalid')) throw new PermanentError(`550 No mailbox for ${to}`);
    if (chance(0.02)) throw new Error('421 Try again later');
    return { accepted: [to] };
  },
});

export const deliverWebhook = defineJob({
  name: 'deliver-webhook',
  queue: 'webhooks',
  runIn: 'main',
  backoff: '2s',
  limit: { name: 'partner-api', key: ({ partner }) => partner },
  async run({ partner, event, order }, job) {
    job.info(`POST https://${partner}.example/hooks`, { event });
    await about(200, job);
    if (order % 40 !== 0 && !chance(0.05)) return { status: 204 };
    job.warn(`Attempt ${job.attempt} got status 503`);
    throw Object.assign(new Error(`The partner answered 503 for order ${order}`), { status: 503 });
  },
});

export const chargeCard = defineJob({
  name: 'charge-card',
  queue: 'billing',
  runIn: 'main',
  limit: 'payments',
  async run({ order, cents }, job) {
    await about(400, job);
    if (chance(0.02)) throw new PermanentError(`The card for order ${order} was declined`);
    await job.add('send-email', { to: `customer${order}@example.com`, template: 'receipt' });
    return { charged: cents };
  },
});

export const buildReport = defineJob({
  name: 'build-report',
  queue: 'reports',
  runIn: 'main',
  async run({ report }, job) {
    for (let page = 1; page <= 10; page++) {
      await about(1200, job);
      job.info(`Wrote page ${page} of 10`);
      job.progress(page * 10);
    }
    return { file: `${report}.pdf`, pages: 10 };
  },
});

export const expireCarts = defineJob({
  name: 'expire-carts',
  queue: 'reports',
  runIn: 'main',
  schedule: { every: '30s' },
  run: () => ({ expired: Math.floor(Math.random() * 20) }),
});
