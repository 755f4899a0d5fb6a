import { strictCalls } from './arguments.js';
import { aFunction, aName, shape } from './checks.js';
import { sleep } from './clock.js';
import { decode } from './codec/decode.js';
import type { Types } from './codec/types.js';
import { type Duration, toMilliseconds } from './duration.js';
import { InvalidDataError } from './errors.js';
import { snapshotText } from './snapshot.js';

/** Small values that every job and process on a connection shares. */
export interface Store {
  /** The value, or `undefined`. */
  get<Value = unknown>(key: string): Promise<Value | undefined>;
  /** Stores a value of up to 1 MB. With `ttl` it expires. */
  set(key: string, value: unknown, options?: { ttl?: Duration }): Promise<void>;
  /**
   * Replaces the value with what `change` makes of it, atomically, and resolves to the new value.
   * `change` is called again if someone else got there first.
   */
  update<Value>(
    key: string,
    change: (value: Value | undefined) => Value | Promise<Value>,
    options?: { ttl?: Duration },
  ): Promise<Value>;
  delete(key: string): Promise<void>;
}

/** The two calls that a store is made of. A missing value is `null`. */
export interface StoreCells {
  read(key: string): Promise<string | null>;
  swap(change: { key: string; expect?: string | null; value: string | null; ttl?: number }): Promise<boolean>;
}

const MAX_VALUE = 2 ** 20;

const storeOptions = shape({ ttl: toMilliseconds });

const cellOf = (key: string): string => `store:${aName(key, 'A store key')}`;

function textOf(key: string, value: unknown, types: Types): string | null {
  const text = snapshotText(value, types, 'value', `Store key "${key}" got a value`);
  if (text.length <= MAX_VALUE) return text || null;
  throw new InvalidDataError(`Store key "${key}" got a value larger than 1 MB. Keep large values elsewhere.`);
}

export function createStore(cells: StoreCells, types: Types): Store {
  const store: Store = {
    async get<Value>(key: string) {
      return decode((await cells.read(cellOf(key))) ?? '', true, types) as Value | undefined;
    },
    async set(key, value, options = {}) {
      await cells.swap({
        key: cellOf(key),
        value: textOf(key, value, types),
        ...storeOptions(options, 'The options'),
      });
    },
    async update<Value>(
      key: string,
      change: (value: Value | undefined) => Value | Promise<Value>,
      options = {},
    ) {
      aFunction(change, 'The second argument of store.update');
      const cell = { key: cellOf(key), ...storeOptions(options, 'The options') };
      for (let losses = 0; ; losses++) {
        const expect = await cells.read(cell.key);
        const value = await change(decode(expect ?? '', true, types) as Value | undefined);
        if (await cells.swap({ ...cell, expect, value: textOf(key, value, types) })) return value;
        // Without a random, growing wait, n competing writers would need n² calls between them.
        await sleep(Math.random() * Math.min(2 ** losses, 250));
      }
    },
    async delete(key) {
      await cells.swap({ key: cellOf(key), value: null });
    },
  };
  return strictCalls('store', { get: 1, set: 3, update: 3, delete: 1 }, store);
}
