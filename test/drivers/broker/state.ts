import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sqlite } from 'threadmill/sqlite';
import { casesFor } from 'threadmill/testing';
import { afterAll } from 'vitest';

/** SQLite files to serve as `state`, in a folder that goes with the test file. */
export function stateIn() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-state-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  let count = 0;
  return {
    driver: (store) => sqlite({ path: join(folder, `${store}.db`) }),
    fresh: () => `sqlite:${join(folder, `${++count}.db`)}`,
  };
}

/** The cases that send thousands of messages take moto minutes. ALL_CASES=1 runs them too. */
export const quickCasesFor = (driver) =>
  casesFor(driver).filter(
    ({ name }) =>
      process.env.ALL_CASES ||
      !/^(ten thousand|thousands of jobs can be trimmed|get returns|long interleaved|no job goes to two|a claim reaches)/.test(
        name,
      ),
  );
