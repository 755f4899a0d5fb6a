// Bundles the package into a few flat files. A thread loads them each time it starts, and one file
// loads many times faster than the dozens it is made from.
import { existsSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });

await build({
  entryPoints: ['src/*.ts', 'src/workers/*-thread.ts'],
  entryNames: '[name]',
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  logLevel: 'error',
});

if (existsSync('src/dashboard')) await import('./build-dashboard.mjs');
