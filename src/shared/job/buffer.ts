import type { Link } from './link.js';

export type JobBuffer = unknown;

export const bufferFor = (_link: Link): JobBuffer => undefined;
