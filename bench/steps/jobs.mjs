import { defineJob } from 'threadmill';
import { walk } from './workload.mjs';

const run = (steps, job) => walk(steps, job.step);

export const onMain = defineJob({ name: 'main', runIn: 'main', run });
export const inThreads = defineJob({ name: 'threads', perThread: 100, run });
