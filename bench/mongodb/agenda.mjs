import { MongoBackend } from '@agendajs/mongo-backend';
import { Agenda, InMemoryNotificationChannel } from 'agenda';
import { until } from '../postgres/measures.mjs';

export async function open(address, { concurrency, journal, processEvery }) {
  const agenda = new Agenda({
    backend: new MongoBackend({ address, ensureIndex: true, options: { journal } }),
    // Its MongoDB backend only polls. This lets it hear of jobs that its own process adds.
    notificationChannel: new InMemoryNotificationChannel(),
    processEvery,
    maxConcurrency: concurrency,
    defaultConcurrency: concurrency,
    removeOnComplete: true,
  });
  await agenda.ready;
  let completed = 0;
  const add = (data) => agenda.now('noop', data);
  return {
    add,
    // It has no bulk add.
    addMany: (items) => Promise.all(items.map(add)),
    async work({ onJob }) {
      agenda.define('noop', async (job) => void onJob(job.attrs.data));
      agenda.on('complete', () => completed++);
      await agenda.start();
    },
    drained: (count) => until(() => completed >= count),
    close: () => agenda.stop(),
  };
}
