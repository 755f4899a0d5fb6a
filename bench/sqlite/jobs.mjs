import { defineJob } from 'threadmill';

export const inThread = defineJob({ name: 'thread', run() {} });
export const onMain = defineJob({ name: 'main', runIn: 'main', run() {} });
