import { symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { FORMATS, importing, jobFile, project } from './project.js';

const BOM = '\uFEFF';
const ALIAS = '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }';
const runAll = (jobs, names) => `
  const mill = await open(${JSON.stringify(jobs)}.map(at));
  for (const name of ${JSON.stringify(names)}) print(await both(mill, name));
  await mill.close();`;

test('an alias is read from the tsconfig nearest each job file, in every format', async () => {
  const files = {
    'a/tsconfig.json': ALIAS,
    'b/base.json': `${BOM}{ // shared\r\n "compilerOptions": { "baseUrl": "lib", "paths": { "@/*": ["*"], }, }, }`,
    'b/tsconfig.json': `${BOM}/* ours */ { "extends": "./base.json" }`,
    'b/package.json': '{ "type": "module" }',
    'a/src/config.ts': "export { word } from '@/word';",
    'a/src/word/index.ts': "export const word: string = 'a';",
    'b/lib/config.ts': "export * from './word.js';",
    'b/lib/word.ts': "export const word: string = 'b';",
    'b/jobs/job.ts': jobFile('ts', 'b', importing('ts', 'word', '@/config'), 'word'),
  };
  for (const ending of FORMATS)
    files[`a/jobs/job.${ending}`] = jobFile(ending, ending, importing(ending, 'word', '@/config'), 'word');
  expect(await project(files).host(runAll(['a/jobs', 'b/jobs'], [...FORMATS, 'b']))).toEqual([
    ...FORMATS.map(() => ['a', 'a']),
    ['b', 'b'],
  ]);
});

test.each(['commonjs', 'module'])(
  'TypeScript in a %s package imports as its authors write it',
  async (type) => {
    const head = `
    import data, { n } from '../data.json';
    import deep from 'old/deep';
    import { own } from '#lib/own.js';
    import { linked } from 'linked';
    import { a } from '../lib/both.cjs';
    import { b } from '../lib/both.mjs';
    import { c } from '../lib/syntax.js';
    enum Kind { One = 1 }
    const later = (name: string) => import(\`../lib/\${name}.ts\`);`;
    const result = `[data.n, n, deep, own, linked, a, b, c, Kind.One, (await import('../lib/lazy')).default,
    (await later('computed')).value, import.meta.url.endsWith('/jobs/job.ts')]`;
    const { host, write, path } = project({
      'package.json': JSON.stringify({ type, imports: { '#lib/*': './lib/*' } }),
      'data.json': `${BOM}{ "n": 1 }`,
      'lib/own.ts': 'export const own: number = 3;',
      'lib/both.cts': "export * from './inner.cjs';",
      'lib/inner.cts': 'export const a: number = 5;',
      'lib/both.mts': 'export const b: number = 6;',
      'lib/syntax.js': 'export const c = 7;',
      'lib/lazy.ts': "export default 'lazy' as string;",
      'lib/computed.ts': "export const value: string = 'computed';",
      'linked/package.json': '{ "type": "module", "exports": "./index.ts" }',
      'linked/index.ts': 'export const linked: number = 4;',
      'jobs/job.ts': jobFile('ts', 'job', head, result),
    });
    write('node_modules/old/deep.js', 'module.exports = 2;');
    symlinkSync(path('linked'), path('node_modules/linked'));
    const all = [1, 1, 2, 3, 4, 5, 6, 7, 1, 'lazy', 'computed', true];
    expect(await host(runAll(['jobs'], ['job']))).toEqual([[all, all]]);
  },
);

test('byte order marks, CRLF and shebangs change nothing', async () => {
  const files = { 'package.json': `${BOM}{\r\n}` };
  const starts = { bom: BOM, shebang: '#!/usr/bin/env node\n' };
  const names = [];
  for (const ending of FORMATS) {
    for (const [kind, start] of Object.entries(starts)) {
      names.push(`${kind}-${ending}`);
      const text = start + jobFile(ending, names.at(-1), '', "'ran'");
      files[`jobs/${kind}.${ending}`] = text.replaceAll('\n', '\r\n');
    }
  }
  expect(await project(files).host(runAll(['jobs'], names))).toEqual(names.map(() => ['ran', 'ran']));
});

test.each(FORMATS)('a config file in .%s has aliases, and may have a byte order mark', async (ending) => {
  const { start } = project({
    'package.json': `${BOM}{}`,
    'tsconfig.json': BOM + ALIAS,
    'src/config.ts': "export const jobs: string = './work';",
    'work/job.mjs': jobFile('mjs', 'job', '', "'ran'"),
    [`threadmill.config.${ending}`]: `${BOM}${importing(ending, 'jobs', '@/config')}\r\n${
      ending === 'js' || ending === 'cjs' ? 'module.exports =' : 'export default'
    } { jobs, threads: 1 };\r\n`,
  });
  const worker = start('work');
  expect((await worker.next('ready')).jobs).toEqual(['job', 'job-main']);
  expect(await worker.stop()).toBe(0);
});

test('a tsconfig that extends a missing package is named in a warning, and stops no job', async () => {
  const { host } = project({
    'tsconfig.json': '{ "extends": "@tsconfig/node20" }',
    'jobs/job.ts': jobFile('ts', 'job', '', "'ran'"),
  });
  const printed = await host(
    `process.on('warning', ({ message }) => print(message)); ${runAll(['jobs'], ['job'])}`,
  );
  expect(printed).toEqual([expect.stringMatching(/tsconfig\.json.*@tsconfig\/node20/), ['ran', 'ran']]);
});

test('--watch follows the tsconfig', async () => {
  const { start, write } = project({
    'threadmill.config.mjs': "export default { jobs: './jobs', threads: 1 };",
    'tsconfig.json': ALIAS,
    'src/name.ts': "export const name = 'before';",
    'lib/name.ts': "export const name = 'after';",
    'jobs/job.ts': `import { defineJob } from 'threadmill';
      import { name } from '@/name';
      export default defineJob({ name, run() {} });`,
  });
  const worker = start('work', '--watch');
  expect((await worker.next('ready')).jobs).toEqual(['before']);
  write('tsconfig.json', ALIAS.replace('./src', './lib'));
  expect((await worker.next('ready')).jobs).toEqual(['after']);
  expect(await worker.stop()).toBe(0);
});

test('jobs that hang on an exported class are found, in a file with megabytes of text', async () => {
  const { host } = project({
    'jobs/job.cjs': `const { defineJob, Job } = require('threadmill');
      const text = '${'a\\\\'.repeat(4_000_000)}';
      module.exports = class First extends Job { handle() {} };
      module.exports.second = defineJob({ name: 'second', run: () => text.length });`,
  });
  const program = "const mill = await open(at('jobs')); print(await mill.run('second')); await mill.close();";
  expect(await host(program)).toEqual([8_000_000]);
});

test('plain JavaScript loads no compiler, though its comments import types', async () => {
  const head = `/** @type {import('./types').A} */
    /**
     * @import { A } from './types.js'
     */
    // import './types.js';`;
  const printed = await project({
    'types.ts': 'export type A = 1;',
    'tsconfig.json': ALIAS,
    'job.mjs': jobFile('mjs', 'job', head, "'ran'"),
  }).host(`${runAll(['job.mjs'], ['job'])}
    const { cache } = (await import('node:module')).createRequire(import.meta.url);
    print(Object.keys(cache).filter((file) => /esbuild|get-tsconfig/.test(file)));`);
  expect(printed).toEqual([['ran', 'ran'], []]);
});

test('a thread reads no tsconfig for a TypeScript job that imports only files and packages', async () => {
  const head = `import { createRequire } from 'node:module';
    import { name } from './name.js';
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).join();`;
  const printed = await project({
    'name.ts': "export const name: string = 'get-tsconfig';",
    'tsconfig.json': ALIAS,
    'job.mts': jobFile('mts', 'job', head, 'loaded().includes(name)'),
  }).host(runAll(['job.mts'], ['job']));
  expect(printed).toEqual([[false, true]]);
});

test('a TypeScript job loads though the host stops esbuild while it is compiled', async () => {
  const printed = await project({ 'job.mts': jobFile('mts', 'job', '', "'ran'") }).host(`
    const load = (await import('node:module')).createRequire(${JSON.stringify(import.meta.url)});
    const [esbuild, processes] = [load('esbuild'), load('node:child_process')];
    const { spawn } = processes;
    processes.spawn = (...args) => {
      processes.spawn = spawn;
      queueMicrotask(() => esbuild.stop().then(() => print('stopped')));
      return spawn(...args);
    };
    ${runAll(['job.mts'], ['job'])}`);
  expect(printed).toEqual(['stopped', ['ran', 'ran']]);
});
