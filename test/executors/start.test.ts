import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { JOBS, runNode } from '../support/mill.ts';

const program = (body, ...flags) =>
  runNode(
    ...flags,
    '--input-type=module',
    '--eval',
    `import { createMill, defineJob } from 'threadmill'; ${body}`,
  );

test('a thread that cannot load the jobs is reported, tried again, and given none', async () => {
  allowErrors('INVALID_OPTION');
  const jobs = fileURLToPath(new URL('fixtures/only-once.mjs', import.meta.url));
  const { stdout, stderr } = await program(`
    const mill = await createMill({ jobs: ${JSON.stringify(jobs)}, threads: 2 });
    const alive = setInterval(() => {}, 1000);
    const failure = () => new Promise((resolve) => mill.on('error', resolve));
    await failure();
    const { message } = await failure();
    const threads = await Promise.all(Array.from({ length: 20 }, () => mill.run('where')));
    console.log(JSON.stringify([message, ...new Set(threads)]));
    clearInterval(alive);
    await mill.close();`);
  expect(JSON.parse(stdout), stderr).toEqual([expect.stringContaining('EEXIST'), 1]);
});

test('a thread that is slow to load the jobs does not keep the others from starting', async () => {
  const jobs = fileURLToPath(new URL('fixtures/all-together.mjs', import.meta.url));
  const { stdout, stderr } = await program(`
    import { availableParallelism } from 'node:os';
    import { setEnvironmentData } from 'node:worker_threads';
    const threads = availableParallelism();
    setEnvironmentData('loading', { threads, begun: new Int32Array(new SharedArrayBuffer(4)) });
    const mill = await createMill({ jobs: ${JSON.stringify(jobs)}, threads });
    console.log(await mill.run('one'));
    await mill.close();`);
  expect(stdout, stderr).toBe('1\n');
});

test('no thread is left of a mill that was refused, or that needs none', async () => {
  const { stdout, stderr } = await program(`
    import { once } from 'node:events';
    const exits = [];
    process.on('worker', (worker) => exits.push(once(worker, 'exit')));
    await createMill({ jobs: '${JOBS}', threads: 0 }).catch(() => {});
    const mill = await createMill({ jobs: '${new URL('fixtures/main-only.mjs', import.meta.url)}' });
    const alive = setInterval(() => {}, 1000);
    await new Promise(setImmediate);
    console.log((await Promise.all(exits)).length, await mill.run('one'));
    clearInterval(alive);`);
  expect(stdout, stderr).toBe('2 1\n');
});

test('jobs on the main thread run where threads are forbidden', async () => {
  const permission = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission';
  const { stdout, stderr } = await program(
    `const mill = await createMill({ jobs: '${new URL('fixtures/main-only.mjs', import.meta.url)}' });
     console.log(await mill.run('one'));`,
    ...[permission, '--allow-fs-read=*', '--allow-fs-write=*'],
  );
  expect(stdout, stderr).toBe('1\n');
});
