import { Cluster } from 'ioredis';
import { redis } from 'threadmill/redis';
import { casesFor } from 'threadmill/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { findProgram } from '../../support/programs.ts';
import { startRedis } from '../../support/redis.ts';

const installed = findProgram('redis-server', 'Redis conformance');
const cases = casesFor(redis({ url: 'redis://127.0.0.1' }));

describe.runIf(installed)('on one server', () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  beforeAll(async () => {
    server = await startRedis();
  });
  afterAll(() => server.stop());

  for (const { name, run } of cases) test(name, () => run((prefix) => redis({ url: server.url, prefix })));
});

describe.runIf(installed)("on a cluster, through the user's client", () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  let client: Cluster;
  beforeAll(async () => {
    server = await startRedis({ cluster: true });
    client = new Cluster([{ host: '127.0.0.1', port: server.port }], { keyPrefix: 'app:' });
  });
  afterAll(() => {
    client.disconnect();
    return server.stop();
  });

  for (const { name, run } of cases) test(name, () => run((prefix) => redis({ client, prefix })));
});
