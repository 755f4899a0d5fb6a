import { afterAll, beforeAll, beforeEach, describe } from 'vitest';
import { openMill } from '../support/mill.ts';
import { STORES } from '../support/stores.ts';
import { badLink } from './bad-link.ts';
import { batches } from './batches.ts';
import { cancels } from './cancels.ts';
import { clocks } from './clocks.ts';
import { crashes } from './crashes.ts';
import { elsewhere } from './elsewhere.ts';
import { lifetime } from './lifetime.ts';
import { neighbours } from './neighbours.ts';
import { outages } from './outages.ts';
import { repeats } from './repeats.ts';
import { sharing } from './sharing.ts';
import { silence } from './silence.ts';
import { slowness } from './slowness.ts';
import { forkWorker } from './worker.ts';

/** What the processes that share a durable store promise together. Each test has an empty store. */
export function describeDurableOn(name) {
  describe.runIf(STORES[name].installed(`Durable jobs on ${name}`))(`on ${name}`, () => {
    const store = {
      name,
      server: undefined,
      url: '',
      producer: (options) => store.mill({ work: false, ...options }),
      /** A worker in this process, for when a test needs to reach into its jobs. */
      mill: (options) => openMill({ connection: store.url, ...options }),
      worker: (options) => forkWorker({ connection: store.url, ...options }),
    };
    beforeAll(async () => {
      store.server = await STORES[name].start();
    });
    beforeEach(async () => {
      store.url = await store.server.fresh();
    });
    afterAll(() => store.server.stop());
    // Outages come first: a server that has crashed recovers every store that earlier tests left on it.
    const topics = [
      outages,
      repeats,
      clocks,
      elsewhere,
      sharing,
      cancels,
      neighbours,
      batches,
      lifetime,
      slowness,
      badLink,
      silence,
      crashes,
    ];
    for (const topic of topics) describe(topic.name, () => topic(store));
  });
}
