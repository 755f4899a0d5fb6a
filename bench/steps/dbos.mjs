import { DBOS } from '@dbos-inc/dbos-sdk';
import { callers, walk } from './workload.mjs';

/** A workflow that is called directly skips the queue, which is its quickest way. */
export async function open(systemDatabaseUrl, atOnce, { pool }) {
  const run = (steps) => walk(steps, (name, step) => DBOS.runStep(step, { name }));
  const workflow = DBOS.registerWorkflow(run, { name: 'walk' });
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl, systemDatabasePoolSize: pool, logLevel: 'error' });
  await DBOS.launch();
  return {
    runAll: (jobs, steps) => callers(jobs, atOnce, () => workflow(steps)),
    close: () => DBOS.shutdown(),
  };
}
