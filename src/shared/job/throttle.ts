import { aFunction } from '../checks.js';
import { toError } from '../failure.js';
import { aCallLimit, aTrueCost, type CallLimits, type ChargedLimit } from '../limit-use.js';
import { heed, isRetryAfter, lengthened, MAX_DEFERRALS, type Pause, pauseAskedBy } from '../retry-after.js';
import type { Link } from './link.js';
import { compareClocks, millTime } from './mill-clock.js';

/**
 * Calls `call` once the limits allow it. If it throws `RetryAfter`, or gets a response that asks for a
 * pause, the limit is paused everywhere and then the call is repeated.
 */
export type JobThrottle = <Result>(
  limit: CallLimits,
  call: () => Result | PromiseLike<Result>,
) => Promise<Result>;

/** A permit that is older than this many milliseconds when it is read is asked for again, up to a number of times. */
const [FRESH_FOR, MOST_TRIES] = [500, 3];

export const throttleFor =
  (link: Link): JobThrottle =>
  (limit, call) =>
    link.oweUnlessAbandoned(throttle(link, limit, call));

/** Says what the job, or one of its throttled calls, has really cost. It never waits or fails. */
export type JobCharge = (limit: ChargedLimit, cost: number) => void;

/** The job has paid for its work by now, so a mistake here is reported and does not fail it. */
export const chargeFor =
  (link: Link): JobCharge =>
  (limit, cost) => {
    try {
      link.tell('charge', aTrueCost(limit, cost));
    } catch (error) {
      link.tell('chargeFailed', toError(error).message);
    }
  };

export const fetchFor =
  (link: Link): typeof fetch =>
  async (input, init) => {
    const own = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    const signal = own ? AbortSignal.any([own, link.signal]) : link.signal;
    return heed(await fetch(input, { ...init, signal }));
  };

async function throttle<Result>(
  link: Link,
  limit: CallLimits,
  call: () => Result | PromiseLike<Result>,
): Promise<Result> {
  aCallLimit(limit, 'The limit of throttle');
  aFunction(call, 'The second argument of throttle');
  const ticket = crypto.randomUUID();
  let failed: boolean | undefined;
  try {
    let pause: Pause | undefined;
    for (let repeats = 0; ; repeats++) {
      await takePermit(link, ticket, limit, pause);
      try {
        const result = await heed(await begin(link, ticket, call));
        failed = false;
        return result;
      } catch (error) {
        const asked = repeats < MAX_DEFERRALS && lengthened(await pauseAskedBy(error), repeats);
        if (!asked) {
          if (!isRetryAfter(error)) failed = true;
          throw error;
        }
        pause = { delay: asked.delay, limit: asked.limit };
      }
    }
  } finally {
    await link.call('releasePermit', ticket, failed);
  }
}

/** A permit may lie unread while another job blocks the thread, and its limit may have been paused since. */
async function takePermit(
  link: Link,
  ticket: string,
  limit: CallLimits,
  pause: Pause | undefined,
): Promise<void> {
  if (link.crosses === 'processes') await compareClocks(link);
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const grantedAt = await untilStopped(link, () =>
      link.call('takePermit', ticket, limit, tries === 0 ? pause : undefined),
    );
    if (typeof grantedAt !== 'number' || millTime() - grantedAt < FRESH_FOR) return;
  }
}

function begin<Result>(link: Link, ticket: string, call: () => Result): Result {
  try {
    return call();
  } finally {
    // The time is read after the call has begun, so it is never too early. If this message is lost, the time of the
    // release is used.
    link.call('startPermit', ticket, millTime()).catch(() => {});
  }
}

/** The waits of each job. They share one listener, since a signal warns of more than ten. */
const waits = new WeakMap<Link, Set<(reason: unknown) => void>>();

async function untilStopped(link: Link, wait: () => Promise<unknown>): Promise<unknown> {
  const { signal } = link;
  signal.throwIfAborted();
  const rejections = waits.get(link) ?? new Set();
  if (!waits.has(link)) {
    waits.set(link, rejections);
    signal.addEventListener('abort', () => {
      for (const reject of rejections) reject(signal.reason);
    });
  }
  const answer = await new Promise((resolve, reject) => {
    rejections.add(reject);
    wait()
      .then(resolve, reject)
      .finally(() => rejections.delete(reject));
  });
  if (!link.isRunning()) throw signal.reason;
  return answer;
}
