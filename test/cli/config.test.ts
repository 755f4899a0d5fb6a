import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { project } from './project.js';

const OPTIONS = "{ connection: 'sqlite:data/jobs.db' }";
const DEFINED = `import { defineConfig } from 'threadmill';\r\nexport default defineConfig(${OPTIONS});`;

test.each([
  ['ts', `\ufeff${DEFINED}`],
  ['mts', `export default ${OPTIONS} as object;`],
  ['mjs', DEFINED],
  ['js', `module.exports = ${OPTIONS};`],
  ['cjs', `Object.defineProperty(exports, '__esModule', { value: true }); exports.default = ${OPTIONS};`],
])(
  'a .%s config is found from a folder below, and its paths are taken from its own',
  async (ending, text) => {
    const { runWith, path } = project({ [`threadmill.config.${ending}`]: text, 'src/empty': '' });
    expect(await runWith({ cwd: 'src' }, 'add', 'any', '1')).toMatchObject({ code: 0, stderr: '' });
    expect(existsSync(path('data/jobs.db'))).toBe(true);
  },
);

test('paths in --config are taken from that file, and those in flags from the working directory', async () => {
  const { run, path } = project({ 'deploy/live.mjs': `export default ${OPTIONS};` });
  await run('add', 'any', '--config', 'deploy/live.mjs');
  await run('add', 'any', '--config', 'deploy/live.mjs', '-c', 'sqlite:here.db');
  expect(['deploy/data/jobs.db', 'here.db'].filter((file) => !existsSync(path(file)))).toEqual([]);
});

test.each([
  [
    { 'threadmill.config.mjs': 'export default { thread: 1 };' },
    /"thread" in .*config\.mjs\. Did you mean "threads"/,
  ],
  [{ 'threadmill.config.mjs': 'export const threads = 1;' }, /exports no options/],
  [{ 'threadmill.config.mjs': '\nexport default {{' }, /config\.mjs:2/],
  [{ 'threadmill.config.mjs': '', 'threadmill.config.ts': '' }, /Keep one/],
  [{ 'threadmill.config.mjs': 'export default { threads: 1 };' }, /needs a store that processes share/],
  [{ 'threadmill.config.mjs': `export default ${OPTIONS};` }, /no store at .*jobs\.db/],
  [
    {
      'threadmill.config.mjs':
        "export default { connection: 'sqlite:a.db', connections: { b: 'sqlite:b.db' } };",
      'a.db': '',
    },
    /no store at .*b\.db/,
  ],
])('status says what is wrong with %j, and creates nothing', async (files, message) => {
  const { run, path } = project(files);
  const before = readdirSync(path(''));
  expect(await run('status')).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
  expect(readdirSync(path(''))).toEqual(before);
});

test('help loads no config, and misuse exits with 2', async () => {
  const { run } = project({ 'threadmill.config.mjs': 'process.exit(9)' });
  expect(await run('--help')).toMatchObject({ code: 0, stdout: expect.stringContaining('Examples:') });
  expect((await run('--version')).stdout).toMatch(/^\d+\.\d+\.\d+/);
  expect(await run('statsu')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Did you mean status?'),
  });
});

test('a config that never finishes loading fails the command', async () => {
  const { run } = project({ 'threadmill.config.mjs': 'await new Promise(() => {});' });
  expect(await run('status')).toMatchObject({ code: 1, stderr: expect.stringContaining('awaits a promise') });
});
