import { defineJob } from 'threadmill';

export const recordKey = (city) => `weather:${new Date().toISOString().slice(0, 10)}:${city}`;

export const updateWeather = defineJob({
  name: 'update weather',
  async run(_, job) {
    const { url, key } = await job.store.get('weather API');
    while (job.isRunning()) {
      const city = await job.buffer('cities').poll('1s');
      if (city === undefined) return;
      const response = await job.fetch(`${url}/?${new URLSearchParams({ city, key })}`);
      await job.store.set(recordKey(city), { ...(await response.json()), by: job.nodeId }, { ttl: '1d' });
    }
  },
});
