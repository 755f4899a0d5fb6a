import type { Driver } from '../../drivers/driver.js';
import { type Journals, NOTHING_AFTER } from '../../drivers/journal.js';
import { groupBy } from '../../runtime/group-by.js';
import { BATCH_BYTES, takeBatch } from '../../store/batches.js';
import type { WatchedJob } from './watched-job.js';
import type { Watcher } from './watcher.js';

const PAGE = 1000;

/** What a record counts for until it has been read once. */
const UNKNOWN_SIZE = Math.floor(BATCH_BYTES / 100);

/** Looks at the records of jobs. Only those that are leased or have changed are read with their data. */
export async function readRecords({ records }: Driver, jobs: readonly WatchedJob[]): Promise<void> {
  const moves = new Map(jobs.map((job) => [job, job.moves]));
  const get = async (page: WatchedJob[], brief: boolean) => {
    const ids = page.map(({ id }) => id);
    return new Map((await records.get(ids, { brief })).map((job) => [job.id, job]));
  };
  const [atRest, whole]: [WatchedJob[], WatchedJob[]] = [[], []];
  for (const job of jobs) (job.isAtRest ? atRest : whole).push(job);
  while (atRest.length > 0) {
    const page = atRest.splice(0, PAGE);
    const found = await get(page, true);
    whole.push(...page.filter((job) => !job.foundUnchanged(found.get(job.id))));
  }
  while (whole.length > 0) {
    const page = takeBatch(whole, PAGE, ({ size }) => size ?? UNKNOWN_SIZE);
    const found = await get(page, false);
    for (const job of page) if (job.moves === moves.get(job)) job.found(found.get(job.id));
  }
}

/**
 * Brings watchers to the end of their journals. Those that have come equally far in one share a query.
 * Resolves to the ids of the jobs that had new entries.
 */
export async function readJournals(journals: Journals, watchers: readonly Watcher[]): Promise<Set<string>> {
  const grown = new Set<string>();
  const groups = [...groupBy(watchers, ({ id, journal }) => `${journal.afterEntry} ${id}`).values()];
  while (groups.length > 0) {
    const batch = groups.splice(0, PAGE);
    const queries = batch.map((group) => {
      const { id, afterEntry } = group[0].journal;
      return { id, afterEntry, afterEvent: NOTHING_AFTER };
    });
    const pages = await journals.read(queries, Math.ceil(BATCH_BYTES / batch.length));
    for (const [index, group] of batch.entries()) {
      const page = pages[index];
      if (page) for (const watcher of group) watcher.read(page);
      if (page?.entries.length) grown.add(group[0].id);
      if (page?.more) groups.push(group);
    }
  }
  return grown;
}
