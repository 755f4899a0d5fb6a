import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { now } from '../../shared/clock.js';
import type { Connection } from '../connection/connection.js';
import type { Query } from '../drivers/driver.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { readPage } from '../mill/listing.js';

/** No store indexes jobs by their contents, so a request reads for this many milliseconds and gives a cursor. */
const BUDGET = 35;
const PAGE = 250;

type Among = Omit<Query, 'limit'>;

/** Reads pages, newest first, until they or the time run out. `from` is the cursor that led to a page. */
export async function* scan(connection: Connection, among: Among, budget = BUDGET) {
  const deadline = now() + budget;
  let from = among.cursor;
  do {
    const page = await readPage(connection, { ...among, cursor: from, limit: PAGE });
    yield { ...page, from };
    from = page.cursor;
    // In memory nothing here waits for I/O, and jobs must get their turn.
    if (!connection.durable) await yieldToLoop();
  } while (from && now() < deadline);
}

/** A page of the jobs that match. It may be short, or empty, with a cursor to go on from. */
export async function findPage(
  connection: Connection,
  { limit = 100, ...among }: Among & { limit?: number },
  matches: (job: StoredJob) => boolean,
): Promise<{ jobs: StoredJob[]; cursor: string | undefined }> {
  const jobs: StoredJob[] = [];
  let cursor: string | undefined;
  for await (const page of scan(connection, among)) {
    const found = page.jobs.filter(matches);
    const excess = found[limit - jobs.length];
    // Only the store can make a cursor, so the page is read again up to the first match too many.
    const upTo = excess && { ...among, cursor: page.from, limit: page.jobs.indexOf(excess) };
    const taken = upTo ? await readPage(connection, upTo) : page;
    jobs.push(...(upTo ? taken.jobs.filter(matches) : found));
    cursor = taken.cursor;
    if (excess || jobs.length >= limit) break;
  }
  return { jobs, cursor };
}
