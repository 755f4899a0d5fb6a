import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sqlite } from 'threadmill/sqlite';
import { casesFor } from 'threadmill/testing';
import { afterAll, test } from 'vitest';

const folder = mkdtempSync(join(tmpdir(), 'threadmill-sqlite-'));
afterAll(() => rmSync(folder, { recursive: true }));

const make = (store: string) => sqlite(join(folder, `${store}.db`));

for (const { name, run } of casesFor(make('sample'))) test(name, () => run(make));
