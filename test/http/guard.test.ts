import { once } from 'node:events';
import { createServer } from 'node:http';
import { createHandler, serve } from 'threadmill/http';
import { expect, onTestFinished, test } from 'vitest';
import { open } from '../monitoring/mills.js';
import { clientOf, served } from './client.js';

test('it listens on loopback, and anywhere else only with a token', async () => {
  const { mill, url } = await served();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  for (const host of ['0.0.0.0', '::'])
    await expect(serve(mill, { host, port: 0 })).rejects.toThrow('Give a token');
  await expect(serve(mill, { port: Number(new URL(url).port) })).rejects.toThrow('EADDRINUSE');
  await expect(serve(mill, { port: 0, token: '' })).rejects.toThrow('"token"');
});

test.each([undefined, {}, { auth: true }, { auth: { token: undefined } }, { auth: 'secret' }])(
  'mounting with %j is refused for want of a choice of auth',
  async (options) => {
    const mill = await open();
    expect(() => createHandler(mill, options)).toThrow('"auth"');
  },
);

test('a token is needed for every route but the health check', async () => {
  const { call } = await served({}, { token: 'sesame' });
  const { routes } = (await call('GET /api/routes', undefined, { authorization: 'Bearer sesame' })).body;
  for (const { method, path } of routes)
    expect((await call(`${method} ${path}`)).status, path).toBe(path === '/health' ? 200 : 401);
  for (const authorization of ['Bearer sesamo', 'Bearer sesame2', 'Bearer ', 'sesame'])
    expect((await call('GET /api/stats', undefined, { authorization })).status).toBe(401);
});

test('a function decides, and only `true` lets a request in', async () => {
  const verdicts = { yes: true, truthy: 'yes', away: new Response(null, { status: 302 }) };
  const handler = createHandler(await open(), {
    auth: async ({ headers }) => verdicts[headers.get('cookie')],
  });
  const statusFor = async (cookie) =>
    (await handler.fetch(new Request('http://localhost/api/stats', { headers: { cookie } }))).status;
  expect(await Promise.all(['yes', 'truthy', 'away', 'no'].map(statusFor))).toEqual([200, 401, 302, 401]);
});

test('a function may read a copy of the body, as one that checks a signature does', async () => {
  const auth = async (request) => (await request.clone().text()).includes('signed');
  const server = createServer(createHandler(await open(), { auth }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const call = clientOf(`http://127.0.0.1:${server.address().port}`);
  expect((await call('POST /api/jobs', { name: 'echo', data: 'signed' })).status).toBe(201);
  expect((await call('POST /api/jobs', { name: 'echo', data: 'other' })).status).toBe(401);
});

test('read-only mode refuses every route that changes something', async () => {
  const { call } = await served({}, { readOnly: true });
  expect((await call('GET /api/info')).body.readOnly).toBe(true);
  for (const { method, path } of (await call('GET /api/routes')).body.routes)
    if (method !== 'GET') expect((await call(`${method} ${path}`)).body.error.code).toBe('READ_ONLY');
});

test('another site cannot drive it, and its own page can, also behind a proxy', async () => {
  const { call, url } = await served({}, { hosts: ['Jobs.test'] });
  for (const [headers, status] of [
    [{ origin: url }, 200],
    [{ host: 'localhost:1' }, 200],
    [{ host: 'jobs.test', origin: 'https://jobs.test' }, 200],
    [{ origin: 'https://proxy.test', 'x-forwarded-host': 'proxy.test' }, 200],
    [{ origin: 'https://proxy.test', 'sec-fetch-site': 'same-origin' }, 200],
    [{ origin: 'https://other.test' }, 403],
    [{ origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
    [{ 'sec-fetch-site': 'cross-site' }, 403],
    [{ origin: 'https://jobs.test:8443', 'sec-fetch-site': 'same-site' }, 403],
    [{ host: 'other.test', origin: 'http://other.test', 'sec-fetch-site': 'same-origin' }, 403],
    [{ host: 'localhost.other.test' }, 403],
  ])
    expect((await call('POST /api/resume', undefined, headers)).status, JSON.stringify(headers)).toBe(status);
});

test('closing the server ends streams and waits, and leaves the mill open', async () => {
  const { mill, server, url } = await served();
  const { id } = await mill.add('stay');
  const wait = fetch(`${url}/api/jobs/${id}/result`).catch(() => {});
  const stream = await fetch(`${url}/api/events`);
  await Promise.all([server.close(), stream.text(), wait]);
  expect(await mill.run('echo', 1)).toBe(1);
});
