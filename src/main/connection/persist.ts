import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../shared/clock.js';

export const isTransient = (error: unknown): boolean =>
  (error as { transient?: unknown } | null | undefined)?.transient === true;

/** Makes a failed call again, ever less often, until it succeeds or `goOn` says that the failure stands. */
export async function persist<T>(
  call: () => Promise<T>,
  goOn: (error: unknown, failingFor: number) => boolean,
): Promise<T> {
  const since = now();
  for (let wait = 20; ; wait = Math.min(wait * 2, 1000)) {
    try {
      return await call();
    } catch (error) {
      if (!goOn(error, now() - since)) throw error;
    }
    await sleep(wait * (0.5 + Math.random() / 2));
  }
}

/** How long a caller waits for a store that is out of reach. */
const PATIENCE = 10_000;

/** For a call that someone is waiting for, and that is safe to make twice. */
export const patiently = <T>(call: () => Promise<T>): Promise<T> =>
  persist(call, (error, failingFor) => isTransient(error) && failingFor < PATIENCE);
