import { startFaktory } from './faktory.ts';
import { findProgram } from './programs.ts';

/** The stand-ins for brokers, in the form of `STORES`. */
export const BROKERS = {
  SQS: {
    installed: (suite) => findProgram('moto_server', suite),
    start: async () => (await import('./moto.ts')).startMoto(),
  },
  Faktory: {
    installed: () => true,
    async start() {
      const fake = await startFaktory();
      return { fresh: () => fake.url, stop: () => fake.stop() };
    },
  },
};
