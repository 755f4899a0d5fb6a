import { OpenWorkflow } from 'openworkflow';
import { BackendPostgres } from 'openworkflow/postgres';
import { callers, walk } from './workload.mjs';

/** It polls for work and for results. So all runs are added first, and their results are taken from their code. */
export async function open(url, atOnce) {
  const backend = await BackendPostgres.connect(url);
  const client = new OpenWorkflow({ backend });
  let ended;
  const workflow = client.defineWorkflow({ name: 'walk' }, async ({ input, step }) =>
    ended(await walk(input, (name, run) => step.run({ name }, run))),
  );
  return {
    async runAll(jobs, steps) {
      const results = [];
      const all = Promise.withResolvers();
      ended = (sum) => {
        if (results.push(sum) === jobs) all.resolve();
      };
      await callers(jobs, atOnce, () => workflow.run(steps));
      const worker = client.newWorker({ concurrency: atOnce });
      await worker.start();
      await all.promise;
      void worker.stop();
      return results;
    },
    close() {},
  };
}
