export { type RedisOptions, redis } from './main/drivers/redis/index.js';
