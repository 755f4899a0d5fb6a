import { Alarm, now } from '../clock.js';
import { DROPPED, type Payload } from './payload.js';

/** Larger buffers seldom come again. */
const LARGEST = 2 ** 25;

/** V8 does not count shared memory when it decides to collect, so only this much may be in use or uncollected. */
const MAX_TOTAL = 2 ** 28;

const SWEEP_EVERY = 500;

let total = 0;
const own = new WeakSet<object>();
/** By size. Those that stay unused from one sweep to the next are let go of, so that an idle mill holds none. */
let unused = new Map<number, SharedArrayBuffer[]>();
let stale: typeof unused = new Map();
const sweep = new Alarm(() => {
  [stale, unused] = [unused, new Map()];
  if (stale.size > 0) sweep.ringBy(now() + SWEEP_EVERY);
});
const collected = new FinalizationRegistry<number>((size) => {
  total -= size;
});

/**
 * Shared memory of at least this length, for the snapshot of a large buffer or for `stow`. A thread reads it where it
 * is, and the next job uses it again: a new buffer for each would cost the host a full collection every few dozen jobs.
 */
export function takeBlock(length: number): SharedArrayBuffer | undefined {
  if (length > LARGEST) return undefined;
  const step = 2 ** (28 - Math.clz32(length));
  const size = Math.ceil(length / step) * step;
  const spare = unused.get(size)?.pop() ?? stale.get(size)?.pop();
  if (spare) return spare;
  if (total + size > MAX_TOTAL) return undefined;
  const block = new SharedArrayBuffer(size);
  total += size;
  own.add(block);
  collected.register(block, size);
  return block;
}

export const isBlock = (part: unknown): part is SharedArrayBuffer => own.has(part as object);

/** Gives back the blocks of a snapshot that no thread will read again. Returns what is to stand in its place. */
export function releaseBlocks(payload: Payload): Payload {
  if (typeof payload === 'string') return payload;
  const blocks = payload.attachments.filter(isBlock);
  for (const block of blocks) {
    const sameSize = unused.get(block.byteLength) ?? [];
    unused.set(block.byteLength, sameSize);
    sameSize.push(block);
    sweep.ringBy(now() + SWEEP_EVERY);
  }
  return blocks.length > 0 ? DROPPED : payload;
}
