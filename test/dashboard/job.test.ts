import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { gate, mainJob } from '../support/mill.js';
import { card, dashboard, follow, soon, test, textOf, visit } from './browser.js';

/** A dashboard with the running job `it`, and that job's context. */
async function withRunningJob() {
  const started = gate();
  let job: unknown;
  const talk = mainJob('talk', (_, context) => {
    job = context;
    started.open();
    return new Promise((resolve) => context.signal.addEventListener('abort', () => resolve(0)));
  });
  const served = await dashboard({ jobs: talk });
  await served.mill.add('talk', null, { id: 'it' });
  await started.opened;
  return { ...served, job };
}

test('a log follows its end unless the reader has scrolled up, and counts what was dropped', async () => {
  const { open, job } = await withRunningJob();
  const page = await open('job?id=it');
  const log = page.locator('.logs');
  let lines = 0;
  async function write(more) {
    for (let n = 0; n < more; n++) job.log(`Line ${++lines}.`);
    await textOf(log).toContain(`Line ${lines}.`);
  }
  const below = () => log.evaluate((list) => list.scrollHeight - list.scrollTop - list.clientHeight);
  const topLine = () =>
    log.evaluate((list) => {
      const { top } = list.getBoundingClientRect();
      return [...list.children].find((line) => line.getBoundingClientRect().top > top).textContent;
    });

  await write(100);
  await write(1100);
  expect(await below()).toBeLessThan(2);
  await textOf(card(page, 'Logs')).toContain('200 earlier lines dropped');

  await log.evaluate((list) => list.scrollBy(0, -2000));
  const reading = await topLine();
  await write(50);
  expect(await topLine()).toBe(reading);

  await log.evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await write(50);
  expect(await below()).toBeLessThan(2);
});

test('a slow link does not slow the pace of reading, and what is old is not called live', async () => {
  const { url, job } = await withRunningJob();
  const page = await visit('about:blank');
  await page.clock.install();
  let answering = Promise.resolve();
  await page.route('**/api/jobs/it', async (route) => {
    await Promise.all([answering, sleep(700)]);
    await route.continue();
  });
  await page.goto(`${url}/#/job?id=it`);
  await card(page, 'Logs').waitFor();
  // Waiting 50 times as long as an answer took would outlast this poll.
  job.progress(40);
  await expect.poll(() => page.locator('.facts').textContent(), { timeout: 30_000 }).toContain('40%');

  const answers = gate();
  answering = answers.opened;
  await page.waitForRequest('**/api/jobs/it');
  await page.clock.fastForward(5000);
  await textOf(page.locator('.link')).toMatch(/^\d+s old$/);
  answers.open();
  await textOf(page.locator('.link')).toBe('Live');
});

test('causes and logged errors are shown as stacks', async () => {
  const fetchAll = mainJob('fetch', (_, job) => {
    const refused = Object.assign(new Error('Refused'), { code: 'ECONNREFUSED' });
    job.warn('Trying again', new RangeError('Too slow'));
    throw new TypeError('fetch failed', { cause: new AggregateError([refused], 'No address') });
  });
  const { mill, open } = await dashboard({ jobs: fetchAll });
  await mill.add('fetch', null, { id: 'it', attempts: 1 });
  const page = await open('job?id=it');
  const stacks = (title) => soon(() => card(page, title).locator('.trace').allTextContents());
  const stack = (head) => expect.stringMatching(new RegExp(`^${head}\\n +at `));
  await stacks('Timeline').toEqual(
    ['TypeError: fetch failed', 'AggregateError: No address', 'Error: Refused'].map(stack),
  );
  await textOf(card(page, 'Timeline')).toMatch(/Caused by.*"code": "ECONNREFUSED"/s);
  await stacks('Logs').toEqual([stack('RangeError: Too slow')]);
});

test("an onDone job leads to its children, a child to its parent, and a reason gives the viewer's time", async () => {
  const { mill, open } = await dashboard();
  const at = Date.UTC(new Date().getFullYear() + 2, 0, 1);
  const [child] = await mill.addMany('echo', [1, 2], { at, onDone: { job: 'nap', data: 0 } });
  const page = await open(`job?id=${child.id}`, { timezoneId: 'Asia/Tokyo', locale: 'en-GB' });
  await textOf(page.locator('.notice')).toMatch(/1 Jan \d{4}, 09:00:00/);
  await textOf(page.locator('.notice')).not.toMatch(/\dT\d\d:/);

  await follow(page.locator('.facts'), (await mill.get(child.id)).parent);
  await textOf(page.locator('h1')).toBe('nap');
  await soon(() => card(page, 'Children').getByRole('listitem').count()).toBe(2);
  await follow(card(page, 'Children'), child.id);
  await textOf(page.locator('h1')).toBe('echo');
});
