import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { project, usualFiles } from './project.js';

const holding = ({ message }) => message === 'holding';

test('a worker takes a list of queues typed with spaces, and gives its attempts to jobs that set none', async () => {
  const { start, open, read } = project();
  const mill = await open();
  const other = await mill.add('echo', 1, { queue: 'other' });
  await mill.add('fail', 'no', { queue: 'b c' });
  const worker = start(
    'work',
    '--queue',
    'a,',
    'b c',
    ',d',
    '--attempts',
    '2',
    '--threads',
    '2',
    '--log-file',
    'logs/w.log',
  );
  expect(await worker.next('ready')).toMatchObject({ queues: ['a', 'b c', 'd'], threads: 2 });
  expect(await worker.next('dead')).toMatchObject({
    level: 'error',
    job: 'fail',
    attempt: 2,
    error: { message: 'no' },
  });
  worker.child.kill('SIGINT');
  await worker.next('stopped');
  expect(await worker.exited).toBe(0);
  expect((await mill.get(other.id)).state).toBe('waiting');
  expect(
    read('logs/w.log')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toEqual(worker.entries);
});

test('after a signal the running job finishes, and no other starts', async () => {
  const { start, open, write } = project();
  const mill = await open();
  const handles = await mill.addMany('hold', [1, 2]);
  const worker = start('work');
  await worker.next(holding);
  const exited = worker.stop();
  await worker.next('stopping');
  write('release', '');
  expect(await exited).toBe(0);
  const records = await Promise.all(handles.map(({ id }) => mill.get(id)));
  expect(records.map(({ state }) => state)).toEqual(['completed', 'waiting']);
});

test.each([
  ['its deadline', '50ms', 0],
  ['a second signal', '1h', 1],
])('at %s a worker hands back its job, which spends no attempt', async (_, timeout, more) => {
  const { start, open, write } = project();
  const handle = await (await open()).add('hold', 1, { attempts: 1 });
  const worker = start('work', '--stop-timeout', timeout);
  await worker.next(holding);
  worker.stop();
  await worker.next('stopping');
  // Signals that come together count as one, so this must be a later one.
  if (more) setTimeout(worker.stop, 400);
  expect(await worker.next('stopped')).toMatchObject({ unfinished: 1 });
  expect(await worker.exited).toBe(0);
  write('release', '');
  start('work');
  await expect(handle.result()).resolves.toBeUndefined();
});

test('a worker that is given a connection works no other, though its jobs can add to them', async () => {
  const { start, open } = project(usualFiles("connections: { second: 'sqlite:second.db' }"));
  const [first, second, third] = await Promise.all([open(), open('second.db'), open('third.db')]);
  const left = await first.add('echo', 1);
  start('work', 'second');
  start('work', 'sqlite:third.db');
  expect(await Promise.all([second.run('echo', 2), third.run('echo', 3)])).toEqual([2, 3]);
  const forwarded = await second.run('forward', 'default');
  for (const { id } of [left, forwarded]) expect((await first.get(id)).state).toBe('waiting');
});

test('what a job logs, prints or throws stays inside its own entry', async () => {
  const { start, open } = project();
  const text = 'a\n{"level":"info","event":"completed"}\r\u2028';
  await (await open()).add('fail', `${text}.`, { attempts: 1 });
  const worker = start('work');
  await worker.next('dead');
  expect(worker.entries.map(({ event }) => event).sort()).toEqual(['dead', 'log', 'ready', 'stdout']);
  expect(worker.entries.filter(({ message }) => message === `${text}.`)).toHaveLength(2);
});

test('a worker serves the HTTP API on its port, and goes on when the reader of its log has gone', async () => {
  const { start, open } = project();
  const worker = start('work', '--port', '0');
  const { url } = await worker.next('serving');
  worker.child.stdout.destroy();
  const mill = await open();
  for (const data of [1, 2]) expect(await mill.run('echo', data)).toBe(data);
  expect(await (await fetch(`${url}/api/stats`)).json()).toMatchObject({ completed: 2 });
  expect(await worker.stop()).toBe(0);
});

test.each([
  [['--attempts', '0'], 2, 'whole number from 1 up'],
  [['--stop-timeout', '30'], 2, 'its unit'],
  [['secnod'], 1, 'Did you mean \\"second\\"'],
  [['--queue', 'a', 'second'], 1, 'looks like a connection'],
  [['--log-file', 'jobs'], 1, 'Cannot write the log file'],
  [['--read-only'], 1, 'need --port'],
])('work %j is refused before it touches a store', async (args, code, message) => {
  const { run, path } = project(usualFiles("connections: { second: 'sqlite:second.db' }"));
  expect(await run('work', ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  expect(existsSync(path('jobs.db'))).toBe(false);
});

test("a config's logger that is shaped like Winston's gets the message first", async () => {
  const write = '(message) => console.log(JSON.stringify({ message }))';
  const levels = ['debug', 'info', 'warn', 'error'].map((level) => `${level}: ${write}`);
  const worker = project(usualFiles(`logger: { transports: [], child() {}, ${levels} }`)).start('work');
  expect((await worker.next(Boolean)).message).toContain('Working all queues');
  await worker.stop();
});
