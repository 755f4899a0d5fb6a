import { fileURLToPath } from 'node:url';
import { FixedThreadPool } from 'poolifier';

export function open({ threads, settings }) {
  const file = fileURLToPath(new URL('../threads/poolifier.mjs', import.meta.url));
  const pool = new FixedThreadPool(threads, file, { enableEvents: false, ...settings });
  return {
    run: (task, data, options) => pool.execute(data, task, undefined, options?.transfer),
    async close() {
      // poolifier unrefs its threads as it ends them, and the process would exit before it is done.
      const keepAlive = setTimeout(() => {}, 10_000);
      await pool.destroy();
      clearTimeout(keepAlive);
    },
  };
}
