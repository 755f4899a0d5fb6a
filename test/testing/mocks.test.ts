import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { createMill } from 'threadmill';
import { testJob } from 'threadmill/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import welcome from './fixtures/welcome.mjs';

vi.mock('./fixtures/mailer.mjs', () => ({ send: (to) => `mocked ${to}` }));

test("a job under testJob sees Vitest's module mocks", async () => {
  expect(await testJob(welcome, 'ada').result).toBe('mocked ada');
});

test("a definition on the sync connection sees Vitest's module mocks", async () => {
  const mill = await createMill({ jobs: [welcome], connection: 'sync' });
  onTestFinished(() => mill.close());
  expect(await mill.run(welcome, 'ada')).toBe('mocked ada');
});

test('both see the module mocks of node:test', async () => {
  const file = fileURLToPath(new URL('./fixtures/under-node-test.mjs', import.meta.url));
  const flags = ['--experimental-test-module-mocks', '--test-reporter=tap'];
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, file]);
  expect(stdout).toContain('# pass 2');
});
