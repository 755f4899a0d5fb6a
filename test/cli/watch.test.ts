import { expect, test } from 'vitest';
import { config, project } from './project.js';

const job = (name, from) => `import { defineJob } from 'threadmill';
import { word } from '${from}';
export default defineJob({ name: '${name}', run: () => word });`;

const word = (text) => `export const word = '${text}';`;

test.each([
  ['JavaScript modules', 'mjs', '{}'],
  ['TypeScript modules', 'ts', '{ "type": "module" }'],
  ['TypeScript as CommonJS', 'ts', '{}'],
])(
  '--watch follows the imports of %s, and keeps the old code through a broken edit',
  async (_, ending, manifest) => {
    const { start, open, write } = project({
      'package.json': manifest,
      'threadmill.config.mjs': config(),
      [`jobs/say.${ending}`]: job('say', `../lib/word.${ending}`),
      [`lib/word.${ending}`]: word('one'),
    });
    const mill = await open();
    const worker = start('work', '--watch');
    await worker.next('ready');
    expect(await mill.run('say')).toBe('one');

    write(`lib/word.${ending}`, 'export const = ;');
    await worker.next('waiting');
    expect(await mill.run('say')).toBe('one');

    write(`lib/word.${ending}`, word('two'));
    await worker.next('ready');
    expect(await mill.run('say')).toBe('two');
    expect(await worker.stop()).toBe(0);
    expect(await worker.stderr).toContain(`lib/word.${ending}`);
  },
);

test('--watch waits for an import that is missing, finds new job files, and leaves no worker behind', async () => {
  const { start, open, write } = project({
    'threadmill.config.mjs': config(),
    'jobs/say.mjs': job('say', '../lib/word.mjs'),
  });
  const worker = start('work', '--watch', '--port', '0');
  await worker.next('waiting');
  write('lib/word.mjs', word('one'));
  await worker.next('ready');
  write('jobs/deep/more.mjs', job('more', '../../lib/word.mjs'));
  expect((await worker.next('ready')).jobs).toEqual(['more', 'say']);
  expect(await (await open()).run('more')).toBe('one');
  worker.child.kill('SIGKILL');
  await worker.next('stopped');
});
