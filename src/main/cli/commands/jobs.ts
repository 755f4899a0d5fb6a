import type { JobPage, JobRecord, JobState } from '../../../shared/record.js';
import { JsonWriter } from '../../http/json.js';
import { Presenter } from '../../http/presenter.js';
import type { ListFilter } from '../../mill/listing.js';
import type { Mill } from '../../mill/mill.js';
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

type Read = (mill: Mill, filter: Omit<ListFilter, 'state'>) => Promise<JobPage>;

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
function list(flags: ListFlags, columns: Column<JobRecord>[], noun: string, read: Read): Promise<void> {
  const { queue, name } = flags;
  const wanted = flags.all ? Infinity : flags.limit;
  const presenter = new Presenter();
  return withStore(flags, async (mill) => {
    let shown = 0;
    let cursor: string | undefined;
    do {
      const page = await read(mill, { queue, name, cursor, limit: Math.min(PAGE, wanted - shown) });
      if (flags.json) await print(page.jobs.map((job) => jsonLine(presenter.job(job, true))));
      else if (page.jobs.length > 0) await print(table(columns, page.jobs).slice(shown > 0 ? 1 : 0));
      shown += page.jobs.length;
      cursor = page.cursor;
    } while (cursor && shown < wanted);
    if (cursor) remark(`These are the newest ${shown}. For more, pass --limit or --all.`);
    else if (shown === 0 && !flags.json) remark(`No ${noun}.`);
  });
}

export const jobs = (flags: ListFlags): Promise<void> =>
  list(flags, JOB_COLUMNS, 'jobs', (mill, filter) => mill.list({ ...filter, state: flags.state }));

export const deadLetters = (flags: ListFlags): Promise<void> =>
  list(flags, DEAD_COLUMNS, 'dead letters', (mill, filter) => mill.deadLetters.list(filter));
