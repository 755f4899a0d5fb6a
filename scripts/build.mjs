// Bundles the package into a few flat files. A thread loads them each time it starts, and one file
// loads many times faster than the dozens it is made from.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { planBundles } from './build-bundles.mjs';
import { buildCommonJs } from './build-commonjs.mjs';

const options = {
  bundle: true,
  packages: 'external',
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  logLevel: 'error',
  // Node would otherwise scan Comlink's CommonJS build for its exports, in every thread.
  alias: { comlink: 'comlink/dist/esm/comlink.mjs' },
};

const sourcesIn = (folder, pattern) =>
  readdirSync(folder)
    .filter((file) => pattern.test(file))
    .map((file) => `${folder}/${file}`);

const subpaths = sourcesIn('src', /^(?!index\.|cli\.).+\.ts$/);
const threads = sourcesIn('src/workers', /-(?:thread|process)\.ts$/);

const bundles = await planBundles(
  options,
  ['src/index.ts', 'src/cli.ts', ...subpaths, ...threads],
  [
    // All that the host loads before it starts its first thread.
    { name: 'core', from: 'src/index.ts', holds: (module) => module !== 'src/index.ts' },
    {
      name: 'shared',
      from: 'src/workers/lane-thread.ts',
      holds: (module) => module.startsWith('src/shared/'),
    },
    { name: 'mill', from: 'src/main/mill/mill.ts', holds: () => true },
  ],
);

const entries = { ...options, entryNames: '[name]', outdir: 'dist' };

rmSync('dist', { recursive: true, force: true });

await Promise.all([
  bundles.build(),
  // The command line parses its arguments in one CommonJS file, since starting Node's loader of modules takes as
  // long as all the rest of `--help`.
  build({
    ...options,
    entryPoints: ['src/cli.ts'],
    outfile: 'dist/cli.cjs',
    format: 'cjs',
    define: { 'import.meta.url': '__filename' },
    plugins: [bundles.using()],
  }),
  build({ entryPoints: ['src/workers/lane-task.cts'], outfile: 'dist/lane-task.cjs', format: 'cjs' }),
  // What threads load is not split into chunks.
  build({
    ...entries,
    entryPoints: ['src/index.ts', ...threads],
    plugins: [bundles.using('core', 'shared')],
  }),
  build({
    ...entries,
    entryPoints: [...subpaths, ...bundles.onDemand],
    splitting: true,
    plugins: [bundles.using('core', 'shared', 'mill')],
  }),
]);

// Importing a built-in module reads all its exports, which loads much of Node.js that nobody uses.
for (const file of readdirSync('dist').filter((name) => name.endsWith('.js'))) {
  const text = readFileSync(`dist/${file}`, 'utf8').replace(
    /^import (?:\* as )?([^;]+?) from ("node:[\w/]+");$/gm,
    (_, names, module) =>
      names
        .split(/(?<=^\w+), /)
        .map((each) => `const ${each.replaceAll(' as ', ': ')} = process.getBuiltinModule(${module});`)
        .join(' '),
  );
  if (/^(?:import .*|}) from "node:/m.test(text))
    throw new Error(`dist/${file} still imports a built-in module.`);
  writeFileSync(`dist/${file}`, text);
}

await buildCommonJs(options, ['src/index.ts', ...subpaths]);
await import('./build-dashboard.mjs');
