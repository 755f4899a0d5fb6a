export type { Duration } from './shared/duration.js';
export * from './shared/errors.js';
