import { once } from 'node:events';
import { get } from 'node:http';
import { definePlugin } from 'threadmill';
import { createHandler } from 'threadmill/http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { eventually, open, sharedStore } from '../monitoring/mills.js';
import { mainJob } from '../support/mill.js';
import { eventsOf, listen, served } from './client.js';

const FORGED = 'a\n\nevent: forged';

const review = mainJob('review', async (_, job) => {
  await job.step('draft', () => ({ words: 10n, password: 'hush' }));
  await job.step('spell', () => Promise.reject(new RangeError('No dictionary'))).catch(() => {});
  await job.waitFor('early', { timeout: 1 });
  await job.checkpoint({ row: 3, password: 'hush' });
  await job.step('announce', () => job.progress(40, { page: 2n, password: 'hush' }));
  const { value } = await job.waitFor('approved');
  job.info(FORGED, { password: 'hush' });
  job.progress(90, { page: 3n, password: 'hush' });
  return job.step(FORGED, () => value);
});

async function suspended(mill) {
  await mill.add('review', null, { id: 'it' });
  await eventually(async () =>
    expect((await mill.get('it')).waitingFor).toMatchObject([{ name: 'approved' }]),
  );
}

/** Notes the signal of each watch that the server begins. */
function watchesOf(mill) {
  const { calls } = vi.spyOn(mill, 'watch').mock;
  return () => calls.map(([, { signal }]) => (signal.aborted ? 'stopped' : 'open'));
}

test('a suspended job shows its steps and what it waits for, and an event ends the wait', async () => {
  const { mill, call } = await served({ jobs: review });
  await suspended(mill);
  expect((await call('POST /api/jobs/it/events', { name: 'other', value: [1] })).body).toEqual({ ok: true });
  expect((await call('GET /api/jobs/it/steps')).body).toMatchObject({
    steps: [
      { kind: 'step', name: 'draft', state: 'completed', value: { words: '10' } },
      { name: 'spell', state: 'failed', error: { name: 'RangeError', message: 'No dictionary' } },
      { kind: 'event', name: 'early', timedOut: true },
      { name: 'announce' },
      { kind: 'event', name: 'approved', state: 'waiting' },
    ],
    from: 0,
    total: 5,
    checkpoint: { value: { row: 3 }, at: expect.any(Number) },
    unread: [{ name: 'other', value: [1], sentAt: expect.any(Number) }],
    unreadCount: 1,
    clipped: false,
  });
  await eventually(async () =>
    expect((await call('GET /api/jobs')).body.jobs).toMatchObject([
      { waitingFor: [{ kind: 'event', name: 'approved' }], progressDetail: { page: '2' } },
    ]),
  );
  await call('POST /api/jobs/it/events', { name: 'approved', value: { by: 'editor' } });
  expect(await mill.result('it')).toEqual({ by: 'editor' });
});

test('a page of steps decodes only the values that it sends', async () => {
  class Page {}
  const decode = vi.fn(() => new Page());
  const types = { Page: { is: (value) => value instanceof Page, encode: () => 1, decode } };
  const reads = mainJob('reads', async (_, job) => {
    for (let page = 0; page < 10; page++) await job.step(`page ${page}`, () => new Page());
  });
  const { mill, call } = await served({ jobs: reads, plugins: [definePlugin({ name: 'pages', types })] });
  await mill.run(reads, null, { id: 'it' });
  decode.mockClear();
  expect((await call('GET /api/jobs/it/steps?limit=2')).body).toMatchObject({ from: 8, total: 10 });
  expect(decode).toHaveBeenCalledTimes(2);
});

test('an event that is refused gets the status of its cause', async () => {
  const { mill, call } = await served();
  const refusal = async (id, body) => {
    const { status, body: answer } = await call(`POST /api/jobs/${id}/events`, body);
    return [status, answer.error.code, answer.error.field];
  };
  await mill.run('echo', 1, { id: 'done' });
  await mill.add('echo', 1, { id: 'later', delay: '1h' });
  expect(await refusal('done', { name: 'a' })).toEqual([409, 'JOB_FINISHED', undefined]);
  expect(await refusal('none', { name: 'a' })).toEqual([404, 'RESULT_GONE', undefined]);
  expect(await refusal('later', { value: 1 })).toEqual([400, 'INVALID_OPTION', 'name']);
  expect(await refusal('later', { name: 'a', value: 'x'.repeat(300_000) })).toEqual([
    400,
    'INVALID_DATA',
    'value',
  ]);
  await Promise.all(Array.from({ length: 1000 }, (_, n) => mill.send('later', 'a', n)));
  expect(await refusal('later', { name: 'a' })).toEqual([429, 'QUEUE_FULL', undefined]);
  const { unread, unreadCount } = (await call('GET /api/jobs/later/steps?limit=2')).body;
  expect([unread, unreadCount]).toMatchObject([[{ value: 0 }, { value: 1 }], 1000]);
  for (const path of ['steps', 'watch']) expect((await call(`GET /api/jobs/none/${path}`)).status).toBe(404);
});

test('many large steps come a page at a time and cut short, and one can be had whole', async () => {
  const long = mainJob('long', async (_, job) => {
    for (let n = 0; n < 300; n++) await job.step(`page ${n}`, () => 'x'.repeat(n ? 5000 : 200_000));
    for (let n = 0; n < 3; n++) await job.waitFor('vote');
  });
  const { mill, call } = await served({ jobs: long });
  await mill.add('long', null, { id: 'it' });
  for (const vote of ['a', 'b', 'c']) await mill.send('it', 'vote', vote);
  await mill.result('it');
  const read = async (query) => (await call(`GET /api/jobs/it/steps?${query}`)).body;

  const latest = await read('');
  expect(latest).toMatchObject({ from: 203, total: 303, clipped: true });
  expect(latest.steps[0]).toMatchObject({
    name: 'page 203',
    value: expect.stringMatching(/x…$/),
    clipped: true,
  });
  expect(JSON.stringify(latest).length).toBeLessThan(130_000);
  expect((await read('from=0&limit=2')).steps).toMatchObject([{ name: 'page 0' }, { name: 'page 1' }]);
  expect((await read('name=page+7&limit=1')).steps).toMatchObject([
    { value: 'x'.repeat(5000), clipped: false },
  ]);
  expect((await read('name=page+0&full=true')).steps[0].value).toHaveLength(200_000);
  expect((await read('name=vote&from=1&limit=1')).steps).toMatchObject([{ nth: 1, value: 'b' }]);
  expect(await read('from=999')).toMatchObject({ steps: [], from: 303 });
  expect((await read('from=-1')).error).toMatchObject({ code: 'INVALID_OPTION', field: 'from' });
});

test("a watch follows another process's job to its end, and tells a browser that comes back to stop", async () => {
  const connection = sharedStore();
  const { url, call } = await served({ connection, work: false });
  await suspended(await open({ connection, jobs: review }));
  const response = await fetch(`${url}/api/jobs/it/watch`);
  const text = response.clone().text();
  const events = [];
  for await (const event of eventsOf(response))
    if (events.push(event) === 1) await call('POST /api/jobs/it/events', { name: 'approved', value: 'yes' });

  expect(events[0]).toMatchObject([
    'state',
    { state: 'delayed', job: { waitingFor: [{ name: 'approved' }] } },
  ]);
  expect(events.at(-1)).toMatchObject(['state', { state: 'completed', job: { result: 'yes' } }]);
  const lastOf = (wanted) => events.findLast(([type]) => type === wanted)[1];
  expect(lastOf('log')).toMatchObject({ level: 'info', values: [FORGED, {}] });
  expect(lastOf('step')).toMatchObject({ step: { name: FORGED, value: 'yes' } });
  const ids = Array.from((await text).matchAll(/^id: (.*)$/gm), ([, id]) => id);
  expect((await call('GET /api/jobs/it/watch', undefined, { 'last-event-id': ids.at(-1) })).status).toBe(204);
  expect((await call('GET /api/jobs/it/watch')).body).toContain('"state":"completed"');
});

test('what is redacted is in no step, checkpoint, event or progress', async () => {
  const { mill, url, call } = await served({ jobs: review }, { redact: ['password'] });
  await suspended(mill);
  await mill.send('it', 'other', { password: 'hush' });
  const events = [];
  for await (const event of eventsOf(await fetch(`${url}/api/jobs/it/watch`)))
    if (events.push(event) === 1) await mill.send('it', 'approved', { password: 'hush' });
  expect(events).toContainEqual([
    'progress',
    { type: 'progress', percent: 90, detail: { page: '3', password: '[redacted]' } },
  ]);
  const answers = await Promise.all(
    ['', '/it', '/it/steps?full=true'].map((path) => call(`GET /api/jobs${path}`)),
  );
  for (const shown of [events, ...answers]) {
    expect(JSON.stringify(shown)).toContain('[redacted]');
    expect(JSON.stringify(shown)).not.toContain('hush');
  }
});

test('a watch stops when its client leaves, and holds up no server that closes', async () => {
  const mill = await open();
  const watches = watchesOf(mill);
  const handler = createHandler(mill, { auth: false });
  const { server, url } = await listen(handler);
  await mill.add('stay', null, { id: 'it' });
  const [leaving] = await once(get(`${url}/api/jobs/it/watch`), 'response');
  const staying = await fetch(`${url}/api/jobs/it/watch`);
  await eventually(() => expect(watches()).toEqual(['open', 'open']));
  leaving.destroy();
  await eventually(() => expect(watches()).toEqual(['stopped', 'open']));
  const closed = once(server.close(), 'close');
  handler.close();
  expect(await staying.text()).not.toContain('id: end');
  expect(watches()).toEqual(['stopped', 'stopped']);
  await closed;
});

test('a watch stops when its client is no longer allowed', async () => {
  const mill = await open();
  const watches = watchesOf(mill);
  let isAllowed = true;
  const handler = createHandler(mill, { auth: () => isAllowed });
  onTestFinished(handler.close);
  await mill.add('stay', null, { id: 'it' });
  for await (const _ of eventsOf(await handler.fetch(new Request('http://localhost/api/jobs/it/watch'))))
    isAllowed = false;
  expect(watches()).toEqual(['stopped']);
});

test('a batch with an id is added once', async () => {
  const { mill, call } = await served({ work: false });
  const batch = { name: 'echo', items: [1, 2], options: { id: 'b' } };
  for (const duplicate of [false, true])
    expect((await call('POST /api/jobs/batch', batch)).body).toEqual({ ids: ['b:0', 'b:1'], duplicate });
  expect((await mill.list()).jobs).toHaveLength(2);
});
