import { createMill } from 'threadmill';
import { expect, test } from 'vitest';
import { millWith, noting } from './setup.js';

const limits = { api: { max: 10, per: '1s' } };

test.each([
  [{ max: 0, per: '1s' }, /"max" in "api" .* from 1 up/],
  [{ max: 1.5, per: '1s' }, /"max" in "api"/],
  [{ concurrency: 0 }, /"concurrency" in "api"/],
  [{ max: 1, per: 0 }, /"per" .* longer than 0/],
  [{ max: 1, per: 'soon' }, /"per"/],
  [{ max: 1 }, /both "max" and "per"/],
  [{ per: '1s', concurrency: 1 }, /both "max" and "per"/],
  [{ concurrency: 1, spread: true }, /both "max" and "per"/],
  [{}, /both "max" and "per"/],
  [{ max: 1, per: 1, margin: -1 }, /"margin"/],
  [{ max: 1, per: 1, sprad: true }, /Did you mean "spread"/],
])('the limit %o is refused at start', async (api, message) => {
  await expect(createMill({ limits: { api } })).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringMatching(message),
  });
});

test.each([{ max: 0, per: 1 }, { max: 1 }, { max: 1, per: 1, concurrency: 1 }, 10])(
  'the rate %o is refused at start',
  async (rate) => {
    await expect(createMill({ queues: { mail: { rate } } })).rejects.toThrow(/"rate" in "mail"/);
  },
);

test.each([[[]], [['a', 'a']], [{ key: 'k' }], [{ name: 'a', cost: -1 }], [{ name: 'a', key: {} }], [7]])(
  'the limit %j is refused in a definition',
  (limit) => expect(() => noting('call', limit)).toThrow(/"limit" in job "call"/),
);

test('an unknown limit is refused wherever it is named, with the nearest name', async () => {
  const nearest = /limit "apj".*Did you mean "api"/;
  await expect(createMill({ limits, jobs: noting('call', 'apj').job })).rejects.toThrow(nearest);
  const mill = await millWith({ limits });
  await expect(mill.throttle('apj', () => {})).rejects.toThrow(nearest);
  await expect(mill.limits.set('apj', 'a', { max: 1 })).rejects.toThrow(nearest);
});

test('a fixed cost above max is refused at start', async () => {
  await expect(createMill({ limits, jobs: noting('call', { name: 'api', cost: 11 }).job })).rejects.toThrow(
    /cost of 11/,
  );
});

test.each([
  [undefined, /limit "api".*undefined/],
  [{ cost: 1 }, /The key must be/],
  [{ key: 'k'.repeat(256), cost: 1 }, /The key must be/],
  [{ key: 'a', cost: Number.NaN }, /The cost must be/],
  [{ key: 'a', cost: 11 }, /cost of 11/],
])('data with an unfit key or cost is refused at add: %#', async (data, message) => {
  const { job } = noting('call', { name: 'api', key: (each) => each.key, cost: (each) => each.cost });
  const mill = await millWith({ limits, jobs: job });
  await expect(mill.add(job, data)).rejects.toThrow(message);
  expect(await mill.stats()).toMatchObject({ waiting: 0, dead: 0 });
});

test('a bad allowance for a key is refused', async () => {
  const mill = await millWith({ limits: { api: { concurrency: 1 } } });
  await expect(mill.limits.set('api', 'a', { concurrency: 0 })).rejects.toThrow(/"concurrency"/);
  await expect(mill.limits.set('api', 'a', { max: 5 })).rejects.toThrow(/both "max" and "per"/);
});
