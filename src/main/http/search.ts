import type { Payload } from '../../shared/codec/payload.js';
import type { JobPage } from '../../shared/record.js';
import { storedStatesOf, toRecord } from '../dispatch/record.js';
import type { StoredJob } from '../drivers/stored-job.js';
import type { ListFilter } from '../mill/listing.js';
import { locate } from '../mill/records.js';
import { REDACTED } from './json.js';
import type { Presenter } from './presenter.js';
import type { Context } from './route.js';
import { findPage } from './scan.js';

/** Whether a job has some text, in any letter case, in its id, name, key, data, result or error. */
function holding(text: string, presenter: Presenter): (job: StoredJob) => boolean {
  const plain = text.toLowerCase();
  const escaped = JSON.stringify(plain).slice(1, -1);
  const mayHold = (payload: Payload) =>
    typeof payload !== 'string' || payload.toLowerCase().includes(escaped);
  return (job) => {
    if ([job.id, job.name, job.key].some((each) => each.toLowerCase().includes(plain))) return true;
    if (!mayHold(job.data) && !mayHold(job.result) && !mayHold(job.error)) return false;
    // It must be in what the client may see, or a search could spell out what is redacted.
    const { data, result, error } = presenter.summary(toRecord(job), Infinity);
    const shown = [data, result, error?.name, error?.message, error?.code].filter(
      (part) => part !== undefined,
    );
    return shown.some((part) => mayHold(JSON.stringify(part).replaceAll(`"${REDACTED}"`, '')));
  };
}

export async function searchPage(
  { core, presenter }: Context,
  text: string,
  filter: ListFilter,
): Promise<JobPage> {
  const { state, connection, ...query } = filter;
  const among = { ...query, states: state && storedStatesOf(state) };
  const { jobs, cursor } = await findPage(core.connection(connection), among, holding(text, presenter));
  const records = jobs.map((job) => toRecord(job));
  if (!cursor || filter.cursor || jobs.length > 0 || text.includes('\0')) return { jobs: records, cursor };
  // Nothing recent matches, but the text may be the id of a job too old for the search to have reached.
  const found = await locate(core, text);
  const named = found && toRecord(found.job);
  const fits = (key: 'state' | 'queue' | 'name') => !filter[key] || filter[key] === named?.[key];
  return named && fits('state') && fits('queue') && fits('name')
    ? { jobs: [named], cursor: undefined }
    : { jobs: [], cursor };
}
