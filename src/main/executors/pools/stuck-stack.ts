import { type Stack, UNREAD } from '../../../shared/lane/stack.js';
import type { Isolate } from './isolate.js';

/** Between two promise callbacks, the running code belongs to no job. */
const TRIES = 8;

/** One reading may happen on a harmless callback of a finished job, so it is blamed only after this many in a row. */
const SIGHTINGS = 4;

let inspectable: Promise<boolean> | undefined;

/** Where Node refuses the inspector, as its permission model does, a thread that connects to it aborts the process. */
async function mayInspect(): Promise<boolean> {
  try {
    const session = new (await import('node:inspector')).Session();
    session.connect();
    session.disconnect();
    return true;
  } catch {
    return false;
  }
}

/** Where a lane is, and in whose code. */
export async function stuckStack(isolate: Isolate): Promise<Stack> {
  inspectable ??= mayInspect();
  if (!(await inspectable)) return UNREAD;
  let stack = await ownedStack(isolate);
  for (let seen = 1; seen < SIGHTINGS && typeof stack.whose === 'number'; seen++)
    stack = await ownedStack(isolate);
  return stack;
}

async function ownedStack(isolate: Isolate): Promise<Stack> {
  for (let tries = 1; ; tries++) {
    const stack = await isolate.readStack().catch(() => UNREAD);
    if (stack.whose !== undefined || stack.frames.length === 0 || tries === TRIES) return stack;
  }
}
