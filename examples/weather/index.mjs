// Cities go to a shared buffer, and one run at a time, in any process, looks them up.
import { createMill } from 'threadmill';
import { localApi } from '../local-api.mjs';
import { recordKey, updateWeather } from './jobs.mjs';

const url = await localApi(({ searchParams }) => {
  if (searchParams.get('key') !== 'secret') throw new Error('wrong key');
  console.log(`the API is asked about ${searchParams.get('city')}`);
  return { degrees: searchParams.get('city').length * 3 };
});

const mill = await createMill({ jobs: updateWeather, connection: process.env.QUEUE_URL });
await mill.store.set('weather API', { url, key: 'secret' });

async function onMessage(city) {
  if (await mill.store.get(recordKey(city))) return console.log(`${city} is known already`);
  await mill.buffer('cities').push(city);
  // No count is checked first: a run that is under way, or just ending, runs once more.
  await mill.start(updateWeather);
}

await Promise.all([onMessage('Oslo'), onMessage('Nairobi')]);
console.log(`runs: ${await mill.count(updateWeather)}`);
await mill.idle();

await onMessage('Oslo');
console.log(`runs: ${await mill.count(updateWeather)}`);

const { degrees, by } = await mill.store.get(recordKey('Nairobi'));
console.log(`${degrees} degrees in Nairobi, saved by ${by}`);
await mill.close();
