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
