import { defineJob, PermanentError } from 'threadmill';

export const inThread = defineJob({ name: 'thread', run() {} });
export const onMain = defineJob({ name: 'main', runIn: 'main', run() {} });

export const failing = defineJob({
  name: 'failing',
  runIn: 'main',
  run({ n }) {
    throw new PermanentError(`No user ${n}`);
  },
});
