import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { freePort, runServer } from './server-process.ts';

/**
 * Starts a throw-away Redis. With `fsync` every write is on disk before it is answered, so it outlives
 * `restart()`; without, nothing is saved. With `cluster` it is a cluster of one node.
 */
export async function startRedis({ fsync = false, cluster = false, settings = {} } = {}) {
  const port = await freePort();
  const all = {
    port,
    bind: '127.0.0.1',
    save: '',
    ...(fsync && { appendonly: 'yes', appendfsync: 'always' }),
    ...(cluster && {
      'cluster-enabled': 'yes',
      'cluster-port': await freePort(),
      'cluster-announce-ip': '127.0.0.1',
    }),
    ...settings,
  };
  const server = await runServer({
    program: 'redis-server',
    args: Object.entries(all).flatMap(([name, value]) => [`--${name}`, String(value)]),
    ready: 'Ready to accept connections',
  });
  const url = `redis://127.0.0.1:${port}`;
  if (cluster) {
    const client = new Redis(url);
    await client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    while (!(await client.cluster('INFO')).includes('cluster_state:ok')) await sleep(50);
    client.disconnect();
  }
  return { ...server, url, port };
}
