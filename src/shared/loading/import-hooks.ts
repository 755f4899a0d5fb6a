import { createRequire, isBuiltin, type LoadHookContext, type ResolveHookContext } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { types } from 'node:util';
import { codeOf } from '../failure.js';
import { compile } from './compile.js';
import { needsCompiling } from './format.js';
import { fileMissedBy, packageFile } from './resolve.js';
import {
  codeOfSource,
  fileImportedBy,
  hasChanged,
  isProjectFile,
  readSource,
  reread,
  type Source,
} from './source.js';
import { SOURCES, sourcesOf } from './sources.js';

/** A lane's thread has no host, so all TypeScript in it is ours to compile. */
export type Place = 'host' | 'lane';

/** Node.js calls the hooks synchronously or, in older versions, asynchronously on a thread of their own. */
type Eventually<T> = T | Promise<T>;

type Resolved = { url: string; format?: string | null; shortCircuit?: boolean };
type Loaded = { format?: string | null; source?: unknown; shortCircuit?: boolean };
type Next<Context, Result> = (target: string, context: Context) => Eventually<Result>;

/** The query of a module that stands for CommonJS or JSON. With `=default`, its default is the compiled one's. */
const WRAPPER = '?threadmill-exports';

/** Hooks for `import`. They pass on whatever is not a job's module, or asked for by one. */
export const importHooks = (place: Place) => ({
  resolve(specifier: string, context: ResolveHookContext, next: Next<ResolveHookContext, Resolved>) {
    if (isRequire(context) || isBuiltin(specifier)) return next(specifier, context);
    const importer = context.parentURL?.includes(WRAPPER) ? undefined : sourceAt(context.parentURL);
    const own = importer
      ? fileImportedBy(importer, specifier)
      : place === 'lane' && sourceAt(specifier)?.file;

    const toFile = (file: string): Eventually<Resolved> => {
      const url = pathToFileURL(file).href;
      const source = SOURCES.get(file);
      return source && hasChanged(source) ? { url, shortCircuit: true } : next(url, context);
    };
    const orMissed = (error: unknown) => {
      const missed = importer?.compiles && fileMissedBy(error, importer.file);
      if (!missed) throw error;
      return toFile(missed);
    };
    const adopt = (resolved: Resolved): Resolved => {
      const file = fileAt(resolved.url);
      if (!file || !(importer ? isProjectFile(file) : place === 'lane' && needsCompiling(file)))
        return resolved;
      const [source] = sourcesOf(file, importer?.jobFile);
      if (!source || !needsWrapper(source, context)) return resolved;
      const url = `${pathToFileURL(file)}${WRAPPER}${importer?.format === 'commonjs' ? '=default' : ''}`;
      return { url, format: 'module', shortCircuit: true };
    };
    return chain(() => (own ? toFile(own) : chain(() => next(specifier, context), same, orMissed)), adopt);
  },

  load(url: string, context: LoadHookContext, next: Next<LoadHookContext, Loaded>): Eventually<Loaded> {
    const kept = isRequire(context) ? undefined : sourceAt(url);
    if (!kept) return next(url, context);
    if (url.includes(WRAPPER)) return { format: 'module', source: wrapperOf(kept, url), shortCircuit: true };
    const source = /[?#]/.test(url) ? reread(kept) : kept;
    const changed = hasChanged(source);
    if (source.format === 'commonjs' || !(source.compiles || changed)) return next(url, context);
    const ours = () => ({ format: source.format, source: codeOfSource(source), shortCircuit: true });
    if (place === 'lane' || changed) return ours();
    // The host's own loader goes first, since the host may import the same module.
    return chain(
      () => next(url, { ...context, format: context.format ?? undefined }),
      (loaded) => (loaded.format?.endsWith('typescript') ? ours() : loaded),
      (error) => (codeOf(error) === 'ERR_UNKNOWN_FILE_EXTENSION' ? ours() : rethrow(error)),
    );
  },
});

const isRequire = ({ conditions }: { conditions?: Iterable<string> }): boolean =>
  [...(conditions ?? [])].includes('require');

const fileAt = (url: string | undefined) => (url?.startsWith('file:') ? fileURLToPath(url) : undefined);

const sourceAt = (url: string | undefined): Source | undefined => SOURCES.get(fileAt(url) ?? '');

/** Node.js finds the exports of CommonJS by reading the file, and wants an attribute on an import of JSON. */
function needsWrapper(source: Source, { importAttributes }: ResolveHookContext): boolean {
  if (source.format === 'json') return importAttributes?.type === undefined;
  return source.format === 'commonjs' && (source.compiles || hasChanged(source));
}

/** A module that exports what `require` gives, so that both ways of loading a file share one instance. */
function wrapperOf(source: Source, url: string): string {
  const names = [...new Set(exportsOf(source))].filter((name) => name !== 'default' && name.isWellFormed());
  return [
    `import { requireSource } from ${JSON.stringify(new URL('./shared.js', import.meta.url))};`,
    `const all = requireSource(${JSON.stringify(source.file)}, ${JSON.stringify(source.jobFile)});`,
    `export default ${url.endsWith('=default') ? 'all?.__esModule ? all.default : all' : 'all'};`,
    ...names
      .map((name) => JSON.stringify(name))
      .map((name, index) => `const _${index} = all[${name}]; export { _${index} as ${name} };`),
  ].join('\n');
}

function exportsOf(source: Source | undefined, seen = new Set<Source>()): string[] {
  if (!source || seen.has(source)) return [];
  seen.add(source);
  if (source.format === 'json') {
    const value: unknown = JSON.parse(source.text);
    return value?.constructor === Object ? Object.keys(value) : [];
  }
  const { parse }: typeof import('cjs-module-lexer') = createRequire(import.meta.url)('cjs-module-lexer');
  const code = source.format === 'module' ? compile({ ...source, format: 'commonjs' }) : codeOfSource(source);
  const { exports, reexports } = parse(code);
  const passedOn = reexports.flatMap((specifier) => {
    const file =
      !isBuiltin(specifier) && (source.imports.get(specifier) ?? packageFile(specifier, source.file));
    return file ? exportsOf(SOURCES.get(file) ?? readSource(file, file), seen) : [];
  });
  return [...exports, ...passedOn];
}

const same = <T>(value: T): T => value;

function rethrow(error: unknown): never {
  throw error;
}

/** `then`, for a call that may as well answer or throw at once. */
function chain<T>(
  call: () => Eventually<T>,
  succeeded: (value: T) => Eventually<T>,
  failed: (error: unknown) => Eventually<T> = rethrow,
): Eventually<T> {
  let value: Eventually<T>;
  try {
    value = call();
  } catch (error) {
    return failed(error);
  }
  return types.isPromise(value) ? (value as Promise<T>).then(succeeded, failed) : succeeded(value as T);
}
