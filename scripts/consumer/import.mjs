import assert from 'node:assert/strict';
import { createMill } from 'threadmill';

const connection = process.argv[2] ?? 'memory';
const mill = await createMill({ jobs: './jobs', connection });
assert.deepEqual(await mill.run('square', { n: 7 }), { value: 49, place: 'thread' });
await mill.close();
console.log(`A TypeScript job ran from ESM, on ${connection}.`);
