// The real code of both sides of a lane, on memory and ports whose every access is a step of the search.
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build } from 'esbuild';
import { perform } from './slot-model-search.ts';

const read = (at: string) => perform(`read ${at}`, (memory) => memory.get(at) ?? 0);

const write = (at: string, value: unknown) =>
  perform(`write ${at} = ${value}`, (memory) => void memory.set(at, value));

/** Reads and writes in one step, and gives what was there. */
const update = (at: string, change) =>
  perform(`update ${at}`, (memory) => {
    const before = memory.get(at) ?? 0;
    memory.set(at, change(before));
    return before;
  });

/** Stands in for the constructor of a typed array. A buffer is only a name. */
const viewOf = (kind: string) =>
  new Proxy(Object, {
    construct: (_, [{ name }]) =>
      new Proxy(
        {},
        {
          get: (_, index) =>
            index === 'name' ? `${name} ${kind}` : read(`${name} ${kind} ${String(index)}`),
          set: (_, index, value) => write(`${name} ${kind} ${String(index)}`, value) ?? true,
        },
      ),
  });

export const MEMORY = [{ name: 'slots' }, { name: 'data' }, { name: 'results' }];

let buffers = 0;

const SHARED = {
  SharedArrayBuffer: new Proxy(Object, { construct: () => MEMORY[buffers++ % MEMORY.length] }),
  Int32Array: viewOf('int'),
  Float64Array: viewOf('float'),
  Buffer: {
    from: ({ name }) => ({
      write: (text, at) => write(`${name} text ${at}`, text) ?? text.length,
      toString: (_, from, to) => String(read(`${name} text ${from}`)).slice(0, to - from),
    }),
  },
  Atomics: {
    load: (ints, index) => ints[index],
    store: (ints, index, value) => write(`${ints.name} ${index}`, value),
    add: (ints, index, by) => update(`${ints.name} ${index}`, (value) => value + by),
    sub: (ints, index, by) => update(`${ints.name} ${index}`, (value) => value - by),
    compareExchange: (ints, index, expected, next) =>
      update(`${ints.name} ${index}`, (value) => (value === expected ? next : value)),
    notify() {},
    // No wait times out, so a wake-up that is lost shows. The death of the lane ends the main thread's.
    wait: (ints, index, value) =>
      perform(
        `wait on ${ints.name} ${index}`,
        () => 'ok',
        (memory) => (memory.get(`${ints.name} ${index}`) ?? 0) !== value || memory.has('dead'),
      ),
  },
};

/** A list in the memory. */
export const listIn = (memory, name: string) => JSON.parse(memory.get(name) || '[]');

export const append = (name: string, item: unknown) =>
  perform(
    `append to ${name}`,
    (memory) => void memory.set(name, JSON.stringify([...listIn(memory, name), item])),
  );

/** Takes the first of a list. */
export function shift(name: string) {
  const text = perform(`shift ${name}`, (memory) => {
    const [first, ...rest] = listIn(memory, name);
    memory.set(name, rest.length > 0 ? JSON.stringify(rest) : '');
    return JSON.stringify(first);
  });
  return text && JSON.parse(text);
}

export const isDead = () => read('dead') === 1;

const MODULES = {
  'node:async_hooks': {
    ...createRequire(import.meta.url)('node:async_hooks'),
    AsyncLocalStorage: class {
      enterWith() {}
    },
  },
  'node:perf_hooks': { performance: { now: () => 1 } },
  'node:worker_threads': {
    receiveMessageOnPort() {
      const message = shift('to lane');
      return message && { message };
    },
  },
};

/** The ring is made small enough to wrap, a pipe so small that a short text goes by port, and a text one access. */
const SHRINKING = [
  { file: 'slots.ts', from: /const SLOTS = \d+/, to: 'const SLOTS = 2' },
  { file: 'bell.ts', from: /const BRIEF = .*/, to: 'const BRIEF = 0;' },
  { file: 'pipe.ts', from: /const CAPACITY = .*/, to: 'const CAPACITY = 64 + 48;' },
  { file: 'latin1.ts', from: /SHORT_TO_WRITE] = .*/, to: 'SHORT_TO_WRITE] = [0, 0];' },
];

const ENTRY = `
  export { HandedJobs } from './main/executors/pools/handed-jobs.ts';
  export { Slots } from './shared/lane/slots.ts';
  export { Runner } from './shared/job/runner.ts';
  export { Lane } from './workers/lane.ts';`;

/** `patches` are further replacements of text, each of which must be found. */
export async function loadLaneCode(...patches) {
  const unapplied = new Set([...SHRINKING, ...patches]);
  async function load({ path }) {
    const file = basename(path);
    if (file === 'registry.ts') return { contents: 'export const UNKNOWN_RUN_TIME = 30;' };
    if (file === 'snapshot.ts')
      return {
        contents:
          'export const snapshot = (value) => JSON.stringify(value), snapshotText = 0, explain = 0, checkPortable = 0, copyOf = 0;',
      };
    if (file === 'handlers.ts') return { contents: 'export class Handlers {}' };
    let contents = await readFile(path, 'utf8');
    for (const patch of unapplied) {
      const patched = patch.file === file ? contents.replace(patch.from, patch.to) : contents;
      if (patched !== contents) unapplied.delete(patch);
      contents = patched;
    }
    if (['slots.ts', 'pipe.ts', 'bell.ts'].includes(file))
      contents += `\nconst { ${Object.keys(SHARED)} } = shared;`;
    return { contents, loader: 'ts' };
  }
  const { outputFiles } = await build({
    stdin: { contents: ENTRY, resolveDir: fileURLToPath(new URL('../../src', import.meta.url)) },
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    define: { 'import.meta.url': '"file:///dist/shared.js"' },
    packages: 'external',
    plugins: [{ name: 'model', setup: (plugin) => plugin.onLoad({ filter: /\.ts$/ }, load) }],
  });
  for (const { file, from } of unapplied) throw new Error(`${file} no longer has the text ${from}`);
  const module = { exports: {} };
  const require = (name) => MODULES[name] ?? createRequire(import.meta.url)(name);
  compileFunction(outputFiles[0].text, ['module', 'require', 'shared'])(module, require, SHARED);
  return module.exports;
}
