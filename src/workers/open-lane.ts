import { nextTurn } from '../shared/clock.js';
import { InvalidOptionError } from '../shared/errors.js';
import { encodeError, toError } from '../shared/failure.js';
import { JobContext } from '../shared/job/context.js';
import { RUNNING_JOB } from '../shared/job/dispatch.js';
import type { HandlerSource } from '../shared/lane/protocol.js';
import { NESTED_MILL } from '../shared/open-mills.js';
import { withAddonAdvice } from './addons.js';
import { adoptHostArgv } from './argv.js';
import { reportChildren } from './children.js';
import type { Lane } from './lane.js';
import { forwardOutput } from './output.js';
import { lowerPriority } from './priority.js';
import { watchForStrays } from './strays.js';

/** Sets a lane to work. Resolves to the encoded error of a job file that it cannot load, or to `''`. */
export async function openLane(lane: Lane): Promise<string> {
  const { opening } = lane;
  forwardOutput(lane);
  adoptHostArgv();
  reportChildren(lane);
  watchForStrays(lane);
  Reflect.set(globalThis, RUNNING_JOB, () => {
    const link = lane.current?.isOver === false ? lane.current : lane.running;
    return link && new JobContext(link);
  });
  try {
    for (const source of opening.preload) await preload(lane, source);
  } catch (error) {
    return encodeError(withAddonAdvice(toError(error)));
  }
  lowerPriority(opening.nice);
  // The answer leaves first, since an idle lane blocks its thread for a moment.
  nextTurn()
    .then(() => lane.work())
    // Without its loop the thread is of no use, and ending it fails the job that broke it.
    .catch(() => process.exit(1));
  return '';
}

/** The file that is being imported, and the refusal of a `createMill` that its import has called. */
let importing: { file: string; refusal?: Error } | undefined;

async function preload(lane: Lane, source: HandlerSource): Promise<void> {
  const current: typeof importing = { file: source.file };
  importing = current;
  try {
    await lane.handlers.load(source);
  } catch (error) {
    throw current.refusal ?? error;
  } finally {
    importing = undefined;
  }
  if (current.refusal) throw current.refusal;
}

Reflect.set(globalThis, NESTED_MILL, (): never => {
  const refusal = new InvalidOptionError(
    `${importing ? `Job file ${importing.file} imports a module that calls createMill` : 'A job called createMill'}, ` +
      'so threads would start threads. Keep jobs apart from the mill, and use job.add or job.services to reach it.',
  );
  if (importing) importing.refusal = Object.assign(refusal, { nestedMill: true });
  throw refusal;
});
