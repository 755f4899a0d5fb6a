import { PgBoss } from 'pg-boss';

export async function open(connectionString, { concurrency, batch }) {
  const boss = new PgBoss({ connectionString, useListenNotify: true });
  await boss.start();
  await boss.createQueue('noop', { notify: true });
  const stopWorking = () => boss.offWork('noop', { wait: true });
  return {
    add: (data) => boss.send('noop', data),
    addMany: (items) =>
      boss.insert(
        'noop',
        items.map((data) => ({ data })),
      ),
    async work({ onJob, idle }) {
      const options = {
        batchSize: batch,
        localConcurrency: idle ? 1 : concurrency,
        burstWhenBatchFull: true,
      };
      await boss.work('noop', options, async (jobs) => {
        for (const { data } of jobs) onJob(data);
      });
    },
    // Every handler has run by now, and this waits for the last completions to be stored.
    drained: stopWorking,
    close: () => boss.stop(),
  };
}
