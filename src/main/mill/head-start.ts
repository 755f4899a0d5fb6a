import { DEFAULT_POOL, definitionOf } from '../../shared/definition.js';
import { copyEnvironment } from '../executors/pools/environment.js';
import { aMaxMemory, Workers } from '../executors/threads/workers.js';

/**
 * Starts the first thread while the mill loads, if the options suggest that a job will need it. They have not been
 * checked yet. The pool ends it if none does.
 */
export function headStart(options: unknown): Workers | undefined {
  const { jobs = [], work, connection, threads, maxMemory } = Object(options);
  const mayNeedIt = (job: unknown) => {
    const { runIn = 'thread', pool = DEFAULT_POOL } = definitionOf(job) ?? {};
    return runIn === 'thread' && pool === DEFAULT_POOL;
  };
  if (![jobs].flat().some(mayNeedIt) || work === false || connection === 'sync' || threads?.min === 0)
    return undefined;
  try {
    return new Workers(
      maxMemory === undefined ? undefined : aMaxMemory(maxMemory, 'maxMemory'),
      copyEnvironment(),
    );
  } catch {
    // The mill reports a bad option, and a ban on threads if it turns out to need one.
    return undefined;
  }
}
