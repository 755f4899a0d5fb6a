import { defineJob } from 'threadmill';

export const countWords = defineJob({ name: 'count words', run: (page) => page.split(' ').length });

export const total = defineJob({
  name: 'total',
  async run({ title }, job) {
    let words = 0;
    for await (const { result = 0 } of job.children()) words += result;
    console.log(`${title} has ${words} words`);
  },
});
