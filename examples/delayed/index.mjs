// Delayed jobs hold no thread while they wait.
import { createMill } from 'threadmill';
import { cleanUp, remind } from './jobs.mjs';

const [soon, later] = process.env.FAST ? ['1s', '1.5s'] : ['10s', '30s'];

const mill = await createMill({ jobs: [remind, cleanUp], threads: 1 });
const handles = await Promise.all([
  mill.add(remind, 'Ada', { delay: soon }),
  mill.add(cleanUp, undefined, { delay: later }),
]);

const { delayed, threads } = await mill.stats();
console.log(`${delayed} jobs delayed, ${threads.busy} threads busy`);

for (const handle of handles) console.log(await handle.result());
await mill.close();
