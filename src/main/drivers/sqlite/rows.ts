import { asText } from '../../../shared/codec/decode.js';
import type {
  AddRun,
  JobRow,
  ReportRow,
  SettleRow,
  UpdateRow,
  WriteRow,
} from '../../../shared/sqlite-wire.js';
import type { JobChange, Report, Settlement } from '../driver.js';
import type { JournalWrite } from '../journal.js';
import type { NewJob, StoredJob } from '../stored-job.js';

const areAlike = (a: NewJob, b: NewJob): boolean =>
  a.name === b.name &&
  a.queue === b.queue &&
  a.state === b.state &&
  a.group === b.group &&
  a.tenant === b.tenant &&
  a.ordered === b.ordered &&
  a.hold === b.hold &&
  a.expiresAt === b.expiresAt &&
  a.priority === b.priority &&
  a.parent === b.parent &&
  a.options === b.options &&
  a.delay === b.delay &&
  a.debounce === b.debounce &&
  a.children === b.children &&
  a.rerun === b.rerun;

const toRun = (own: AddRun[0], job: NewJob): AddRun => [
  own,
  job.state,
  job.delay,
  job.debounce,
  job.children,
  job.rerun,
  job.name,
  job.queue,
  job.group,
  job.ordered,
  job.expiresAt,
  job.tenant,
  job.hold ? 1 : 0,
  job.priority,
  job.parent,
  job.options,
];

export function toAddRuns(jobs: readonly NewJob[]): AddRun[] {
  const runs: AddRun[] = [];
  let own: AddRun[0] = [];
  let previous: NewJob | undefined;
  for (const job of jobs) {
    if (!previous || !areAlike(previous, job)) {
      own = [];
      runs.push(toRun(own, job));
    }
    own.push(job.id, job.key, job.addedAt, asText(job.data));
    previous = job;
  }
  return runs;
}

export const toReportRow = ({ job, startedAt, trail }: Report): ReportRow => [
  job.position,
  job.token,
  startedAt,
  trail ?? null,
];

export const toSettleRow = (settlement: Settlement): SettleRow => [
  settlement.job.position,
  settlement.job.token,
  settlement.state,
  settlement.discard,
  settlement.delay,
  settlement.group,
  settlement.attempts,
  settlement.started,
  settlement.startedAt,
  settlement.finishedAt,
  asText(settlement.result),
  settlement.error,
  settlement.trail,
  settlement.wake,
];

export function toWriteRow({
  job,
  entries,
  drop,
  taken,
  resetsAttempts,
  resetsLost,
}: JournalWrite): WriteRow {
  const flat: WriteRow[2] = [];
  for (const { number, text } of entries) flat.push(number, text);
  return [job.position, job.token, flat, drop, taken, resetsAttempts, resetsLost];
}

export const toUpdateRow = ({ id, priority, data, group, delay }: JobChange): UpdateRow => [
  id,
  priority ?? null,
  data === undefined ? null : asText(data),
  group ?? null,
  delay ?? null,
];

/** Follows `JOB_COLUMNS`. */
export function toJob(row: JobRow): StoredJob {
  const values = JSON.parse(row);
  return {
    id: values[0],
    name: values[1],
    queue: values[2],
    group: values[3],
    priority: values[4],
    key: values[5],
    parent: values[6],
    data: values[7],
    options: values[8],
    addedAt: values[9],
    state: values[10],
    position: values[11],
    dueAt: values[12],
    token: values[13],
    lost: values[14],
    attempts: values[15],
    startedAt: values[16],
    finishedAt: values[17],
    result: values[18],
    error: values[19],
    trail: values[20],
    tenant: values[21],
    ordered: values[22],
    hold: values[23] === 1,
    expiresAt: values[24],
  };
}
