import { once } from 'node:events';
import type { ServerFlags, StoreFlags } from '../flags.js';
import { report } from '../output.js';
import { listen } from '../server.js';
import { stopSignal } from '../stop-signals.js';
import { withStore } from '../store.js';

export const serve = (flags: StoreFlags & ServerFlags): Promise<void> =>
  withStore(
    flags,
    async (mill) => {
      const stopped = once(stopSignal(), 'abort');
      const server = await listen(mill, flags);
      await report(flags, { url: server.url }, `The dashboard is at ${server.url}`);
      await stopped;
      await server.close();
    },
    { adds: true, options: ({ options }) => ({ rules: options.rules }) },
  );
