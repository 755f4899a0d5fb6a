import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { runInNewContext } from 'node:vm';
import { isObject } from './checks.js';
import { type Definition, definitionOf } from './definition.js';
import { InvalidOptionError } from './errors.js';
import { toError } from './failure.js';

let typeScript: Promise<void> | undefined;

async function enableTypeScript(): Promise<void> {
  const [esm, cjs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')]);
  esm.register();
  cjs.register();
}

/** Imports a user's file, TypeScript or JavaScript. A fault in it is reported with its file and line. */
export async function importFile(path: string): Promise<Record<string, unknown>> {
  const isTypeScript = /\.[cm]?tsx?$/i.test(path);
  if (isTypeScript) {
    typeScript ??= enableTypeScript();
    await typeScript;
  }
  try {
    // CommonJS that reaches Node 20 through an import hook cannot require an ES module, such as this package.
    if (isTypeScript && isCommonJs(path)) return asNamespace(createRequire(path)(path));
    return await import(pathToFileURL(path).href);
  } catch (thrown) {
    const cause = toError(thrown);
    throw new InvalidOptionError(`Cannot load ${path}: ${cause.message}${placeOf(cause)}`, { cause });
  }
}

function isCommonJs(path: string): boolean {
  if (/\.[cm]ts$/i.test(path)) return /\.cts$/i.test(path);
  for (let folder = dirname(path); ; folder = dirname(folder)) {
    const manifest = join(folder, 'package.json');
    if (existsSync(manifest)) return createRequire(path)(manifest).type !== 'module';
    if (folder === dirname(folder)) return true;
  }
}

const asNamespace = (exports: Record<string, unknown>) =>
  exports?.__esModule ? exports : { default: exports };

function placeOf(error: Error): string {
  try {
    // Node keeps the place of a module's syntax error to itself until the error passes through `vm`.
    if (error instanceof SyntaxError) runInNewContext('throw error', { error });
  } catch {}
  const places = error.stack?.match(/(?:file:\/\/|[A-Z]:\\|(?<![\w:/])\/)[^\n()]*?:\d+(?::\d+)?/g) ?? [];
  const place = places.find((each) => !each.includes('node_modules'));
  return place && !error.message.includes(place) ? ` (at ${place})` : '';
}

/** The jobs that a file exports: by name, as its default, or in a list or object that is its default. */
export async function importJobs(path: string): Promise<Definition[]> {
  const exported = await importFile(path);
  const values = [...Object.values(exported), ...membersOf(exported.default)];
  // CommonJS that was compiled from a module holds its real default export one level further down.
  if (isObject(exported.default)) values.push(...membersOf(exported.default.default));
  return [...new Set(values.map(definitionOf).filter((definition) => definition !== undefined))];
}

const membersOf = (value: unknown): unknown[] =>
  typeof value === 'object' && value !== null ? Object.values(value) : [];
