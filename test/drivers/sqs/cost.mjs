import { setTimeout as sleep } from 'node:timers/promises';
import { createMill, defineJob } from 'threadmill';
import { sqs } from 'threadmill/sqs';

const LATENCY = 10;

/** One queue behind the interface of an SQSClient. moto is too slow to put a worker under load. */
function countingClient() {
  const waiting = [];
  const held = new Set();
  let receipts = 0;
  const answers = {
    GetQueueUrl: ({ QueueName }) => ({ QueueUrl: QueueName }),
    ListQueues: () => ({}),
    ChangeMessageVisibilityBatch: () => ({}),
    SendMessageBatch: ({ Entries }) => void waiting.push(...Entries.map(({ MessageBody }) => MessageBody)),
    DeleteMessageBatch({ Entries }) {
      for (const { ReceiptHandle } of Entries) held.delete(ReceiptHandle);
    },
    async ReceiveMessage({ MaxNumberOfMessages }, { abortSignal }) {
      while (waiting.length === 0) await sleep(LATENCY, undefined, { signal: abortSignal });
      const Messages = waiting
        .splice(0, MaxNumberOfMessages)
        .map((Body) => ({ Body, ReceiptHandle: `${++receipts}` }));
      for (const { ReceiptHandle } of Messages) held.add(ReceiptHandle);
      return { Messages };
    },
  };
  return {
    config: {},
    requests: 0,
    left: () => waiting.length + held.size,
    async send({ constructor: { name }, input }, options) {
      this.requests++;
      if ((input.Entries?.length ?? input.MaxNumberOfMessages) > 10)
        throw new Error('A batch is at most 10.');
      await sleep(LATENCY);
      return (await answers[name.replace(/Command$/, '')](input, options)) ?? {};
    },
  };
}

/** Requests of every kind for each job, from 100 concurrent adders to the close of the worker. */
export async function requestsPerJob({ count, runTime = 0, concurrency = undefined }) {
  const client = countingClient();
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
