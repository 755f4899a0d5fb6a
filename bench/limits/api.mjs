import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { tsImport } from 'tsx/esm/api';

const PROCESSES = 3;
const KEYS = Array.from({ length: 50 }, (_, key) => key);
const CALLS_A_KEY = 40;

/** Every contender is told the API's limit, and adds the same margin to it. */
const LIMIT = { max: 10, per: 2000, margin: 50 };

/** Makes one call for each key, and all the others just before the first window ends. */
export async function callStrictApi(contender, { redis }) {
  const { startStrictApi } = await tsImport('../../test/limits/strict-api.ts', import.meta.url);
  const api = await startStrictApi(LIMIT);
  const client = new Redis(redis);
  await client.flushall();
  await client.quit();
  const terms = { ...LIMIT, redis, keys: KEYS };
  const order = JSON.stringify({ ...terms, contender, api: api.url });
  const workers = Array.from({ length: PROCESSES }, () =>
    fork(new URL('api-worker.mjs', import.meta.url), [order]),
  );
  try {
    await Promise.all(
      workers.map((worker) => once(worker, 'message', { signal: AbortSignal.timeout(30_000) })),
    );
    api.accepted.clear();
    const { producer } = await import(`./throttlers/${contender.file}.mjs`);
    const add = (await producer?.(terms)) ?? ((keys) => sendTo(workers, keys));
    await Promise.all([add(KEYS), sleep(LIMIT.per * 0.8)]);
    await add(Array.from({ length: CALLS_A_KEY - 1 }, () => KEYS).flat());
    for (let polls = 0; api.served < KEYS.length * CALLS_A_KEY && polls < 600; polls++) await sleep(100);
    assert.equal(api.served, KEYS.length * CALLS_A_KEY);
    return { refused: api.refused, share: api.share };
  } finally {
    for (const worker of workers) worker.kill('SIGKILL');
    await api.stop();
  }
}

function sendTo(workers, keys) {
  for (const [index, worker] of workers.entries())
    worker.send(keys.filter((key) => key % PROCESSES === index));
}
