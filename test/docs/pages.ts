import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const read = (page: string) => readFileSync(join(root, page), 'utf8');

/** The manual's pages, as paths from the root. */
export const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** A fenced block: its indent, its language and its code. */
export const FENCE = /^( *)```(\w*).*\n([\s\S]*?)^\1```$/gm;
