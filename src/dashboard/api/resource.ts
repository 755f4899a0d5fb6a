import { useEffect, useRef, useState } from 'preact/hooks';
import { useWatched, Watched } from '../watched.js';
import { link } from './live.js';
import { isVisible, sleep } from './waiting.js';

const EVERY = 2000;
/** The wait is this many times as long as the last answer took, so a costly view takes 2% of the server at most. */
const RESTRAINT = 50;
const LONGEST_WAIT = 60_000;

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

/** Reads something, and keeps it fresh while the tab is visible and it is not `held`. `key` names what is read. */
export function useResource<Value>(
  key: string,
  read: (signal: AbortSignal) => Promise<Value>,
  held = false,
): Resource<Value> {
  const [latest, setLatest] = useState<Resource<Value> & { key?: string }>({});
  const isHeld = useRef(held);
  isHeld.current = held;
  const change = useWatched(changes);
  const isActive = useWatched(isVisible);
  const isLost = useWatched(link).state === 'lost';

  useEffect(() => {
    if (!isActive || isLost) return;
    const stop = new AbortController();
    const { signal } = stop;
    void (async () => {
      for (let isFirst = true; !signal.aborted; isFirst = false) {
        const start = performance.now();
        if (isFirst || !isHeld.current) {
          const outcome: Resource<Value> = await read(signal).then(
            (value) => ({ value }),
            (error: unknown) => ({ error }),
          );
          if (signal.aborted) return;
          if (isFirst || !isHeld.current)
            setLatest((last) => ({ key, value: last.key === key ? last.value : undefined, ...outcome }));
        }
        await sleep(Math.min(Math.max(EVERY, (performance.now() - start) * RESTRAINT), LONGEST_WAIT), signal);
      }
    })();
    return () => stop.abort();
  }, [key, change, isActive, isLost]);

  return latest.key === key ? latest : {};
}
