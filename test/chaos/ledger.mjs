// What every process saw, kept outside the store. Each thread appends to a file of its own before it goes
// on, so SIGKILL takes nothing back.
import { appendFileSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { threadId } from 'node:worker_threads';

let file;

export function note(entry) {
  file ??= openSync(join(process.env.CHAOS_LEDGER, `${process.env.CHAOS_SEAT}-${threadId}`), 'a');
  appendFileSync(file, `${JSON.stringify(entry)}\n`);
}

/** Milliseconds on a clock that all processes of the machine share. */
export const machineTime = () => Number(process.hrtime.bigint() / 1000n) / 1000;

export function readLedger(folder) {
  const files = readdirSync(folder, { withFileTypes: true }).filter((each) => each.isFile());
  // What follows the last line break was cut short by a kill.
  const lines = files.flatMap(({ name }) =>
    readFileSync(join(folder, name), 'utf8').split('\n').slice(0, -1),
  );
  return lines.map((line) => JSON.parse(line));
}
