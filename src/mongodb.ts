export { type MongodbOptions, mongodb } from './main/drivers/mongodb/index.js';
