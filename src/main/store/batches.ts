import type { JobIdentity } from '../drivers/stored-job.js';

/** One call to a durable store carries about this many bytes of jobs, or one job that is larger. */
export const BATCH_BYTES = 8 * 2 ** 20;

/** Removes a batch from the front of a list: the first item, and those after it that fit. */
export function takeBatch<Item>(items: Item[], most: number, bytesOf: (item: Item) => number): Item[] {
  let count = 0;
  for (let bytes = 0; count < Math.min(most, items.length); count++) {
    bytes += bytesOf(items[count] as Item);
    if (bytes > BATCH_BYTES && count > 0) break;
  }
  return items.splice(0, count);
}

/** Weighs the items of one batch. Refusals tell jobs apart by id alone, so two claims of one job go in two calls. */
export function oncePerJob<Item extends { job: JobIdentity }>(
  bytesOf: (item: Item) => number,
): (item: Item) => number {
  const ids = new Set<string>();
  return (item) => (ids.size === ids.add(item.job.id).size ? Infinity : bytesOf(item));
}
