export { type FaktoryOptions, faktory } from './main/drivers/faktory/index.js';
