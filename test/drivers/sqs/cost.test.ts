import { expect, test } from 'vitest';
import { requestsPerJob } from './cost.mjs';

test.each([{ count: 5000 }, { count: 1000, runTime: 5, concurrency: 2 }])(
  'under load, a job costs at most 0.35 requests: %o',
  async (load) => {
    expect(await requestsPerJob(load)).toBeLessThanOrEqual(0.35);
  },
);
