import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { check, isObject, refuse, shape } from '../../../shared/checks.js';
import { type Duration, toMilliseconds } from '../../../shared/duration.js';
import type { Driver } from '../driver.js';
import { SqliteDriver } from './sqlite-driver.js';

export interface SqliteOptions {
  /** The database file. It is created, with its folder, if it is missing. */
  path: string | URL;
  /** How often to look for what other processes have done. The default is 100 ms. */
  pollEvery?: Duration;
}

const aFile = check(
  "the path of a file (for jobs in memory, use the connection 'memory')",
  (value): value is string | URL =>
    value instanceof URL
      ? value.protocol === 'file:'
      : typeof value === 'string' && !/^\s*$|(^|[/\\]):memory:$/.test(value),
);

const readOptions = shape({
  path: aFile,
  pollEvery: (value, what) => {
    const every = toMilliseconds(value, what);
    return every > 0 && every < Infinity ? every : refuse(what, 'a finite duration above 0', value);
  },
});

/** A driver that keeps jobs in a SQLite file, which the processes of one machine can share. */
export function sqlite(file: string | URL | SqliteOptions): Driver {
  const options =
    isObject(file) && !(file instanceof URL) ? readOptions(file, 'The options of sqlite()') : undefined;
  const path = aFile(options ? options.path : file, 'The path of a SQLite connection');
  return new SqliteDriver(
    path instanceof URL ? fileURLToPath(path) : resolve(path),
    options?.pollEvery ?? 100,
  );
}

/** Reads `sqlite:PATH`. */
export const fromUrl = (url: string): Driver => sqlite(url.replace(/^sqlite:(\/\/)?/i, ''));
