import type { Room } from '../driver.js';
import type { RedisConnection } from './connection.js';
import { script } from './script.js';
import { emptyTrash, trim } from './trim.js';

/** About what Redis spends on a finished job besides its texts: its record and its entries in the sets. */
const RECORD = 600;

/** The size taken for a server that hides its own. Managed ones start at half of this. */
const GUESSED_SIZE = 64 * 2 ** 20;

/** Deleting less history than this would make no room, and would lose the results that callers wait for. */
const WORTH_DELETING = 256 * 1024;

const MEASURE = script(
  'reads',
  `
  -- On newer servers, what large scripts left behind in Lua counts as used memory, and is collected slowly.
  if request.isFull then collectgarbage() end
  return call('HMGET', meta, 'count:history', 'bytes:history')`,
);

async function measure(redis: RedisConnection, isFull = false) {
  const [count, bytes] = await redis.run<(string | null)[]>(MEASURE, { isFull });
  const info = await redis.info();
  const field = (name: string) => Number(info[name]);
  return {
    count: Number(count),
    bytes: Number(bytes),
    history: Number(bytes) + Number(count) * RECORD,
    size: field('maxmemory') || field('total_system_memory'),
    used: field('used_memory') || 0,
  };
}

/** History may have a quarter of the server, and less as other data brings that near to full. */
export async function room(redis: RedisConnection): Promise<Room> {
  const { history, size, used } = await measure(redis);
  const fits = size
    ? Math.max(Math.min(size / 4, history + size * 0.75 - used), size / 32)
    : GUESSED_SIZE / 4;
  return { count: Math.floor(fits / 2 / RECORD), bytes: Math.floor(fits / 2), guessed: !size };
}

/** Makes a call that a full server refuses. While it is refused, the older half of history gives way. */
export async function makingRoom<T>(redis: RedisConnection, call: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!/\bOOM\b/.test((error as Error).message)) throw error;
    }
    // With nothing left to delete there may be room all the same, as after a worker's trim.
    if (!(await emptyTrash(redis)) && !(await halveHistory(redis))) return call();
  }
}

/** Resolves to whether it made room. */
async function halveHistory(redis: RedisConnection): Promise<boolean> {
  const { count, bytes, history } = await measure(redis, true);
  if (history < WORTH_DELETING) return false;
  const half = { count: Math.floor(count / 2), bytes: bytes / 2 };
  return (await trim(redis, { of: 'history', ...half, age: Infinity, minAge: 0 })).count > 0;
}
