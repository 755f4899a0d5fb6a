import { newJob, settlement } from 'threadmill/testing';
import { expect } from 'vitest';

const CENTURY = 100 * 365 * 86_400_000;
const request = { queue: 'main', names: ['job'], count: 10, caps: new Map(), lease: 60_000 };

/** What a driver's fixture was made from: run it on an empty store, and dump the store. */
export async function writeSample(driver) {
  await driver.add(
    [
      newJob('done', { parent: 'join' }),
      newJob('died'),
      newJob('abandoned', { parent: 'join' }),
      newJob('join', { state: 'blocked', children: 2 }),
    ],
    {},
  );
  const [done, died] = await driver.claim({ ...request, lease: 1 });
  await driver.settle(
    [
      settlement(done, 'completed', { result: '42' }),
      settlement(died, 'dead', { error: '{"message":"no"}' }),
    ],
    [{ queue: 'main', group: 'parked', duration: CENTURY }],
  );
  await driver.add(
    [
      newJob('urgent', { priority: 2.5, key: 'only', data: '{"to":"ada"}' }),
      newJob('later', { state: 'delayed', delay: CENTURY }),
      newJob('limited', { group: 'parked' }),
    ],
    {},
  );
  await driver.cells.swap([{ key: 'greeting', value: 'hello' }]);
}

/** Checks that a store which holds the sample reads true, and that its work goes on. */
export async function expectSample(driver) {
  const stateOf = async (id) => (await driver.records.get([id]))[0];
  expect(await stateOf('done')).toMatchObject({ state: 'completed', result: '42' });
  expect(await stateOf('died')).toMatchObject({ state: 'dead', error: '{"message":"no"}' });
  expect((await driver.cells.read({ prefix: 'greet' })).values.get('greeting')).toBe('hello');
  expect(await driver.add([newJob('twin', { key: 'only' })], {})).toEqual([{ index: 0, id: 'urgent' }]);

  await expect.poll(() => driver.poll().then(() => stateOf('abandoned'))).toMatchObject({ state: 'waiting' });
  const jobs = await driver.claim(request);
  expect(jobs).toMatchObject([
    { id: 'urgent', priority: 2.5, data: '{"to":"ada"}' },
    { id: 'abandoned', lost: 1 },
  ]);
  const outcomes = jobs.map((job) => settlement(job, 'completed'));
  expect(await driver.settle(outcomes, [])).toEqual([]);
  expect(await driver.claim(request)).toMatchObject([{ id: 'join' }]);
  const counts = (await driver.records.count()).get('main');
  expect(counts).toMatchObject({ added: 7, completed: 3, dead: 1, delayed: 1, waiting: 1, claimed: 1 });
}
