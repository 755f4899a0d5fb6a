import { createMill, defineJob, RetryAfter } from 'threadmill';

const jobFor = (call) =>
  defineJob({
    name: 'call',
    runIn: 'main',
    limit: { name: 'api', key: (key) => key },
    async run(key) {
      const wait = await call(key);
      if (wait) throw new RetryAfter(wait);
    },
  });

export async function work({ redis, max, per, margin, call }) {
  await createMill({ connection: redis, jobs: jobFor(call), limits: { api: { max, per, margin } } });
}

export async function producer({ redis }) {
  const mill = await createMill({ connection: redis, jobs: jobFor(), work: false });
  return (keys) => mill.addMany('call', keys);
}

export async function admitter({ max, per }, { asJobs }) {
  const job = defineJob({ name: 'double', runIn: 'main', limit: 'api', run: (value) => value * 2 });
  const mill = await createMill({ jobs: job, limits: { api: { max, per } } });
  return asJobs ? (value) => mill.run(job, value) : (value) => mill.throttle('api', () => value * 2);
}
