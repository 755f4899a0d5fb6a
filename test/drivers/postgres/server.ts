import { readFileSync } from 'node:fs';
import { afterAll, expect, onTestFinished, vi } from 'vitest';
import { findPostgres, query, startPostgres } from '../../support/postgres.js';

/** A server for one test file, or `undefined` if PostgreSQL is not installed. */
export async function serverFor(suite, settings = {}) {
  if (!findPostgres(suite)) return undefined;
  const server = await startPostgres({ fsync: 'off', ...settings });
  afterAll(() => server.stop());
  return server;
}

/** The URL of a new database that holds the dump of a version. */
export async function restored(server, version) {
  const url = await server.createDatabase();
  await query(url, readFileSync(new URL(`fixtures/version-${version}.sql`, import.meta.url), 'utf8'));
  return url;
}

/** Opens a driver until the end of the test. */
export async function opened(driver) {
  await driver.open();
  onTestFinished(() => driver.close());
  return driver;
}

/** Waits until this many calls wait for a lock. */
export const blockedOn = (url, count) =>
  vi.waitFor(
    async () => expect(await query(url, 'SELECT FROM pg_locks WHERE NOT granted')).toHaveLength(count),
    { timeout: 40_000 },
  );

export const claimOf = (count, fields = {}) => ({
  queue: 'main',
  names: ['job'],
  count,
  caps: new Map(),
  lease: 60_000,
  ...fields,
});
