import type { Link } from './link.js';

export type JobEmit = unknown;

export const emitFor = (_link: Link): JobEmit => undefined;
