// What people assemble to get priorities and timeouts that end a thread: p-queue in front of Piscina.
import PQueue from 'p-queue';
import { open as openPiscina } from './piscina.mjs';

const TIMEOUT = 600_000;

export function open({ threads }) {
  const pool = openPiscina({ threads, settings: { recordTiming: false } });
  const queue = new PQueue({ concurrency: threads });

  async function runWithTimeout(task, data, transfer) {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(), TIMEOUT);
    try {
      return await pool.run(task, data, { transfer, signal: timeout.signal });
    } finally {
      clearTimeout(timer);
    }
  }

  return {
    run: (task, data, { priority = 0, transfer } = {}) =>
      queue.add(() => runWithTimeout(task, data, transfer), { priority }),
    close: pool.close,
  };
}
