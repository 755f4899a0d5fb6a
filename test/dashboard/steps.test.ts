import { serve } from 'threadmill/http';
import { expect, onTestFinished } from 'vitest';
import { mainJob } from '../support/mill.js';
import { card, dashboard, follow, press, rowWith, soon, test, textOf, visit } from './browser.js';

const MARKUP = '<img src=x onerror=alert(1)>';

const line = mainJob('line', (text) => text);
const chapter = mainJob('chapter', (number, job) => job.run('lines', line, `Line of ${number}`));

const publish = mainJob('publish', async (_, job) => {
  await job.waitFor('start');
  for (let n = 0; n < 24; n++) await job.step(`fetch ${n}`, () => n);
  await job.step(MARKUP, () => `${'x'.repeat(4500)}${MARKUP}`);
  await job.step('spell', () => Promise.reject(new RangeError('No dictionary'))).catch(() => {});
  await job.waitFor('hint', { timeout: 1 });
  await job.runMany('chapters', chapter, [...Array(12).keys()]);
  await job.checkpoint({ row: 7 });
  job.progress(60, { stage: MARKUP });
  return (await job.waitFor('approved', { timeout: '3d' })).value;
});

test("a job's page follows its steps and children, and sends the event that it waits for", async () => {
  const { mill, open } = await dashboard({ jobs: [publish, chapter, line] });
  await mill.add('publish', null, { id: 'it' });
  const page = await open('jobs');
  await textOf(rowWith(page, 'publish')).toContain('Waits for the event "start"');
  await follow(rowWith(page, 'publish'), 'publish');
  const [steps, children] = [card(page, 'Steps'), card(page, 'Children')];
  await textOf(steps).toMatch(/start event.*waiting for/);

  await mill.send('it', 'start');
  await mill.send('it', 'note', MARKUP);
  await textOf(card(page, 'Waits')).toContain('It waits for the event "approved".');
  await textOf(steps).toMatch(
    /spell.*failed.*hint event.*timed out.*12 × chapter.*times out in.*6 to 30 of 30/,
  );
  await textOf(card(page, 'Checkpoint')).toContain('"row": 7');
  await textOf(card(page, 'Unread events')).toContain(`note${MARKUP}`);
  await textOf(page.locator('.facts')).toContain(`60%{"stage":"${MARKUP}"}`);

  await steps.locator('summary', { hasText: 'spell' }).press('Enter');
  await textOf(steps).toContain('RangeError: No dictionary');
  await steps.getByText(MARKUP).click();
  await steps.getByRole('button', { name: /^Show 5\d\d more characters/ }).click();
  await textOf(steps).toContain(`x${MARKUP}"`);
  expect(await page.locator('main img').count()).toBe(0);
  await press(steps, 'First');
  await textOf(steps).toContain('1 to 25 of 30');

  await press(children, 'Older');
  await soon(() => children.getByRole('listitem').count()).toBe(2);
  await children.getByRole('button', { name: 'Children of' }).first().click();
  await textOf(children.locator('.branch')).toContain('Line of');

  const readOnly = await serve(mill, { port: 0, readOnly: true });
  onTestFinished(() => readOnly.close());
  const viewer = await visit(`${readOnly.url}/#/job?id=it`, { viewport: { width: 375, height: 700 } });
  await Promise.all(['Waits', 'Steps', 'Children'].map((name) => card(viewer, name).waitFor()));
  expect(await viewer.getByRole('button', { name: 'Send' }).count()).toBe(0);
  expect(await viewer.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(375);
  await viewer.close();

  await press(page, 'Send "approved"');
  const form = page.getByRole('form', { name: 'Send an event' });
  await page.keyboard.type('{"by":');
  await press(form, 'Send');
  await textOf(form).toContain('This is not JSON.');
  await form.getByLabel('Value').fill('{"by":"editor"}');
  await press(form, 'Send');
  expect(await mill.result('it')).toEqual({ by: 'editor' });
  await textOf(page.locator('.page-head .badge')).toBe('completed');

  await follow(children.locator('.branch'), 'line');
  await textOf(page.locator('h1')).toBe('line');
  await page.locator('.facts a.mono').click();
  await textOf(page.locator('h1')).toBe('chapter');
});
