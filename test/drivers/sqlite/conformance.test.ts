import { sqlite } from 'threadmill/sqlite';
import { casesFor } from 'threadmill/testing';
import { test } from 'vitest';
import { temporaryFiles } from './folder.js';

const file = temporaryFiles();
const make = (store: string) => sqlite(file(`${store}.db`));

for (const { name, run } of casesFor(make('sample'))) test(name, () => run(make));
