import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { allowErrors } from '../support/errors.ts';
import { mainJob, openMill } from '../support/mill.ts';
import { startRelay } from '../support/relay.ts';
import { STORES } from '../support/stores.ts';
import { noted, suspendedAt } from './support.ts';

/** It outlasts the delays of a busy machine, so no job changes hands. A silent link is noticed in an eighth of it. */
const LEASE = '16s';

/** Each is in the first request that stores something of its kind. */
const MARKS = ['step result', 'checkpoint value', 'added data', 'child data', 'event 2'];

describe.runIf(STORES.PostgreSQL.installed('Steps over a bad link'))('on PostgreSQL', () => {
  let server = {};
  beforeAll(async () => {
    server = await STORES.PostgreSQL.start();
  });
  afterAll(() => server.stop());

  test.each([
    ['is slow', 50, undefined],
    ['cuts their replies', 10, 'cut'],
    ['swallows their replies', 10, 'swallow'],
  ])('steps, sends and children happen once each over a link that %s', async (_, roundTrip, loss) => {
    allowErrors('STORE_FAILED');
    const relay = await startRelay(await server.fresh());
    const calls = [];
    const flow = mainJob('flow', async (_, job) => {
      const [result, children] = await Promise.all([
        job.step('first', noted(calls, 'first', 'step result')),
        job.runMany('children', 'leaf', ['child data', 'more child data']),
        job.step('add', () => job.add('leaf', 'added data').then(noted(calls, 'add'))),
      ]);
      if (!job.resumeFrom) await job.checkpoint(noted(calls, 'checkpoint', 'checkpoint value')());
      const events = [];
      while (events.at(-1) !== 'end') events.push((await job.waitFor('news')).value);
      return { result, children, events };
    });
    const leaf = mainJob('leaf', (data) => noted(calls, data)());
    const options = { connection: relay.url, lease: LEASE };
    const worker = await openMill({ ...options, jobs: [flow, leaf] });
    const web = await openMill({ ...options, work: false });
    relay.roundTrip = roundTrip;
    const losses = loss ? MARKS.map((mark) => relay.loseReplyTo(mark, loss)) : [];

    const { id } = await web.add('flow');
    await web.send(id, 'news', 'event 1');
    const second = web.send(id, 'news', 'event 2');
    await Promise.all([second, web.send(id, 'news', 'event 3'), suspendedAt(worker, id, 'news')]);
    await web.send(id, 'news', 'end');

    expect(await web.result(id)).toEqual({
      result: 'step result',
      children: ['child data', 'more child data'],
      events: ['event 1', 'event 2', 'event 3', 'end'],
    });
    await Promise.all([worker.idle(), ...losses]);
    expect(calls.sort()).toEqual([
      'add',
      'added data',
      'checkpoint',
      'child data',
      'first',
      'more child data',
    ]);
    expect((await web.list()).jobs.map(({ state }) => state)).toEqual(Array(4).fill('completed'));
  });
});
