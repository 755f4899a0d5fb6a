import { encodeError, toError } from '../shared/failure.js';
import type { Lane } from './lane.js';

/**
 * An uncaught error or an exit may come from the running job, or from a timer that an earlier job left
 * behind. Only the first is the running job's fault.
 */
export function watchForStrays(lane: Lane): void {
  let uncaught: Error | undefined;

  process.on('uncaughtException', (thrown) => {
    if (lane.running && lane.origin.getStore() === lane.running) {
      // The rest of the job may still be under way, and only ending the thread stops it.
      uncaught = toError(thrown);
      process.exit(1);
    }
    lane.post({ type: 'stray', error: encodeError(toError(thrown)) });
  });

  process.on('exit', (code) => {
    const origin = lane.origin.getStore();
    const error = uncaught ?? new Error(`process.exit(${code}) was called`);
    lane.post({ type: 'ending', error: encodeError(error), blameless: !!origin && origin !== lane.running });
  });
}
