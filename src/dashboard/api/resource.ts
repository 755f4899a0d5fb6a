import { useEffect, useRef, useState } from 'preact/hooks';
import { useWatched, Watched } from '../watched.js';
import { forget, markFresh } from './freshness.js';
import { link, roundTrip } from './live.js';
import { ApiError } from './request.js';
import { isVisible, sleep } from './waiting.js';

const EVERY = 2000;
/** The wait is this many times as long as the server took to answer, so a costly view takes 2% of it at most. */
const RESTRAINT = 50;
const LONGEST_WAIT = 60_000;

/** A cheap read starts this often, with at least this wait between two. */
const [CHEAP_EVERY, SHORTEST_WAIT] = [1000, 100];

function waitAfter(took: number, isCheap: boolean): number {
  if (isCheap) return Math.max(CHEAP_EVERY - took, SHORTEST_WAIT);
  return Math.min(Math.max(EVERY - took, (took - roundTrip) * RESTRAINT), LONGEST_WAIT);
}

const changes = new Watched(0);

/** Has whatever is on show read again now. */
export function refresh(): void {
  changes.value++;
}

/** After a failure, `value` is the last one that was read. */
export interface Resource<Value> {
  value?: Value;
  error?: unknown;
}

/** A refusal, such as that there is no such job, is as current as a value. */
const isAnswer = ({ error }: Resource<unknown>) =>
  !error || (error instanceof ApiError && error.status < 500);

/**
 * Reads something, and keeps it fresh while the tab is visible and it is not `held`. `key` names what is read.
 * `isCheap` says that a value costs the server little, however long it took to come.
 */
export function useResource<Value>(
  key: string,
  read: (signal: AbortSignal) => Promise<Value>,
  held = false,
  isCheap = (_: Value) => false,
): Resource<Value> {
  const [latest, setLatest] = useState<Resource<Value> & { key?: string }>({});
  const isHeld = useRef(held);
  isHeld.current = held;
  const source = useRef(undefined);
  const change = useWatched(changes);
  const isActive = useWatched(isVisible);
  const { state } = useWatched(link);

  useEffect(() => () => forget(source), [key, held]);
  useEffect(() => {
    if (!isActive || state === 'lost') return;
    const stop = new AbortController();
    const { signal } = stop;
    void (async () => {
      for (let isFirst = true; !signal.aborted; isFirst = false) {
        if (!isFirst && isHeld.current) {
          await sleep(EVERY, signal);
          continue;
        }
        const start = performance.now();
        const outcome: Resource<Value> = await read(signal).then(
          (value) => ({ value }),
          (error: unknown) => ({ error }),
        );
        if (signal.aborted) return;
        if (!isHeld.current && isAnswer(outcome)) markFresh(source);
        if (isFirst || !isHeld.current)
          setLatest((last) => ({ key, value: last.key === key ? last.value : undefined, ...outcome }));
        const took = performance.now() - start;
        // A failure says nothing of the cost, and the store may be back at any moment.
        await sleep(outcome.value === undefined ? EVERY : waitAfter(took, isCheap(outcome.value)), signal);
      }
    })();
    return () => stop.abort();
  }, [key, change, isActive, state]);

  return latest.key === key ? latest : {};
}

/** As `useResource`, for one page of many. It stays until the next is there, and so does the keyboard's focus. */
export function usePage<Value>(...args: Parameters<typeof useResource<Value>>): Resource<Value> {
  const { value, error } = useResource(...args);
  const last = useRef(value);
  last.current = value ?? last.current;
  return { value: last.current, error };
}
