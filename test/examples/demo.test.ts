import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const demo = (...args) => promisify(execFile)(process.execPath, ['examples/demo/index.mjs', ...args]);

test('the piped demo shows, in plain lines, the speed-up, a retry, a timeout and a dead letter', async () => {
  const { stdout, stderr } = await demo('--files', '4');

  expect(stdout).toMatch(/inline +█+ +[\d.]+ s, worst event loop delay \d+ ms/);
  expect(stdout).toMatch(/on threads +█+ +[\d.]+ s, worst event loop delay \d+ ms/);
  expect(stdout).toMatch(/[\d.]+x the speed, with the same output/);
  expect(stdout).toMatch(/attempt 1 failed: the connection was reset\n +completed +day-1.log.br is stored/);
  expect(stdout).toMatch(/timed out .*"validate".*the next job returned true/s);
  expect(stdout.match(/^ +dead .*/gm)).toEqual(['  dead       "parse" failed 2 times']);
  expect(stdout.match(/deadLetters.retry/g)).toHaveLength(1);
  expect(stdout).not.toContain('\r');
  expect(stdout).not.toContain('\x1b');
  expect(stderr).toBe('');
});

test('the demo refuses a number of files that is not a count', async () => {
  await expect(demo('--files', '0')).rejects.toThrow('Give a whole number');
});
