import { defineJob } from 'threadmill';

export default defineJob({ name: 'mail', run() {} });
