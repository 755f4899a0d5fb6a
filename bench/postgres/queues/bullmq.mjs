import { createPostgresBackend, Queue, setDefaultBackendFactory, Worker } from 'bullmq';
import { until } from '../measures.mjs';

setDefaultBackendFactory(createPostgresBackend);

export async function open(connectionString, { concurrency }) {
  const connection = { connectionString, migrate: true };
  const queue = new Queue('noop', { connection, defaultJobOptions: { removeOnComplete: true } });
  await queue.waitUntilReady();
  let worker;
  let completed = 0;
  return {
    add: (data) => queue.add('noop', data),
    addMany: (items) => queue.addBulk(items.map((data) => ({ name: 'noop', data }))),
    async work({ onJob, idle }) {
      worker = new Worker('noop', async ({ data }) => void onJob(data), {
        connection,
        concurrency: idle ? 1 : concurrency,
      });
      worker.on('completed', () => completed++);
      await worker.waitUntilReady();
    },
    drained: (count) => until(() => completed >= count),
    async close() {
      await worker?.close();
      await queue.close();
    },
  };
}
