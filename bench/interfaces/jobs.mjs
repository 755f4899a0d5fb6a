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

/** Stores this many steps, and then waits for an event. */
export const flow = defineJob({
  name: 'flow',
  queue: 'flows',
  runIn: 'main',
  async run(steps, job) {
    await Promise.all(Array.from({ length: steps }, (_, at) => job.step(`step ${at}`, () => ({ at }))));
    await job.waitFor('go');
  },
});
