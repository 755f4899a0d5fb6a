import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { config, project } from './project.js';

test.each([[[]], [['--js']]])('what init %j and make write runs as it is', async (flags) => {
  const { run, start } = project({});
  await run('init', ...flags);
  await run('make', 'SendWelcomeMail', '--class');
  start('work', '--threads', '1');
  expect((await run('add', 'hello', '{"name":"Ada"}', '--wait')).stdout).toBe('"Hello, Ada!"\n');
  expect((await run('add', 'SendWelcomeMail', '--wait')).code).toBe(0);
});

test('any name stays text, in a file inside the jobs folder that a worker loads', async () => {
  const { run, start, path } = project({ 'threadmill.config.mjs': config("jobs: './src/tasks'") });
  const names = [
    '../../up/out',
    `it's "x" \\ \`\${y}\`\n`,
    'smoke test',
    '2 factor',
    'Job',
    '画像 縮小',
    'é'.repeat(255),
  ];
  await Promise.all(names.map((name, at) => run('make', name, ...(at % 3 === 2 ? [] : ['--class']))));
  expect(readdirSync(path('src'))).toEqual(['tasks']);
  expect((await start('work').next('ready')).jobs.sort()).toEqual(names.sort());
});

test('neither make nor init overwrites a file, or shadows it with another ending', async () => {
  const { run, read, path } = project({ 'threadmill.config.mjs': config(), 'jobs/Send-Mail.ts': 'mine' });
  for (const args of [['make', 'SendMail'], ['init']]) {
    expect(await run(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining('exists already') });
  }
  expect(readdirSync(path('jobs'))).toEqual(['Send-Mail.ts']);
  expect([read('jobs/Send-Mail.ts'), read('threadmill.config.mjs')]).toEqual(['mine', config()]);
});
