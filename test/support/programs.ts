import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/**
 * Finds a program that a suite needs, on PATH. Without it the suite is skipped and named, or fails if
 * REQUIRE_PROGRAMS is set, as it is in CI.
 */
export function findProgram(name, suite) {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const found = folders.map((folder) => join(folder, name)).find(existsSync);
  if (found) return found;
  if (process.env.REQUIRE_PROGRAMS) throw new Error(`${suite} needs "${name}", which is not on PATH.`);
  process.stderr.write(`Skipped: ${suite}, because "${name}" is not on PATH. See CONTRIBUTING.md.\n`);
}
