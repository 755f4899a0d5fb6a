// Checked and never run: types must flow from a definition to its caller through the packed declarations.
import { createMill } from 'threadmill';
import { testJob } from 'threadmill/testing';
import { square } from './jobs/square.js';

const mill = await createMill({ jobs: './jobs' });
(await mill.run(square, { n: 7 })).value satisfies number;
// @ts-expect-error: the job takes a number
await mill.run(square, { n: '7' });
// @ts-expect-error: the result has no such field
(await mill.run(square, { n: 7 })).missing;

(await testJob(square, { n: 7 }).result).value satisfies number;
// @ts-expect-error: so it does in a test
testJob(square, { n: '7' });
