import { once } from 'node:events';
import { defineJob, PermanentError } from 'threadmill';

/** The first one runs until it is told to stop, and the backlog waits behind it. */
export const mail = defineJob({ name: 'mail', runIn: 'main', run: (_, job) => once(job.signal, 'abort') });

export const doomed = defineJob({
  name: 'doomed',
  queue: 'doomed',
  runIn: 'main',
  run({ to }) {
    throw new PermanentError(`No mailbox ${to}`);
  },
});
