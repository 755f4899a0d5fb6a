// Mixed load with timeouts, crashes and cancels, for as long as asked. Fails if memory, handles or threads grow.
//   node --expose-gc test/chaos/soak.mjs [minutes] [connection]
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill } from 'threadmill';

const [minutes = '20', connection = 'memory'] = process.argv.slice(2);
const SAMPLES = 10;

const mill = await createMill({
  jobs: new URL('../mill/fixtures/jobs.mjs', import.meta.url),
  connection,
  threads: 2,
  defaults: { backoff: 5, grace: 10 },
  queues: { paced: { rate: { max: 50, per: 100 } }, narrow: { concurrency: 1 } },
});
mill.register({ name: 'io', runIn: 'main', run: (time, job) => sleep(time, time, { signal: job.signal }) });
mill.on('error', (error) => assert.fail(error));

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const failsWith = (code, running) => assert.rejects(running, { code });

function round(number) {
  const controller = new AbortController();
  const cancelled = ['spin', 'hang'].map((name) => mill.run(name, 0, { signal: controller.signal }));
  cancelled.push(mill.run('io', 60_000, { signal: controller.signal }));
  setTimeout(() => controller.abort(), 20);
  return Promise.all([
    ...cancelled.map((running) => failsWith('JOB_CANCELLED', running)),
    failsWith('JOB_TIMEOUT', mill.run('spin', 0, { timeout: 20 })),
    failsWith('WORKER_CRASHED', mill.run('exit')),
    ...times(500, (n) => mill.run('echo', { n }, { priority: n % 3 })),
    ...times(20, (n) => mill.run('echo', Buffer.alloc(50_000), { key: `${number} ${n}`, queue: 'paced' })),
    ...times(20, () => mill.run('flaky', 2, { attempts: 2, queue: 'narrow' })),
    ...times(20, (n) => mill.run('io', n)),
    mill.run('report', 50),
    mill.run('parent', [1, 2, 3]),
  ]);
}

const samples = [];
for (let rounds = 0; samples.length < SAMPLES; ) {
  for (
    const end = performance.now() + (minutes * 60_000) / SAMPLES;
    performance.now() < end;
    await sleep(1000)
  ) {
    await round(rounds++);
  }
  gc();
  const { heapUsed, rss } = process.memoryUsage();
  const { added, threads } = await mill.stats();
  const [files, systemThreads] = ['fd', 'task'].map((what) => readdirSync(`/proc/self/${what}`).length);
  const [heap, resident] = [heapUsed, rss].map((bytes) => Math.round(bytes / 2 ** 20));
  samples.push({ jobs: added, replaced: threads.replaced, heap, resident, files, systemThreads });
  console.log(JSON.stringify(samples.at(-1)));
}
await mill.close();

const [early, last] = [samples[1], samples.at(-1)];
for (const what of ['heap', 'resident', 'files', 'systemThreads']) {
  assert(last[what] <= early[what] * 1.2 + 2, `${what} grew from ${early[what]} to ${last[what]}`);
}
