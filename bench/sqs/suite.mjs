// What a job costs on SQS, in requests of every kind. The queue is a stand-in that answers after 10 ms.
export const contenders = [{ name: 'threadmill', role: 'ours' }];

const scenario = (name, load) => ({
  name,
  unit: 'requests/job',
  better: 'lower',
  target: { atMost: 0.35 },
  measure: async () => (await import('../../test/drivers/sqs/cost.mjs')).requestsPerJob(load),
});

export const scenarios = [
  scenario('20,000 instant jobs', { count: 20_000 }),
  scenario('1,000 jobs of 100 ms, 20 at a time', { count: 1000, runTime: 100, concurrency: 20 }),
  scenario('400 jobs of 20 ms, one at a time', { count: 400, runTime: 20, concurrency: 1 }),
];
