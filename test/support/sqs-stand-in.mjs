import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Queues behind the interface of an SQSClient, for thousands of messages: moto reads a whole queue for each
 * message that it deletes. Nothing is delayed here, and a message that was received never comes back.
 */
export function standInClient({ latency = 0 } = {}) {
  const queues = new Map();
  const held = new Set();
  let receipts = 0;
  const answers = {
    GetQueueUrl({ QueueName }) {
      if (!queues.has(QueueName)) queues.set(QueueName, []);
      return { QueueUrl: QueueName };
    },
    ListQueues({ QueueNamePrefix, MaxResults, NextToken = 0 }) {
      const names = [...queues.keys()].filter((name) => name.startsWith(QueueNamePrefix));
      const end = Number(NextToken) + MaxResults;
      return { QueueUrls: names.slice(NextToken, end), NextToken: end < names.length ? `${end}` : undefined };
    },
    ChangeMessageVisibilityBatch() {},
    SendMessageBatch({ QueueUrl, Entries }) {
      queues.get(QueueUrl).push(...Entries.map(({ MessageBody }) => MessageBody));
    },
    DeleteMessageBatch({ Entries }) {
      for (const { ReceiptHandle } of Entries) held.delete(ReceiptHandle);
    },
    async ReceiveMessage({ QueueUrl, MaxNumberOfMessages, WaitTimeSeconds }, { abortSignal }) {
      const waiting = queues.get(QueueUrl);
      while (waiting.length === 0 && WaitTimeSeconds > 0) await sleep(10, undefined, { signal: abortSignal });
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
    left: () => [...queues.values()].flat().length + held.size,
    async send({ constructor: { name }, input }, options) {
      this.requests++;
      if ((input.Entries?.length ?? input.MaxNumberOfMessages) > 10)
        throw new Error('A batch is at most 10.');
      if (latency) await sleep(latency);
      return (await answers[name.replace(/Command$/, '')](input, options)) ?? {};
    },
  };
}
