import type { JobPage, JobRecord } from '../../shared/record.js';
import type { Feature } from '../drivers/driver.js';
import { has } from '../drivers/features.js';
import { coreOf } from '../mill/core-of.js';
import type { Mill } from '../mill/mill.js';

/** The names of the connections that have a feature. If none has, the default one is left to say so. */
export function connectionsWith(mill: Mill, feature: Feature): (string | undefined)[] {
  const able = coreOf(mill).connections.filter(({ driver }) => has(driver.traits, feature));
  return able.length > 0 ? able.map(({ name }) => name) : [undefined];
}

type ReadPage = (cursor: string | undefined) => Promise<JobPage>;

async function* jobsOf(read: ReadPage): AsyncGenerator<JobRecord, undefined> {
  let cursor: string | undefined;
  do {
    const page = await read(cursor);
    yield* page.jobs;
    cursor = page.cursor;
  } while (cursor);
}

/** Merges lists that are each newest first, holding one page of each. */
export async function* newestFirst(lists: ReadPage[]): AsyncGenerator<JobRecord> {
  const heads = await Promise.all(
    lists.map(jobsOf).map(async (rest) => ({ rest, job: (await rest.next()).value })),
  );
  for (;;) {
    const head = heads.reduce((a, b) => ((b.job?.addedAt ?? -1) > (a.job?.addedAt ?? -1) ? b : a));
    if (!head.job) return;
    yield head.job;
    head.job = (await head.rest.next()).value;
  }
}
