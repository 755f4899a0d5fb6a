import { defineJob } from 'threadmill';

export const buildReport = defineJob({
  name: 'build report',
  run({ month, stuck }, job) {
    job.log('building the report for', month);
    while (stuck);
    return `report for ${month}`;
  },
});
