import { resolve } from 'node:path';
import { InvalidOptionError } from '../../shared/errors.js';
import type { Driver } from '../drivers/driver.js';
import { memory } from '../drivers/memory/index.js';
import type { Settings } from '../mill/options.js';

/** Each driver is loaded only when a connection names it. */
const DRIVERS: [scheme: RegExp, load: () => Promise<{ fromUrl(url: string): Driver }>][] = [
  [/^postgres(?:ql)?:\/\//i, () => import('../drivers/postgres/index.js')],
  [/^rediss?:\/\//i, () => import('../drivers/redis/index.js')],
  [/^mongodb(?:\+srv)?:\/\//i, () => import('../drivers/mongodb/index.js')],
];

/** The driver for a connection. A relative SQLite path is taken from `base`. */
export async function driverFor(connection: string | Driver, { base }: Settings): Promise<Driver> {
  if (typeof connection !== 'string') return connection;
  if (connection === 'memory' || connection === 'sync') return memory();
  const path = /^sqlite:(?:\/\/)?(.+)/is.exec(connection)?.[1];
  if (path) return (await import('../drivers/sqlite/index.js')).fromUrl(`sqlite:${resolve(base, path)}`);
  const load = DRIVERS.find(([scheme]) => scheme.test(connection))?.[1];
  if (load) return (await load()).fromUrl(connection);
  // What follows the scheme may be a password.
  const shown = /^[\w+ -]*:?/.exec(connection)?.[0];
  throw new InvalidOptionError(
    `Unknown connection "${shown}". Use memory, sync, sqlite:PATH, postgres://, redis://, mongodb://, sqs://, ` +
      'faktory://, a driver, or a name from the option "connections".',
  );
}
