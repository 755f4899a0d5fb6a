import { aWholeNumber, between, type Check, isObject, mapOf, refuse, shape } from '../../../shared/checks.js';
import { DEFAULT_POOL } from '../../../shared/definition.js';
import { type Duration, toMilliseconds } from '../../../shared/duration.js';
import { InvalidOptionError } from '../../../shared/errors.js';
import { aMaxMemory } from '../threads/workers.js';
import { usableCores } from './cores.js';

/** A pool that grows with its work, and shrinks again. */
export interface ThreadRange {
  /** How many it keeps with nothing to do. It may be 0. Default: 1. */
  min?: number;
  /** Default: the cores that this process may use, or `min` if that is more. */
  max?: number;
  /** How long a thread beyond `min` may have nothing to do. Default: `'30s'`. */
  idle?: Duration;
}

/** When a thread or a process is replaced, between two jobs and after its `teardown`. */
export interface RecycleOptions {
  /** After this many attempts. */
  jobs?: number;
  /** This long after its first. */
  age?: Duration;
}

/** The options of one pool. Those of the mill are for its default pool, and for what a named one leaves unset. */
export interface PoolOptions {
  /** How many threads, and for `runIn: 'process'` how many processes. Default: the cores that this process may use. */
  threads?: number | ThreadRange;
  recycle?: RecycleOptions;
  /** Megabytes of JavaScript heap for each thread or process. */
  maxMemory?: number;
  /** On Linux, how far its priority is below the host's, from 0 to 19. Default: 10. */
  nice?: number;
}

export interface PoolsOptions extends PoolOptions {
  /** Further pools, which a job picks with `pool`. */
  pools?: Record<string, PoolOptions>;
}

export interface PoolSize {
  readonly min: number;
  readonly max: number;
  readonly idle: number;
}

export interface PoolSettings {
  readonly threads: PoolSize;
  readonly recycle: { readonly jobs?: number; readonly age?: number };
  readonly maxMemory: number | undefined;
  readonly nice: number;
}

const MAX_THREADS = 1024;
const MAX_POOLS = 64;

export const USUAL_IDLE = 30_000;

const aCount = between(1, MAX_THREADS);
const aRange = shape({ min: between(0, MAX_THREADS), max: aCount, idle: toMilliseconds });

const fixed = (count: number): PoolSize => ({ min: count, max: count, idle: Infinity });

const aSize: Check<PoolSize> = (value, what) => {
  if (!isObject(value)) return fixed(aCount(value, what));
  const { min = 1, max = Math.max(usableCores(), min), idle = USUAL_IDLE } = aRange(value, what);
  return min <= max ? { min, max, idle } : refuse(what, 'a range whose "min" is not above its "max"', value);
};

const ofOnePool = {
  threads: aSize,
  recycle: shape({
    jobs: aWholeNumber(1),
    age: (value: unknown, what: string) => toMilliseconds(value, what) || refuse(what, 'above 0', value),
  }),
  maxMemory: aMaxMemory,
  nice: between(0, 19),
};

const somePools = mapOf(shape(ofOnePool));

export const poolOptions = {
  ...ofOnePool,
  pools(value: unknown, what: string) {
    const pools = somePools(value, what);
    if (pools.size > MAX_POOLS) refuse(`The number of pools`, `${MAX_POOLS} at most`, pools.size);
    if (pools.has(DEFAULT_POOL)) {
      throw new InvalidOptionError(
        `"pools" cannot name "${DEFAULT_POOL}". Give that pool's options to the mill itself.`,
      );
    }
    return pools;
  },
};

/** The settings of each pool by its name, from a mill's checked options. */
export function poolSettings(
  given: Partial<PoolSettings> & { pools?: Map<string, Partial<PoolSettings>> },
): ReadonlyMap<string, PoolSettings> {
  const { threads = fixed(usableCores()), recycle = {}, maxMemory, nice = 10, pools = [] } = given;
  const usual = { threads, recycle, maxMemory, nice };
  const named = [...pools].map(([name, own]) => [name, { ...usual, ...own }] as const);
  return new Map([[DEFAULT_POOL, usual], ...named]);
}
