import { createMill } from 'threadmill';
import { inThreads, onMain } from './jobs.mjs';
import { callers } from './workload.mjs';

export async function open(connection, atOnce, { threads }) {
  const job = threads ? inThreads : onMain;
  const mill = await createMill({ connection, jobs: [job], queues: { default: { concurrency: atOnce } } });
  return {
    runAll: (jobs, steps) => callers(jobs, atOnce, () => mill.run(job, steps)),
    close: () => mill.close(),
  };
}
