import { expect, test } from 'vitest';
import { open, scenario } from './scenario.mjs';
import { add } from './workload/calls.mjs';

const cases = ['main', 'thread'].flatMap((runIn) => [1, 400].map((takes) => [runIn, takes]));

test.each(cases)(
  'whenever a %s job of %d ms is cancelled from afar, its record has each start',
  (runIn, takes) =>
    scenario({ roundTrip: 20, definitions: [{ name: 'job', runIn }] }, async (world) => {
      await open(world);
      const producer = await open(world, { work: false });
      let cancelledRuns = 0;
      for (let wait = 0; wait < 90; wait += 3) {
        // A cancellation takes two round trips, and the delay lets it come before the claim too.
        const call = { name: 'job', steps: [{ takes }], options: { delay: 20 } };
        const { value: handle, requests } = await add(producer, call);
        await world.sleep(wait);
        await producer.call('cancel', () => handle.cancel(), { job: requests[0].job });
        await world.sleep(6000);
        const { value: record } = await producer.call('get', (mill) => mill.get(handle.id));
        expect(record.attemptCount, `after ${wait} ms`).toBe(requests[0].runs.length);
        if (record.state === 'cancelled') cancelledRuns += record.attemptCount;
      }
      expect(cancelledRuns).toBeGreaterThan(2);
    }),
);

test('an ordered job that is cancelled between its timeout and its end has its start in its record', () =>
  scenario({ definitions: [{ name: 'job', runIn: 'main', ordered: {} }] }, async (world) => {
    const worker = await open(world);
    const call = { name: 'job', steps: [{ takes: 400, by: 'ignoring' }], options: { timeout: 30 } };
    const { value: handle, requests } = await add(worker, call);
    await world.until(() => requests[0].runs[0]?.toldAt < Infinity, 1000);
    await worker.call('cancel', () => handle.cancel(), { job: requests[0].job });
    await world.sleep(1000);
    expect((await worker.call('get', (mill) => mill.get(handle.id))).value.attemptCount).toBe(1);
  }));

test('close waits for the cancellation of an add whose signal aborted on its way', () =>
  scenario({ roundTrip: 100, definitions: [{ name: 'job', runIn: 'main' }] }, async (world) => {
    const producer = await open(world, { work: false });
    const adding = add(producer, { name: 'job' }, { abortAfter: 1 });
    await producer.close(0);
    expect((await adding).requests[0].job.final).toBe('cancelled');
  }));
