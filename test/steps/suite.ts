import { afterAll, beforeAll, describe } from 'vitest';
import { openMill } from '../support/mill.ts';
import { STORES } from '../support/stores.ts';
import { children } from './children.ts';
import { cutShort } from './cut-short.ts';
import { deploys } from './deploys.ts';
import { hardCases } from './hard-cases.ts';
import { races } from './races.ts';
import { replay } from './replay.ts';
import { waits } from './waits.ts';
import { watch, watchElsewhere } from './watch.ts';

/** What jobs are promised of steps, on any store. */
export function describeStepsOn(name) {
  describe.runIf(STORES[name].installed(`Steps on ${name}`))(`on ${name}`, () => {
    const server = {};
    beforeAll(async () => void Object.assign(server, await STORES[name].start()));
    afterAll(() => server.stop());
    const open = async (options) => openMill({ connection: await server.fresh(), threads: 1, ...options });
    replay(open);
    waits(open);
    races(open);
    children(open);
    hardCases(open);
    watch(open);
    if (name !== 'memory') watchElsewhere(server);
    if (name !== 'memory') deploys(server);
    if (name !== 'memory') cutShort(server);
  });
}
