// One job for each page, and one more when all of them have finished.
import { createMill } from 'threadmill';
import { countWords, total } from './jobs.mjs';

const mill = await createMill({ jobs: [countWords, total] });
const pages = ['the mill turns', 'the threads spin and spin', 'the end'];
await mill.addMany(countWords, pages, { onDone: { job: total, data: { title: 'The Mill' } } });
await mill.close();
