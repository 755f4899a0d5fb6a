import { expect, test } from 'vitest';
import { eventually, next, open } from './mills.js';

async function watched(alerts) {
  const mill = await open({ alerts, statsEvery: 2 });
  const seen = [];
  mill.on('alert', (alert) => seen.push(alert));
  /** Resolves when alerts have been checked against the present state. */
  const checked = async () => {
    for (let tick = 0; tick < 3; tick++) await next(mill, 'stats');
  };
  return { mill, seen, checked };
}

test('a backlog that hovers at its threshold fires once, and clears once', async () => {
  const { mill, seen, checked } = await watched({ size: 10, for: 0 });
  await mill.pause();
  const handles = await mill.addMany('echo', Array(10).fill(0));
  await checked();
  expect(seen).toEqual([]);
  for (let round = 0; round < 3; round++) {
    const extra = await mill.add('echo');
    await checked();
    await extra.cancel();
    await checked();
  }
  expect(seen).toMatchObject([{ kind: 'size', queue: 'default', state: 'firing', value: 11, threshold: 10 }]);
  expect((await mill.stats()).alerts).toMatchObject([{ value: 10 }]);
  await Promise.all(handles.slice(0, 2).map((handle) => handle.cancel()));
  await checked();
  expect(seen.slice(1)).toMatchObject([{ state: 'cleared', value: 8, since: seen[0].since }]);
  expect((await mill.stats()).alerts).toEqual([]);
});

test('a spike shorter than `for` fires nothing, and a longer one fires', async () => {
  const { mill, seen, checked } = await watched([
    { size: 0, for: '1h' },
    { size: 1, for: 100 },
  ]);
  await mill.pause();
  const before = Date.now();
  await mill.addMany('echo', [1, 2]);
  await next(mill, 'alert');
  await checked();
  expect(seen).toMatchObject([{ threshold: 1 }]);
  expect(seen[0].since - before).toBeGreaterThanOrEqual(99);
});

test('age, failure rate and dead letters fire, each for its own queue', async () => {
  const { mill, seen, checked } = await watched([
    { queue: 'slow', oldestAge: 20, for: 0 },
    { queue: 'default', failureRate: 0.5, deadLetters: 0, for: 0 },
  ]);
  const told = () => seen.map(({ kind, queue, state }) => `${kind} ${queue} ${state}`);
  await mill.add('fail', 'x', { queue: 'other' });
  await mill.add('fail');
  await mill.idle();
  await checked();
  expect(told()).toEqual(['deadLetters default firing']);
  await mill.addMany('fail', Array(9).fill('x'));
  await mill.idle();
  await checked();
  await mill.deadLetters.remove({});
  await checked();
  await mill.pause('slow');
  await Promise.all([next(mill, 'alert'), mill.add('echo', 0, { queue: 'slow' })]);
  expect(told().slice(1)).toEqual([
    'failureRate default firing',
    'deadLetters default cleared',
    'oldestAge slow firing',
  ]);
});

test('an alert that nobody listens for is logged', async () => {
  const lines = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (line) => lines.push(line) };
  const mill = await open({ alerts: { size: 0, for: 0 }, statsEvery: 2, logger });
  await mill.pause();
  await mill.add('echo');
  await eventually(() =>
    expect(lines).toEqual([
      '[threadmill] The number of waiting jobs in queue "default" is 1; the threshold is 0.',
    ]),
  );
});
