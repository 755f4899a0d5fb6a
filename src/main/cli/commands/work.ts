import { dirname } from 'node:path';
import { toError } from '../../../shared/failure.js';
import { findConfigFile, loadConfig } from '../config.js';
import { onStopSignal } from '../stop-signals.js';
import { WorkerLog } from '../worker/log.js';
import { type WorkFlags, workerOptions } from '../worker/options.js';
import { runWatched } from '../worker/watched.js';
import { Watcher } from '../worker/watcher.js';
import { runWorker } from '../worker/worker.js';

export async function work(connection: string | undefined, given: WorkFlags): Promise<void> {
  const flags = { ...given, connection };
  const log = new WorkerLog(flags);
  try {
    if (!flags.watch)
      await runWorker(workerOptions(await loadConfig(flags), flags), flags, log, onStopSignal);
    else if (process.env.THREADMILL_WATCHED) await runWatched(flags, log);
    else {
      const file = findConfigFile(flags);
      process.exitCode = await new Watcher(file ? dirname(file) : process.cwd(), log).run();
    }
  } catch (error) {
    log.fatal(toError(error).message);
    process.exitCode = 1;
  }
  log.flush();
}
