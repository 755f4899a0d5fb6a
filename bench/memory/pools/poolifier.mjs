import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { FixedThreadPool } from 'poolifier';

export function open({ threads, settings }) {
  const file = fileURLToPath(new URL('../threads/poolifier.mjs', import.meta.url));
  const pool = new FixedThreadPool(threads, file, { enableEvents: false, ...settings });
  return {
    run: (task, data, options) => pool.execute(data, task, undefined, options?.transfer),
    // Closing is not measured, and must not be able to hold up a run.
    close: () => Promise.race([pool.destroy(), sleep(2000)]),
  };
}
