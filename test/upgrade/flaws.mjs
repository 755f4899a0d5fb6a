/** What a faulty migration might do. Each is done behind the audit's back, through a new producer. */
export const FLAWS = {
  async lose(producer) {
    await producer.call('remove', 'waiting');
    await producer.call('remove', await newestOfBacklog(producer));
  },
  async alter(producer) {
    await producer.call('update', 'delayed', { data: { altered: true } });
    await producer.call('update', await newestOfBacklog(producer), { data: { n: 0 } });
  },
  async reorder(producer) {
    await producer.call('update', 'paused 0', { priority: 9 });
    await producer.call('update', await newestOfBacklog(producer), { priority: 9 });
  },
  async release(producer) {
    await producer.call('resume', 'paused');
    await producer.call('limits.set', 'api', 'a', { max: 100 });
  },
};

async function newestOfBacklog(producer) {
  const { jobs } = await producer.call('list', { queue: 'backlog', limit: 2 });
  return jobs[1].id;
}
