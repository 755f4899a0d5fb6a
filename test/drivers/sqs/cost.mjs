import { setTimeout as sleep } from 'node:timers/promises';
import { createMill, defineJob } from 'threadmill';
import { sqs } from 'threadmill/sqs';
import { standInClient } from '../../support/sqs-stand-in.mjs';

/** Requests of every kind for each job, from 100 concurrent adders to the close of the worker. */
export async function requestsPerJob({ count, runTime = 0, concurrency = undefined }) {
  const client = standInClient({ latency: 10 });
  const producer = await createMill({ connection: sqs({ prefix: 'cost', client }), work: false });
  let added = 0;
  const adder = async () => {
    while (added < count) await producer.add('job', added++);
  };
  await Promise.all(Array.from({ length: 100 }, adder));
  await producer.close();

  const ran = new Set();
  const run = async (data) => void ran.add(runTime ? await sleep(runTime, data) : data);
  const worker = await createMill({
    connection: sqs({ prefix: 'cost', client }),
    jobs: defineJob({ name: 'job', runIn: 'main', run }),
    queues: { default: { concurrency } },
  });
  while (ran.size < count) await sleep(20);
  await worker.close();
  if (client.left() > 0) throw new Error(`${client.left()} messages were not deleted.`);
  return client.requests / count;
}
