import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { until } from '../measures.mjs';

const ANY_JOB = 'SELECT FROM graphile_worker._private_jobs ORDER BY id DESC LIMIT 1';

const logger = new Logger(() => () => {});

export async function open(connectionString, { concurrency, batch }) {
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  let runner;
  return {
    add: (data) => utils.addJob('noop', data),
    addMany: (items) => utils.addJobs(items.map((payload) => ({ identifier: 'noop', payload }))),
    async work({ onJob, idle }) {
      const batching = { localQueue: { size: batch }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
      const worker = idle ? { concurrentJobs: 1 } : { concurrentJobs: concurrency, ...batching };
      const taskList = { noop: (data) => void onJob(data) };
      runner = await run({ connectionString, logger, noHandleSignals: true, taskList, preset: { worker } });
    },
    drained: () =>
      until(async () => (await utils.withPgClient((client) => client.query(ANY_JOB))).rowCount === 0),
    async close() {
      await runner?.stop();
      await utils.release();
    },
  };
}
