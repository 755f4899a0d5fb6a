import { now } from '../../shared/clock.js';
import { decode } from '../../shared/codec/decode.js';
import { encodeText } from '../../shared/codec/encode-text.js';
import { digest } from '../../shared/digest.js';
import type { LimitUsage } from '../../shared/usage.js';
import type { LimitsHost } from '../limits/host.js';
import type { JobStore } from '../store/job-store.js';

/** A snapshot of the use of limits. Its times are readings of `now`, and in a cell the store's. */
export interface Reading {
  readonly usage: LimitUsage[];
  readonly at: number;
  renewAt: number;
}

const shifted = ({ usage, at, renewAt }: Reading, by: number): Reading => ({
  usage,
  at: at + by,
  renewAt: renewAt + by,
});

/** Only processes that know the same limits share a cell. The number goes up when `LimitUsage` gains a field. */
function keyOf(host: LimitsHost, connection: JobStore): string | undefined {
  const { limits } = host.catalogs.of(connection).contents;
  if (!limits.size || !connection.durable) return undefined;
  const declared = JSON.stringify([...limits.values()]);
  return `limit-reading:3:${digest(declared)}`;
}

/** The reading that a process has left in the store. */
export async function fetchReading(host: LimitsHost, connection: JobStore): Promise<Reading | undefined> {
  const key = keyOf(host, connection);
  if (!key) return undefined;
  const { now: time, values } = await connection.driver.cells.read([key]);
  const text = values.get(key);
  return text === undefined ? undefined : shifted(decode(text) as Reading, now() - time);
}

/** Leaves a reading in the store, or takes it away. It only saves others time, so a failure is just reported. */
export async function leaveReading(
  host: LimitsHost,
  connection: JobStore,
  reading: Reading | undefined,
  ttl: number,
): Promise<void> {
  const key = keyOf(host, connection);
  if (!key) return;
  const { cells } = connection.driver;
  try {
    const { now: time } = await cells.read([key]);
    await cells.swap([{ key, value: reading ? encodeText(shifted(reading, time - now())) : null, ttl }]);
  } catch (error) {
    connection.failed(error);
  }
}
