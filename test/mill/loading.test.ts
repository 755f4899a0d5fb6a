import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { createMill, defineJob } from 'threadmill';
import { expect, onTestFinished, test } from 'vitest';
import { failureOf, JOBS, openMill, runNode } from '../support/mill.ts';
import imported from './fixtures/twins/one.mjs';

const fixture = (path) => fileURLToPath(new URL(`./fixtures/${path}`, import.meta.url));
const FORMATS = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'];
const ALL_RAN = FORMATS.map((name) => `${name} true\n`).join('');

test('jobs of every format run, with stacks that point at the source, and nothing else in the folder does', async () => {
  const mill = await openMill({ jobs: fixture('formats'), threads: 1 });
  for (const name of FORMATS) {
    expect(await mill.run(name, false)).toBe(name);
    expect((await failureOf(mill.run(name, true))).stack).toContain(`job-${name}.${name}:10:`);
  }
});

test('they run under a tsx host', async () => {
  const { stdout, stderr } = await runNode('--import=tsx', fixture('host.ts'), fixture('formats'));
  expect([stdout, stderr]).toEqual([ALL_RAN, '']);
});

test('they run under a host that esbuild has bundled', async () => {
  const outfile = fileURLToPath(new URL(`../../dist/host-${process.pid}.mjs`, import.meta.url));
  onTestFinished(() => rmSync(outfile));
  await build({
    entryPoints: [fixture('host.ts')],
    outfile,
    bundle: true,
    format: 'esm',
    external: ['threadmill'],
  });
  const { stdout, stderr } = await runNode(outfile, fixture('formats'));
  expect([stdout, stderr]).toEqual([ALL_RAN, '']);
});

test.each(['broken-syntax.mjs', 'broken-syntax.cjs', 'broken-syntax.ts', 'throws.mjs'])(
  'a fault in %s is refused with its file and line',
  async (file) => {
    const error = await failureOf(createMill({ jobs: fixture(`broken/${file}`) }));
    expect(error.code).toBe('INVALID_OPTION');
    expect(error.message).toContain(`${file}:3`);
  },
);

test('a file that ends each thread that loads it is refused', async () => {
  await expect(createMill({ jobs: fixture('broken/exits.mjs') })).rejects.toThrow(/thread ended.*exits\.mjs/);
});

test('the time that a file takes to load is outside the timeout, also in a new thread', async () => {
  const mill = await openMill({ jobs: fixture('slow.mjs'), threads: 1 });
  expect((await failureOf(mill.run('slow', true))).code).toBe('WORKER_CRASHED');
  expect(await mill.run('slow')).toBe('done');
});

test('two jobs of one name, a missing folder and an unknown name are each named', async () => {
  await expect(createMill({ jobs: fixture('twins') })).rejects.toThrow(/"twin".*one\.mjs.*two\.mjs/);
  await expect(createMill({ jobs: fixture('twinz') })).rejects.toThrow(
    /does not exist. Did you mean "twins"/,
  );
  await expect(createMill({ jobs: fixture('formats/lib/double.ts') })).rejects.toThrow(/exports no job/);
  const mill = await openMill({ jobs: JOBS, threads: 1 });
  await expect(mill.add('ecko')).rejects.toMatchObject({
    code: 'UNKNOWN_JOB',
    message: expect.stringMatching(/Did you mean "echo"/),
  });
});

test.each(['awaited', 'promised'])('a job file that imports the %s mill is refused', async (how) => {
  const { stdout, code } = await runNode(fixture(`cycle/${how}.mjs`));
  expect(stdout).toMatch(/INVALID_OPTION Job file .*-job\.mjs imports a module that calls createMill/);
  expect(code).toBe(0);
});

test('a definition imported from its file runs in a thread, given at the start or registered later', async () => {
  const given = await openMill({ jobs: imported, threads: 1 });
  expect(await given.run(imported)).toBe('one');
  const later = await openMill({ threads: 1 });
  expect(await later.register(imported).run()).toBe('one');
});

test('a definition that no file exports must say that it runs on the main thread', async () => {
  const inline = defineJob({ name: 'inline', run: () => 1 });
  await expect(createMill({ jobs: inline })).rejects.toThrow(/runIn: 'main'/);
  const mill = await openMill();
  expect(() => mill.register(inline)).toThrow(/runIn: 'main'/);
  expect(await mill.register({ name: 'inline', runIn: 'main', run: (n) => n + 1 }).run(1)).toBe(2);
});
