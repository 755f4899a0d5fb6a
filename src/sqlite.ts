export { type SqliteOptions, sqlite } from './main/drivers/sqlite/index.js';
