// A preset is a stored variant of a registered job: a name, options and default data.
import { createMill, defineJob } from 'threadmill';

const forecast = defineJob({
  name: 'forecast',
  runIn: 'main',
  run: ({ city, days }) => `${days} days for ${city}`,
});

const mill = await createMill({ jobs: forecast });
const { presets } = mill;

await presets.set('oslo', { job: forecast, data: { city: 'Oslo', days: 3 }, options: { priority: 5 } });
console.log(await (await presets.start('oslo')).result());
console.log(await (await presets.add('oslo', { days: 10 })).result());
console.log(`${(await presets.listRuns('oslo')).jobs.length} runs, ${await presets.countRuns()} unfinished`);

await presets.disable('oslo');
await presets.start('oslo').catch((error) => console.log(error.message));
await mill.close();
