import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { createHandler } from 'threadmill/http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { open } from '../monitoring/mills.js';
import { clientOf, firstEvent } from './client.js';

const BASE = '/admin/jobs';
const { Request, Response } = globalThis;

const HOSTS = {
  'node:http': (make) => make({ basePath: `${BASE}/` }),
  Express: (make) => express().use(BASE, make()),
  'Express with a body parser': (make) => express().use(express.json()).use(BASE, make()),
  Hono: (make) =>
    getRequestListener(new Hono().mount(BASE, make().fetch).fetch, { overrideGlobalObjects: false }),
  async Fastify(make) {
    const app = Fastify();
    await app.register(make().fastify, { prefix: BASE }).ready();
    return app.routing;
  },
};

describe.each(Object.keys(HOSTS))('in %s', (host) => {
  async function mounted() {
    const mill = await open();
    const listener = await HOSTS[host]((options) => createHandler(mill, { auth: false, ...options }));
    const server = createServer(listener).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close().closeAllConnections());
    const url = `http://127.0.0.1:${server.address().port}${BASE}`;
    return { url, call: clientOf(url) };
  }

  test('jobs are added and read, events flow, and globals are left alone', async () => {
    const { url, call } = await mounted();
    const stream = await fetch(`${url}/api/events?types=completed`);
    const { id } = (await call('POST /api/jobs', { name: 'echo', data: 'é', options: { id: 'a/b %' } })).body;
    expect((await call(`GET /api/jobs/${encodeURIComponent(id)}/result`)).body.result).toBe('é');
    expect(await firstEvent(stream, 'completed')).toMatchObject({ id });
    expect((await call('POST /api/pause')).status).toBe(200);
    expect((await call('GET /api/nothing')).body.error.code).toBe('NOT_FOUND');
    expect([globalThis.Request, globalThis.Response]).toEqual([Request, Response]);
  });

  test('the dashboard is served with or without the last slash, under a strict policy', async () => {
    const { url, call } = await mounted();
    for (const address of [url, `${url}/`, `${url}?a=1`]) {
      const page = await fetch(address);
      expect(page.headers.get('content-security-policy')).toContain("default-src 'none'");
      expect(await page.text()).toContain('location.replace');
    }
    const { headers } = await call('GET /app.js');
    expect(headers['content-type']).toContain('javascript');
    expect((await call('GET /app.js', undefined, { 'if-none-match': headers.etag })).status).toBe(304);
  });
});
