import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';

const connect = (url) => new Redis(url, { maxRetriesPerRequest: null }).setMaxListeners(0);

/** A limit belongs to a queue, so each key has a queue. */
export async function work({ redis, keys, max, per, margin, call }) {
  const connection = connect(redis);
  const options = { connection, concurrency: max, limiter: { max, duration: per + margin } };
  const workers = keys.map((key) => {
    const queue = new Queue(`key-${key}`, { connection });
    const run = async () => {
      const wait = await call(key);
      if (!wait) return;
      await queue.rateLimit(wait);
      throw Worker.RateLimitError();
    };
    return new Worker(queue.name, run, options);
  });
  await Promise.all(workers.map((worker) => worker.waitUntilReady()));
}

export async function producer({ redis, keys }) {
  const connection = connect(redis);
  const queues = keys.map((key) => new Queue(`key-${key}`, { connection }));
  await Promise.all(queues.map((queue) => queue.waitUntilReady()));
  const jobsFor = (key, wanted) =>
    wanted.filter((each) => each === key).map(() => ({ name: 'call', data: {} }));
  return (wanted) => Promise.all(queues.map((queue, key) => queue.addBulk(jobsFor(key, wanted))));
}
