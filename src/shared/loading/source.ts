import { type Stats, statSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compile, compileAsync } from './compile.js';
import { type Format, formatOf, hasModuleSyntax, isScript, needsCompiling, readText } from './format.js';
import { type Importer, isInstalled, isPath, packageFile, pathOf, resolveImport } from './resolve.js';

/** One module of a job, as it was when it was read. It is plain data, so that it can be sent to threads. */
export interface Source extends Importer {
  readonly version: string;
  /** In epoch milliseconds. */
  readonly modifiedAt: number;
  readonly format: Format;
  readonly text: string;
  /** Whether Node.js cannot run the text as it is. */
  readonly compiles: boolean;
  /** What it compiled to, unless it has an error. */
  readonly compiled: string | undefined;
  /** The file of each path and alias that it imports. */
  readonly imports: ReadonlyMap<string, string>;
  /** The packages that it imports. A thread need read no tsconfig to learn that they are no aliases. */
  readonly packages: ReadonlySet<string>;
  /** The project's files that it imports, those of linked packages included. */
  readonly dependencies: readonly string[];
  /** Whether Node.js would fail to load it, or to find one of its imports. */
  readonly needsHooks: boolean;
  /** Whether it may import one of the project's files while a job runs. */
  readonly importsLater: boolean;
}

/** A parser would slow the start. What only looks like an import costs no more than the reading of a file. */
const IMPORT = /\b(from|import|require)\s*(\(\s*)?(['"`])([^'"`{\n]+)\3/g;

/** JSDoc imports its types, and must not make JavaScript pay for TypeScript. */
const OPENS_COMMENT = /(?:^\/\/|\n[ \t]*(?:\/\/|\*))[^\n]*$|\/\*\*[^\n/]*$/;

const OWN_FOLDER = dirname(fileURLToPath(import.meta.url)) + sep;

const versionOf = (stats: Stats | undefined) => `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;

export const hasChanged = ({ file, version }: Source): boolean =>
  version !== versionOf(statSync(file, { throwIfNoEntry: false }));

/** Whether a file is the project's own code, and not that of an installed package. */
export const isProjectFile = (file: string): boolean =>
  needsCompiling(file) || (isLoadable(file) && !isInstalled(file) && !file.startsWith(OWN_FOLDER));

const isLoadable = (file: string): boolean => isScript(file) || /\.json$/i.test(file);

/** Throws if the text does not compile. */
export const codeOfSource = (source: Source): string =>
  source.compiles ? (source.compiled ?? compile(source)) : source.text;

/** The project's file that an import stands for. Packages are left to Node.js. */
export const fileImportedBy = (source: Source, specifier: string): string | undefined =>
  source.packages.has(specifier)
    ? undefined
    : (source.imports.get(specifier) ?? resolveImport(specifier, source));

export function readSource(file: string, jobFile: string): Source {
  const read = readUncompiled(file, jobFile);
  return toSource(read, read.compiles ? compileOrSkip(read) : undefined);
}

export async function readSourceAsync(file: string, jobFile: string): Promise<Source> {
  const read = readUncompiled(file, jobFile);
  // The fault may be that of esbuild's process, which the host shares and can stop.
  return toSource(
    read,
    read.compiles ? await compileAsync(read).catch(() => compileOrSkip(read)) : undefined,
  );
}

function readUncompiled(file: string, jobFile: string) {
  const stats = statSync(file);
  const text = readText(file);
  const format = formatOf(file, text);
  const compiles =
    needsCompiling(file) || (needsCompiling(jobFile) && format === 'commonjs' && hasModuleSyntax(text));
  return { file, jobFile, text, format, compiles, version: versionOf(stats), modifiedAt: stats.mtimeMs };
}

function toSource(read: ReturnType<typeof readUncompiled>, compiled: string | undefined): Source {
  const { text, format, compiles } = read;
  const code = compiles || format === 'json' ? (compiled ?? '') : text;
  const found = importsOf(read, code);
  return {
    ...read,
    ...found,
    compiled,
    needsHooks: compiles || found.needsHooks,
    importsLater: found.importsLater || (compiles && /\bimport\(/.test(code)),
  };
}

/** For a module that is loaded a second time. That is done on purpose, to get what is on disk now. */
export const reread = (source: Source): Source =>
  hasChanged(source) ? readSource(source.file, source.jobFile) : source;

/** The error is raised when the file is imported, which may never happen. */
function compileOrSkip(input: Parameters<typeof compile>[0]): string | undefined {
  try {
    return compile(input);
  } catch {
    return undefined;
  }
}

function importsOf(importer: Importer, code: string) {
  const imports = new Map<string, string>();
  const packages = new Set<string>();
  const dependencies = new Set<string>();
  let [needsHooks, importsLater] = [false, false];
  for (const { 1: keyword, 2: call, 4: specifier, index } of code.matchAll(IMPORT)) {
    if (!specifier || isBuiltin(specifier) || (keyword === 'from' && call)) continue;
    if (specifier === 'threadmill' && !needsCompiling(importer.file)) continue;
    if (OPENS_COMMENT.test(code.slice(Math.max(index - 120, 0), index))) continue;
    const own = resolveImport(specifier, importer);
    if (own) {
      imports.set(specifier, own);
      const exact = own === pathOf(specifier, importer.file);
      needsHooks ||= !isPath(specifier) || (keyword !== 'require' && !exact);
    }
    const file = own ?? packageFile(specifier, importer.file);
    if (!own && file !== undefined && !isPath(specifier)) packages.add(specifier);
    if (!file || !(own ? isLoadable(file) : isProjectFile(file))) continue;
    dependencies.add(file);
    importsLater ||= keyword === 'import' && call !== undefined;
  }
  return { imports, packages, dependencies: [...dependencies], needsHooks, importsLater };
}
