// Builds the three static files of the dashboard. Preact and uPlot are bundled in, so their licences go with them.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const noticeOf = (name) => `/*! ${name}\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8').trim()}\n*/`;

await build({
  entryPoints: {
    index: 'src/dashboard/index.html',
    app: 'src/dashboard/main.tsx',
  },
  outdir: 'dist/dashboard',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox124', 'safari17.5'],
  loader: { '.html': 'copy' },
  footer: { js: ['preact', 'uplot'].map(noticeOf).join('\n'), css: noticeOf('uplot') },
  logLevel: 'error',
});
