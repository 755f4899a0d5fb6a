import type { Driver } from '../driver.js';
import { type PostgresOptions, readOptions } from './options.js';
import { PostgresDriver } from './postgres-driver.js';

/** A driver that keeps jobs in PostgreSQL, for `createMill({ connection })`. */
export const postgres = (options: PostgresOptions): Driver => new PostgresDriver(readOptions(options));

export const fromUrl = (url: string): Driver => postgres({ url });
