import Module, { createRequire, isBuiltin } from 'node:module';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { compile } from './compile.js';
import { hostCompilesTypeScript, needsCompiling } from './format.js';
import { importHooks, type Place } from './import-hooks.js';
import { fileMissedBy } from './resolve.js';
import { codeOfSource, fileImportedBy, hasChanged, isProjectFile, reread, type Source } from './source.js';
import { forgetEdits, keepSources, readAhead, SOURCES, sourcesOf } from './sources.js';

/** What the types of `node:module` leave out. Every loader of CommonJS stands on these. */
interface CommonJs {
  _resolveFilename(request: string, parent: NodeJS.Module | undefined, ...rest: unknown[]): string;
  _nodeModulePaths(folder: string): string[];
  registerHooks(hooks: object): void;
  prototype: NodeJS.Module & {
    load(file: string): void;
    _compile(code: string, file: string, format?: string): void;
  };
}

const commonJs = Module as unknown as CommonJs;

/** Before this version, a hook on the importing thread changes how all CommonJS is loaded, the host's too. */
const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
const HAS_SYNC_HOOKS = major * 100 + minor >= (major === 25 ? 2501 : 2412);

let place: Place = 'host';
let requireIsHooked = false;
let importIsHooked = false;
let hooksThread: MessagePort | undefined;

/** Evaluates a file on the host's thread. Hooks are installed only if Node.js cannot load it unaided. */
export async function loadInHost(file: string): Promise<unknown> {
  const { cache } = createRequire(file);
  // CommonJS that failed, or that the host took out of the cache, is evaluated again.
  if (SOURCES.get(file)?.format === 'commonjs' && !cache[file]) forgetEdits(file, (each) => each in cache);
  await readAhead(file);
  const sources = sourcesOf(file);
  if (sources.some((source) => source.needsHooks)) hook(sources);
  return evaluate(file);
}

/** Evaluates a file in a lane's thread, from the sources that the main thread read, whatever is on disk now. */
export async function loadInLane(file: string, sources: readonly Source[]): Promise<unknown> {
  place = 'lane';
  keepSources(sources);
  hookRequire();
  if (sources.some((source) => source.needsHooks || source.importsLater || hasChanged(source))) hook(sources);
  const exported = await evaluate(file);
  // A file was edited while Node.js read it. This thread cannot unload it, and its replacement will see the edit.
  if (!importIsHooked && sources.some((source) => source.format === 'module' && hasChanged(source)))
    process.exit(1);
  return exported;
}

function evaluate(file: string): unknown {
  if (SOURCES.get(file)?.format === 'module') return import(pathToFileURL(file).href);
  return asNamespace(createRequire(import.meta.url)(file));
}

const asNamespace = (exports: { __esModule?: boolean } | undefined): unknown =>
  exports?.__esModule ? exports : { ...exports, default: exports };

/** What the wrapper of an imported CommonJS file calls. */
export function requireSource(file: string, jobFile: string): unknown {
  if (!SOURCES.has(file)) hook(sourcesOf(file, jobFile));
  return createRequire(import.meta.url)(file);
}

function hook(sources: readonly Source[]): void {
  if (sources.some((source) => source.compiles)) process.setSourceMapsEnabled(true);
  hookRequire();
  if (!importIsHooked && sources.some((source) => source.format === 'module' || source.importsLater)) {
    importIsHooked = true;
    if (HAS_SYNC_HOOKS) commonJs.registerHooks(importHooks(place));
    else hooksThread = startHooksThread();
    hooksThread?.postMessage([...SOURCES.values()]);
  } else hooksThread?.postMessage(sources);
}

function startHooksThread(): MessagePort {
  const { port1, port2 } = new MessageChannel();
  const data = { place, port: port2 };
  Module.register('./hooks-thread.js', import.meta.url, { data, transferList: [port2] });
  return port1;
}

/** Hooks `require`. It passes on whatever is not a job's module, or asked for by one. */
function hookRequire(): void {
  if (requireIsHooked) return;
  requireIsHooked = true;
  const { _resolveFilename, prototype } = commonJs;
  const { load } = prototype;
  const evaluated = new Set(Object.keys(createRequire(import.meta.url).cache));

  commonJs._resolveFilename = function (request, parent, ...rest) {
    const byNode = () => _resolveFilename.call(this, request, parent, ...rest);
    if (place === 'lane' && SOURCES.has(request)) return request;
    const importer = SOURCES.get(parent?.filename ?? '');
    // `require.resolve` may name other folders to search.
    const hasPaths = Object(rest[1]).paths !== undefined;
    return importer && !isBuiltin(request) && !hasPaths ? resolveFrom(importer, request, byNode) : byNode();
  };

  prototype.load = function (file) {
    if (place === 'lane' && !SOURCES.has(file) && needsCompiling(file)) hook(sourcesOf(file));
    const kept = SOURCES.get(file);
    const source = kept && evaluated.has(file) ? reread(kept) : kept;
    if (source && isOursToRun(source)) run(this, source);
    else load.call(this, file);
    evaluated.add(file);
  };
}

function run(module: CommonJs['prototype'], source: Source): void {
  const { file } = source;
  Object.assign(module, { filename: file, paths: commonJs._nodeModulePaths(dirname(file)) });
  if (source.format === 'json') module.exports = JSON.parse(source.text);
  else if (source.format === 'commonjs') module._compile(codeOfSource(source), file);
  else if (HAS_SYNC_HOOKS) module._compile(codeOfSource(source), file, 'module');
  // Without those hooks, the imports of a module that is required would not reach us.
  else module._compile(compile({ ...source, format: 'commonjs' }), file);
  module.loaded = true;
}

function resolveFrom(importer: Source, request: string, byNode: () => string): string {
  let file = fileImportedBy(importer, request);
  try {
    file ??= byNode();
  } catch (error) {
    file = fileMissedBy(error, importer.file);
    if (!file) throw error;
  }
  // A name that is computed at run time is not among the imports that were found in the text.
  const sources = !SOURCES.has(file) && isProjectFile(file) ? sourcesOf(file, importer.jobFile) : [];
  if (sources.some((source) => source.needsHooks)) hook(sources);
  return file;
}

function isOursToRun(source: Source): boolean {
  // The host may require the same module, and must then find it as its own loader makes it.
  if (place === 'host' && source.compiles && hostCompilesTypeScript()) return false;
  if (source.format !== 'module' || HAS_SYNC_HOOKS) return source.compiles || hasChanged(source);
  return sourcesOf(source.file).some((each) => each.needsHooks || hasChanged(each));
}
