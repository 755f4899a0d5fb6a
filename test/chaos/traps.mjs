// A trap is a file. The first process to reach its point takes it, and stands still there until the run has dealt with it.
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const POINTS = [
  'before a step',
  'inside a step',
  'before a step is stored',
  'after a step is stored',
  'after a checkpoint is stored',
  'before children are added',
  'after children are added',
  'before a suspension',
  'after a suspension',
  'amid a cancellation',
];

const trapsIn = (ledger) => join(ledger, 'traps');

export function reach(point) {
  const [laid, sprung] = [point, `${process.pid}`].map((name) =>
    join(trapsIn(process.env.CHAOS_LEDGER), name),
  );
  if (!existsSync(laid)) return;
  try {
    renameSync(laid, sprung);
  } catch (error) {
    // Another was first.
    if (error.code === 'ENOENT') return;
    throw error;
  }
  while (existsSync(sprung)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
}

/** One at a time. `caught` gives the id of the process that is in it, if one is. */
export function layTrap(ledger, point) {
  const folder = trapsIn(ledger);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, point), '');
  const caught = () => readdirSync(folder).map(Number).find(Boolean);
  return { caught, release: () => rmSync(join(folder, `${caught()}`)) };
}
