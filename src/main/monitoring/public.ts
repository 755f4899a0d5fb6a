export type { AlertOptions } from './alerts.js';
export type { Explanation, Reason } from './explanation.js';
export type * from './stats.js';
