import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMill } from 'threadmill';
import { onTestFinished } from 'vitest';
import { serverFor } from '../drivers/postgres/server.js';

export function sqliteFile() {
  const folder = mkdtempSync(join(tmpdir(), 'threadmill-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return join(folder, 'jobs.db');
}

/** The stores that processes can share, each with a function that makes an empty one. */
export async function sharedStores(suite) {
  const postgres = await serverFor(suite);
  const stores = [{ store: 'SQLite', empty: async () => `sqlite:${sqliteFile()}` }];
  return postgres ? [...stores, { store: 'PostgreSQL', empty: () => postgres.createDatabase() }] : stores;
}

export const memory = { store: 'memory', empty: async () => 'memory' };

const silent = { debug() {}, info() {}, warn() {}, error() {} };

/** A mill that is closed when the test ends. */
export async function open(options) {
  const mill = await createMill({ logger: silent, ...options });
  onTestFinished(() => mill.close({ timeout: 0 }));
  return mill;
}

/** Starts a fixture as a process. Resolves once it has sent its first message; later ones go to `onMessage`. */
export async function startProcess(file, options, onMessage = (_) => {}) {
  const child = fork(file, [JSON.stringify(options)], { execArgv: [] });
  const exited = once(child, 'exit');
  const kill = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  onTestFinished(kill);
  child.on('message', (message) => message === 'ready' || onMessage(message));
  await Promise.race([once(child, 'message'), exited]);
  return { child, exited, kill };
}

/** Repeats a check until it passes. `vi.waitFor` would move a fake clock on as it waits. */
export async function eventually(check) {
  for (const deadline = performance.now() + 40_000; ; await sleep(10)) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}
