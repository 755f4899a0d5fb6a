/** What a faulty migration might do. Each is done behind the audit's back, through a new producer. */
export const FLAWS = {
  async lose(producer) {
    await producer.call('remove', 'waiting');
    await producer.call('remove', await inBacklog(producer, 1));
  },
  async alter(producer) {
    await producer.call('update', 'delayed', { data: { altered: true } });
    await producer.call('update', await inBacklog(producer, 2), { data: { n: 0 } });
  },
  async reorder(producer) {
    await producer.call('update', 'paused 0', { priority: 9 });
    await producer.call('update', await inBacklog(producer, 3), { priority: 9 });
  },
  async release(producer) {
    await producer.call('resume', 'paused');
    await producer.call('limits.set', 'api', 'a', { max: 100 });
  },
};

async function inBacklog(producer, fromEnd) {
  const { jobs } = await producer.call('list', { queue: 'backlog', limit: fromEnd + 1 });
  return jobs[fromEnd].id;
}
