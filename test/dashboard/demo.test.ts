import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { card, follow, rowsOf, test, textOf, visit } from './browser.js';

test('the demo shows queues, limits, an alert and schedules, and ends cleanly on Ctrl+C', async () => {
  const demo = spawn(process.execPath, ['examples/demo/index.mjs', '--dashboard', '--port', '0']);
  onTestFinished(() => void demo.kill('SIGKILL'));
  const errors = text(demo.stderr);
  const [url] = /http:\S+\d/.exec(String(await once(demo.stdout, 'data')));

  const page = await visit(url);
  await textOf(card(page, 'Queues')).toMatch(/billing.*mail.*media.*reports.*webhooks/);
  await textOf(card(page, 'Limits')).toContain('acme');
  await textOf(page.getByRole('alert')).toContain('"mail"');
  await follow(page, 'Schedules');
  await textOf(rowsOf(page)).toContain('daily-sales');

  demo.kill('SIGINT');
  expect(await once(demo, 'exit')).toEqual([0, null]);
  expect(await errors).toBe('');
});
