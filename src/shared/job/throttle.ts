import type { Link } from './link.js';

export type JobThrottle = unknown;

export const throttleFor = (_link: Link): JobThrottle => undefined;

export const fetchFor = (_link: Link): typeof fetch => fetch;
