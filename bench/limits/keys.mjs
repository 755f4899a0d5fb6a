import assert from 'node:assert/strict';
import { createMill, defineJob } from 'threadmill';

const quiet = { debug() {}, info() {}, warn() {}, error: console.error };

/** Milliseconds to run a job for each of `keys`, behind `flood` jobs of a key that has used up its allowance. */
export async function timeToDrain(connection, keys, flood = 0) {
  let left = keys.length;
  let done;
  const drained = new Promise((resolve) => {
    done = resolve;
  });
  const job = defineJob({
    name: 'call',
    runIn: 'main',
    limit: { name: 'api', key: (key) => key },
    run: (key) => void (key !== 'flood' && --left === 0 && done()),
  });
  const mill = await createMill({
    connection,
    jobs: job,
    logger: quiet,
    limits: { api: { max: 1e6, per: '1h' } },
  });
  await mill.limits.set('api', 'flood', { max: 1 });
  await mill.pause();
  await mill.addMany(job, Array(flood).fill('flood'));
  await mill.addMany(job, keys);
  globalThis.gc?.();
  const start = performance.now();
  await mill.resume();
  await drained;
  const time = performance.now() - start;
  assert.equal((await mill.stats()).waiting, Math.max(flood - 1, 0));
  await mill.close({ timeout: 0 });
  return time;
}
