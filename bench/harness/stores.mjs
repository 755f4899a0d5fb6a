// The throw-away stores. `start` runs in the harness, and `empty` in each measured process.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

async function execute(url, ...statements) {
  const { default: pg } = await import('pg');
  const client = new pg.Client(url);
  await client.connect();
  for (const text of statements) await client.query(text);
  await client.end();
}

/** `empty` resolves to the URL of an empty store. `filled` comes between adding jobs and timing them. */
export const STORES = {
  memory: { start: () => ({ url: 'memory', stop() {} }), empty: (url) => url },
  sqlite: {
    start() {
      const folder = mkdtempSync(join(tmpdir(), 'threadmill-bench-'));
      return { url: folder, stop: () => rmSync(folder, { recursive: true, force: true }) };
    },
    empty(folder) {
      rmSync(folder, { recursive: true });
      mkdirSync(folder);
      return `sqlite:${join(folder, 'jobs.db')}`;
    },
  },
  postgres: {
    start: async () => (await import('../../test/support/postgres.ts')).startPostgres(),
    async empty(url) {
      await execute(url, 'DROP DATABASE IF EXISTS bench WITH (FORCE)', 'CREATE DATABASE bench');
      return new URL('/bench', url).href;
    },
    // The peer's plans are at their best with fresh statistics.
    filled: (url) => execute(url, 'VACUUM ANALYZE', 'CHECKPOINT'),
  },
  redis: {
    start: async () => (await import('../../test/support/redis.ts')).startRedis(),
    async empty(url) {
      const { Redis } = await import('ioredis');
      const client = new Redis(url);
      await client.flushall();
      client.disconnect();
      return url;
    },
  },
  mongodb: {
    start: async () => (await import('../../test/support/mongodb.ts')).startMongodb(),
    async empty(url) {
      const { MongoClient } = await import('mongodb');
      const client = await MongoClient.connect(url);
      await client.db().dropDatabase();
      await client.close();
      return url;
    },
  },
};

/** Those that the variable STORES names, or else the usual ones. */
export function chosenStores(usual = Object.keys(STORES)) {
  const chosen = process.env.STORES?.split(',') ?? usual;
  for (const store of chosen) {
    if (!Object.hasOwn(STORES, store))
      throw new Error(`STORES has "${store}". Choose from: ${Object.keys(STORES)}.`);
  }
  return chosen;
}

/** A suite's `setUp`. Its context is the URL of each store. */
export async function startStores(chosen) {
  const context = {};
  const servers = [];
  const tearDown = () => Promise.all(servers.map((server) => server.stop()));
  try {
    for (const store of chosen) {
      servers.push(await STORES[store].start());
      context[store] = servers.at(-1).url;
    }
  } catch (error) {
    await tearDown();
    throw error;
  }
  return { context, tearDown };
}
