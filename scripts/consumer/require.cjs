const assert = require('node:assert/strict');
const { createMill } = require('threadmill');

// A promise that never settles would otherwise end this script with success.
process.exitCode = 1;

createMill({ jobs: './jobs' }).then(async (mill) => {
  assert.deepEqual(await mill.run('square', { n: 7 }), { value: 49, place: 'thread' });
  await mill.close();
  console.log('A TypeScript job ran from CommonJS.');
  process.exitCode = 0;
});
