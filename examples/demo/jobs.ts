import { defineJob } from 'threadmill';
import { compressLog } from './compress.mjs';

export const compress = defineJob({
  name: 'compress',
  run: (day: number) => compressLog(day),
});

export const upload = defineJob({
  name: 'upload',
  backoff: '200ms',
  run({ file }: { file: string }, job) {
    if (job.attempt === 1) throw new Error('the connection was reset');
    return `${file} is stored`;
  },
});

export const validate = defineJob({
  name: 'validate',
  timeout: '300ms',
  // The pattern backtracks for years on a near miss, and nothing inside the thread can interrupt it.
  run: function matchTitle({ title }: { title: string }) {
    return /^(\w+\s?)+$/.test(title);
  },
});

export const parse = defineJob({
  name: 'parse',
  attempts: 2,
  backoff: '200ms',
  run: ({ json }: { json: string }) => JSON.parse(json),
});
