import { createMill } from 'threadmill';

// The pages that a killed worker was reading go to the next one when their lease ends.
await createMill({
  jobs: new URL('jobs.mjs', import.meta.url),
  connection: process.argv[2],
  threads: 2,
  lease: '2s',
});
console.log(`worker ${process.pid} started`);
