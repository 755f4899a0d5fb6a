import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sqlite } from 'threadmill/sqlite';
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
