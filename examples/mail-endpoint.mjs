// An endpoint answers at once, and the mail is sent after.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { createMill, defineJob } from 'threadmill';
import { z } from 'zod';

const sendMail = defineJob({
  name: 'send mail',
  runIn: 'main',
  input: z.object({ to: z.email(), subject: z.string() }),
  async run({ to, subject }) {
    await sleep(500);
    console.log(`sent "${subject}" to ${to}`);
  },
});

const mill = await createMill({ jobs: sendMail });

const app = new Hono().post('/mail', async (c) => {
  try {
    await mill.add(sendMail, await c.req.json().catch(() => undefined));
    return c.json({ status: 'queued' });
  } catch (error) {
    if (error.code !== 'INVALID_DATA') throw error;
    return c.json({ invalid: error.issues.map(({ path }) => path) }, 400);
  }
});
const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 });
await once(server, 'listening');

const url = `http://127.0.0.1:${server.address().port}/mail`;
for (const mail of [{ subject: 'Hi' }, { to: 'ada@example.com' }, { to: 'ada@example.com', subject: 'Hi' }]) {
  const response = await fetch(url, { method: 'POST', body: JSON.stringify(mail) });
  console.log(response.status, await response.text());
}

server.close();
await mill.close();
