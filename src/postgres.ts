export { postgres } from './main/drivers/postgres/index.js';
export type { PostgresOptions, PostgresPool } from './main/drivers/postgres/options.js';
