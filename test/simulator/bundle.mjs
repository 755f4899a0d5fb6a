import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build } from 'esbuild';
import { restartable } from './restartable.mjs';

const SOURCE = fileURLToPath(new URL('../../src', import.meta.url));

/** The modules that load job files, by file name. A simulated thread is handed its definitions instead. */
const REPLACED = {
  'job-file.ts':
    'export const importJobs = async () => definitions(); export const importFile = async () => ({ default: plugin() });',
  'job-code.ts': 'export const codeFor = (_, file) => ({ file, sources: [] });',
  'loader.ts': 'export const loadInLane = undefined;',
};

const FOR_AUDIT = `export { Steps } from './shared/steps/steps.ts';`;

const FOR_JOBS = `${FOR_AUDIT} export { defineJob, definePlugin, PermanentError, RetryAfter } from './index.ts';`;

/** What each kind of thread evaluates. */
const ENTRIES = {
  main: `${FOR_AUDIT} export * from './index.ts';`,
  worker: `${FOR_JOBS} export { default as task } from './workers/lane-thread.ts';`,
  child: `${FOR_JOBS} import './workers/lane-process.ts';`,
  relay: `import './workers/relay-thread.ts';`,
};

/** What `nodeOf` supplies, with `definitions` and `plugin`. */
const GLOBALS = `require, process, globalThis, performance, crypto, Atomics, SharedArrayBuffer, FinalizationRegistry,
  setTimeout, clearTimeout, setInterval, clearInterval, setImmediate, clearImmediate, dateNow, mathRandom, definitions, plugin`;

/** Bundles a module of `src`, given as text. `patch` is `{ file, from, to }`, and is counted in `applied`. */
async function bundle(contents, patch, applied) {
  const load = async ({ path }) => {
    const replacement = REPLACED[path.split(/[\\/]/).at(-1)];
    if (replacement) return { contents: replacement };
    if (!patch || !path.replaceAll('\\', '/').endsWith(`/${patch.file}`)) return undefined;
    const text = await readFile(path, 'utf8');
    if (text.includes(patch.from)) applied.push(path);
    return { contents: text.replace(patch.from, () => patch.to), loader: 'ts' };
  };
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: SOURCE },
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    packages: 'external',
    ignoreAnnotations: true,
    external: contents === ENTRIES.main ? [] : ['./mill.js'],
    supported: { 'dynamic-import': false },
    define: {
      'Date.now': 'dateNow',
      'Math.random': 'mathRandom',
      'import.meta.url': '"file:///dist/index.js"',
    },
    plugins: [{ name: 'simulator', setup: (plugin) => plugin.onLoad({ filter: /\.ts$/ }, load) }],
  });
  return restartable(outputFiles[0].text, GLOBALS);
}

/** Few worlds have more threads of one kind, and further copies would never get warm. */
const KEPT_COPIES = 6;

/** Gives each thread of a world a copy of the code to itself, and uses the copies again in the next world. */
function copiesOf(body) {
  const compile = () => compileFunction(body, [], { filename: 'threadmill.js' });
  const copies = [];
  const makeExtra = compile();
  let [user, used] = [undefined, 0];
  return (world, node) => {
    if (world !== user) {
      for (const copy of copies.slice(0, used)) copy.clear();
      [user, used] = [world, 0];
    }
    if (used === KEPT_COPIES) return makeExtra().start(node);
    copies[used] ??= compile()();
    return copies[used++].start(node);
  };
}

/**
 * Compiles the source, to a function `(world, node)` for each of `ENTRIES`. Each call evaluates it
 * afresh on the Node.js that it is given, so no state passes from one thread, or one seed, to another.
 */
export async function compileMill(patch) {
  const applied = [];
  const compiling = Object.entries(ENTRIES).map(async ([name, text]) => [
    name,
    copiesOf(await bundle(text, patch, applied)),
  ]);
  const compiled = Object.fromEntries(await Promise.all(compiling));
  if (patch && applied.length === 0) throw new Error(`${patch.file} no longer has the text: ${patch.from}`);
  return compiled;
}
