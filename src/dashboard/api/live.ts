import type { Api } from '../../main/http/api.js';
import type { Figures, Stats } from '../../main/http/wire.js';
import { Watched } from '../watched.js';
import { statusEvents } from './events.js';
import { ApiError, call, messageOf, token } from './request.js';
import { isVisible, sleep } from './waiting.js';

const HISTORY = 15 * 60_000;
/** Stats come every second. A link that dies without a word shows only as silence. */
const SILENCE = 15_000;
const [FIRST_RETRY, LONGEST_RETRY] = [500, 8000];

export type Link =
  | { state: 'connecting' | 'live' | 'locked' }
  /** `lost` is the server; `unavailable` is its store; `unsupported` is a store that keeps no figures. */
  | { state: 'lost' | 'unavailable' | 'unsupported'; message: string };

export type Point = Figures & { time: number };

export const link = new Watched<Link>({ state: 'connecting' });
export const info = new Watched<Api['GET /api/info']['response'] | undefined>(undefined);
export const stats = new Watched<Stats | undefined>(undefined);
export const history = new Watched<Point[]>([]);

let skew = 0;

/** The server's time, which the viewer's own clock may be far from. */
export const now = (): number => Date.now() + skew;

function record(sample: Stats): void {
  const { queues, limits, workers, alerts, ...point } = sample;
  skew = sample.time - Date.now();
  const kept = history.value.filter(({ time }) => time > sample.time - HISTORY && time < sample.time);
  history.value = [...kept, point];
  stats.value = sample;
  if (link.value.state !== 'live') link.value = { state: 'live' };
}

/** Follows the stream until it ends. */
async function follow(stop: AbortSignal): Promise<void> {
  const silent = new AbortController();
  const signal = AbortSignal.any([stop, silent.signal]);
  const watchdog = () => setTimeout(() => silent.abort(), SILENCE);
  let timer = watchdog();
  try {
    info.value = await call('GET /api/info', { signal });
    history.value = (await call('GET /api/stats/history', { signal })).points;
    for await (const event of statusEvents(signal)) {
      clearTimeout(timer);
      timer = watchdog();
      if (event.type === 'stats') record(event.data);
      else {
        const { code, message } = event.data.error;
        link.value = { state: code === 'UNSUPPORTED' ? 'unsupported' : 'unavailable', message };
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

async function keepFollowing(stop: AbortSignal): Promise<void> {
  for (let wait = FIRST_RETRY; !stop.aborted; wait = Math.min(wait * 2, LONGEST_RETRY)) {
    const error = await follow(stop).then(
      () => new Error('The connection was closed.'),
      (error: unknown) => error,
    );
    if (stop.aborted) return;
    if (error instanceof ApiError && error.status === 401) {
      link.value = { state: 'locked' };
      return;
    }
    if (link.value.state === 'live') wait = FIRST_RETRY;
    link.value = { state: 'lost', message: messageOf(error) };
    await sleep(wait, stop);
  }
}

let following = new AbortController();

export function reconnect(): void {
  following.abort();
  following = new AbortController();
  if (link.value.state === 'locked') link.value = { state: 'connecting' };
  if (isVisible.value) void keepFollowing(following.signal);
}

/** A hidden tab holds no stream. The server keeps the history, so the charts miss nothing. */
export function stayConnected(): void {
  token.watch(reconnect);
  isVisible.watch(() => link.value.state !== 'locked' && reconnect());
  reconnect();
}
