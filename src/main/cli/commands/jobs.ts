import type { JobPage, JobRecord, JobState } from '../../../shared/record.js';
import type { Feature } from '../../drivers/driver.js';
import { JsonWriter } from '../../http/json.js';
import { Presenter } from '../../http/presenter.js';
import type { ListFilter } from '../../mill/listing.js';
import type { Mill } from '../../mill/mill.js';
import { connectionsWith, newestFirst } from '../connections.js';
import type { StoreFlags } from '../flags.js';
import { jsonLine } from '../inert.js';
import { print, remark, type Style } from '../output.js';
import { withStore } from '../store.js';
import { type Column, table } from '../table.js';
import { headline, relative } from '../words.js';

interface ListFlags extends StoreFlags {
  state?: JobState;
  queue?: string;
  name?: string;
  limit: number;
  all?: boolean;
}

interface Listing {
  columns: Column<JobRecord>[];
  noun: string;
  needs: Feature;
  read(mill: Mill, filter: ListFilter): Promise<JobPage>;
}

const PAGE = 1000;
const PREVIEW = 100;

export const STATE_STYLES: Record<JobState, Style | undefined> = {
  waiting: undefined,
  delayed: 'yellow',
  running: 'cyan',
  completed: 'green',
  dead: 'red',
  cancelled: 'dim',
};

/** The error if there is one, and otherwise the beginning of the data. */
function detailOf({ error, data }: JobRecord): string {
  if (error) return headline(error).slice(0, 2 * PREVIEW);
  return data === undefined ? '' : JSON.stringify(new JsonWriter().value(data, PREVIEW));
}

const id: Column<JobRecord> = { title: 'id', text: (job) => job.id };
const whose: Column<JobRecord>[] = [
  { title: 'job', text: (job) => job.name, elastic: true },
  { title: 'queue', text: (job) => job.queue, elastic: true },
];

const JOB_COLUMNS: Column<JobRecord>[] = [
  id,
  ...whose,
  { title: 'state', text: (job) => job.state, style: (job) => STATE_STYLES[job.state] },
  { title: 'added', text: (job) => relative(job.addedAt) },
  { title: 'detail', text: detailOf, style: (job) => (job.error ? 'red' : 'dim'), elastic: true },
];

const DEAD_COLUMNS: Column<JobRecord>[] = [
  id,
  ...whose,
  { title: 'died', text: (job) => relative(job.finishedAt ?? job.addedAt) },
  { title: 'error', text: detailOf, style: () => 'red', elastic: true },
];

/** Prints a page at a time, so that memory stays flat however many are listed. */
function list(flags: ListFlags, { columns, noun, needs, read }: Listing): Promise<void> {
  const { queue, name, state } = flags;
  const wanted = flags.all ? Infinity : flags.limit;
  // One more than is wanted tells whether there are more.
  const limit = Math.min(PAGE, wanted + 1);
  const presenter = new Presenter();
  const page: JobRecord[] = [];
  let shown = 0;

  async function flush(): Promise<void> {
    const jobs = page.splice(0);
    if (flags.json) await print(jobs.map((job) => jsonLine(presenter.job(job, true))));
    else if (jobs.length > 0) await print(table(columns, jobs).slice(shown > 0 ? 1 : 0));
    shown += jobs.length;
  }

  return withStore(flags, async (mill) => {
    const lists = connectionsWith(mill, needs).map(
      (connection) => (cursor?: string) => read(mill, { queue, name, state, connection, cursor, limit }),
    );
    for await (const job of newestFirst(lists)) {
      if (shown + page.length === wanted) {
        await flush();
        return remark(`These are the newest ${shown}. For more, pass --limit or --all.`);
      }
      if (page.push(job) === PAGE) await flush();
    }
    await flush();
    if (shown === 0 && !flags.json) remark(`No ${noun}.`);
  });
}

export const jobs = (flags: ListFlags): Promise<void> =>
  list(flags, {
    columns: JOB_COLUMNS,
    noun: 'jobs',
    needs: 'records',
    read: (mill, filter) => mill.list(filter),
  });

export const deadLetters = (flags: ListFlags): Promise<void> =>
  list(flags, {
    columns: DEAD_COLUMNS,
    noun: 'dead letters',
    needs: 'deadLetters',
    read: (mill, { state: _, ...filter }) => mill.deadLetters.list(filter),
  });
