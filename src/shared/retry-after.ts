import { RetryAfter } from './errors.js';
import { codeOf } from './failure.js';

/** How often `RetryAfter` puts off one job or throttled call. After that it is an error like any other. */
export const MAX_DEFERRALS = 100;

/** For a 429 that does not say how long. */
const USUAL_WAIT = 1000;

/** A server that keeps saying "now" must not use up a job's returns in an instant, nor one slip stop a key for good. */
const SHORTEST_WAIT = 250;
const LONGEST_WAIT = 86_400_000;

/** What is read of a `RetryAfter`, which may have crossed a thread. */
export type Pause = Pick<RetryAfter, 'delay' | 'limit'>;

export const isRetryAfter = (error: unknown): error is RetryAfter =>
  codeOf(error) === 'RETRY_AFTER' && Number.isFinite((error as Pause).delay);

/** Stands for a `RetryAfter` that came once too often. */
export function overdrawn({ delay, limit, cause, message }: RetryAfter): RetryAfter {
  const error = new RetryAfter(delay, { limit, ...(cause !== undefined && { cause }) });
  const text = `${message} It has been put off ${MAX_DEFERRALS} times already, which is the most.`;
  return Object.assign(error, { message: text, stack: error.stack?.replace(error.message, text) });
}

/** Passes a value on, unless it is a response in which the server asks for a pause. Then it throws `RetryAfter`. */
export function heed<T>(value: T): T {
  // Told by its shape, because the first mention of `Response` loads all of fetch.
  const response = value as Partial<Response> | null | undefined;
  const status = response?.status;
  if ((status !== 429 && status !== 503) || typeof response?.headers?.get !== 'function') return value;
  const wait = waitAskedIn(response.headers) ?? (status === 429 ? USUAL_WAIT : undefined);
  if (wait === undefined) return value;
  // An unread body would hold its connection.
  response.body?.cancel?.().catch(() => {});
  throw new RetryAfter(Math.min(Math.max(wait, SHORTEST_WAIT), LONGEST_WAIT), {
    cause: new Error(`The server answered ${status}.`),
  });
}

function waitAskedIn(headers: Headers): number | undefined {
  const text = headers.get('retry-after') ?? '';
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  // A date is on the server's clock, so it is compared with the server's own `Date`.
  const wait = timeIn(text) - (timeIn(headers.get('date') ?? '') || Date.now());
  return Number.isNaN(wait) ? undefined : wait;
}

/** Each form of HTTP date has a time of day and is in GMT, though one does not say so. */
const timeIn = (text: string): number =>
  /\d:\d\d:\d/.test(text) ? Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text) : Number.NaN;
