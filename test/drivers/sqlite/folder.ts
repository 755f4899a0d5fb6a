import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

/** Gives paths in a folder that is deleted after the test file. */
export function temporaryFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-sqlite-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  return (name: string) => join(folder, name);
}
