import { afterAll, onTestFinished } from 'vitest';
import { findPostgres, startPostgres } from '../../support/postgres.js';

/** A server for one test file, or `undefined` if PostgreSQL is not installed. */
export async function serverFor(suite, settings = {}) {
  if (!findPostgres(suite)) return undefined;
  const server = await startPostgres({ fsync: 'off', ...settings });
  afterAll(() => server.stop());
  return server;
}

/** Opens a driver until the end of the test. */
export async function opened(driver) {
  await driver.open();
  onTestFinished(() => driver.close());
  return driver;
}

export const claimOf = (count, fields = {}) => ({
  queue: 'main',
  names: ['job'],
  count,
  caps: new Map(),
  lease: 60_000,
  ...fields,
});
