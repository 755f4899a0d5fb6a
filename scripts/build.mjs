// Bundles the package into a few flat files. A thread loads them each time it starts, and one file
// loads many times faster than the dozens it is made from.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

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

const sharedModules = readdirSync('src/shared', { recursive: true }).filter((file) => file.endsWith('.ts'));

/** Left to itself, esbuild would cut src/shared into a chunk for each combination of entries that uses it. */
const sharedAsOneFile = {
  name: 'shared as one file',
  setup: (plugin) =>
    plugin.onResolve({ filter: /^[./]+shared\// }, () => ({ path: './shared.js', external: true })),
};

rmSync('dist', { recursive: true, force: true });

await Promise.all([
  build({ entryPoints: ['src/workers/lane-task.cts'], outfile: 'dist/lane-task.cjs', format: 'cjs' }),
  build({
    ...options,
    stdin: {
      contents: sharedModules.map((file) => `export * from ${JSON.stringify(`./${file}`)};`).join('\n'),
      resolveDir: 'src/shared',
    },
    outfile: 'dist/shared.js',
  }),
  build({
    ...options,
    entryPoints: ['src/*.ts', 'src/workers/*-thread.ts'],
    entryNames: '[name]',
    outdir: 'dist',
    splitting: true,
    plugins: [sharedAsOneFile],
  }),
]);

if (existsSync('src/dashboard')) await import('./build-dashboard.mjs');
