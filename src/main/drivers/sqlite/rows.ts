import { asText } from '../../../shared/codec/decode.js';
import type { AddRow, JobRow, ReportRow, SettleRow } from '../../../shared/sqlite-wire.js';
import type { Report, Settlement } from '../driver.js';
import type { NewJob, StoredJob } from '../stored-job.js';

export const toAddRow = (job: NewJob): AddRow => [
  job.id,
  job.name,
  job.queue,
  job.state,
  job.priority,
  job.group,
  job.key,
  job.parent,
  job.addedAt,
  job.options,
  asText(job.data),
  job.delay,
  job.children,
  job.rerun,
];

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
  settlement.startedAt,
  settlement.finishedAt,
  asText(settlement.result),
  settlement.error,
  settlement.trail,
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
  };
}
