// Five endpoints are called at one call a period, and each response goes to a second job.
import { createMill, defineJob } from 'threadmill';
import { localApi } from './local-api.mjs';

const api = await localApi(({ pathname }) => ({ resource: pathname.slice(1) }));

const save = defineJob({
  name: 'save response',
  runIn: 'main',
  run: ({ resource }) => console.log(`saved ${resource}`),
});

const call = defineJob({
  name: 'call API',
  runIn: 'main',
  queue: 'api',
  async run(endpoint, job) {
    const response = await job.fetch(`${api}/${endpoint}`);
    await job.add(save, await response.json());
  },
});

const mill = await createMill({
  jobs: [call, save],
  queues: { api: { concurrency: 1, rate: { max: 1, per: process.env.FAST ? '200ms' : '2s' } } },
});

const began = Date.now();
await mill.addMany(call, ['users', 'posts', 'comments', 'albums', 'photos']);
await mill.close();
console.log(`took ${Date.now() - began} ms`);
