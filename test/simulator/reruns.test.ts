import { describe, expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';
import { add } from './workload/calls.mjs';
import { finishAll } from './workload/ending.mjs';
import { send } from './workload/sends.mjs';

const DAY = 86_400_000;
const job = (options, ...program) => ({ name: 'job', program, options: { key: 'k', ...options } });
const next = (world, event) => new Promise((resolve) => world.once(event, resolve));
const outcomesOf = ({ requests }) => requests[0].runs.map(({ outcome }) => outcome);

describe.each([
  ['a rerun', { onDuplicate: 'rerun' }],
  ['a debounced add', { debounce: 300 }],
])('%s', (_, options) => {
  const setup = { definitions: [{ name: 'job', runIn: 'main', backoff: 0 }] };

  test('ends the sleep of a suspended job', () =>
    scenario(setup, async (world) => {
      const worker = await open(world);
      await add(worker, job({}, { sleep: 'night', lasts: DAY }));
      await next(world, 'claimEnded');
      const second = await add(worker, job(options, { step: 'work', takes: 10 }));
      await world.sleep(400);
      expect(outcomesOf(second)).toEqual(['returned']);
      await finishAll(world);
    }));

  test('during a run keeps the job from falling asleep', () =>
    scenario(setup, async (world) => {
      const worker = await open(world);
      const first = await add(worker, job({}, { step: 'slow', takes: 100 }, { sleep: 'night', lasts: DAY }));
      await next(world, 'stepCalled');
      const second = await add(worker, job(options, { step: 'work', takes: 10 }));
      await world.sleep(500);
      expect([first, second].map(outcomesOf)).toEqual([['suspended'], ['returned']]);
      await finishAll(world);
    }));

  test.each(['stepCalled', 'claimEnded'])(
    'after %s gets the event that follows it, and not early',
    (moment) =>
      scenario(setup, async (world) => {
        const worker = await open(world);
        const first = await add(worker, job({}, { step: 'slow', takes: 100 }, { waitFor: 'approval' }));
        await next(world, moment);
        const second = await add(worker, job(options, { waitFor: 'vote' }));
        await send(worker, first.requests[0].job, 'vote');
        await world.sleep(500);
        expect(outcomesOf(second).at(-1)).toBe('returned');
        await finishAll(world);
      }),
  );
});
