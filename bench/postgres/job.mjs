import { defineJob } from 'threadmill';

export default defineJob({ name: 'noop', run() {} });
