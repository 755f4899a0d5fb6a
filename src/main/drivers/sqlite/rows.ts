import { asText } from '../../../shared/codec/decode.js';
import type { AddRun, JobRow, ReportRow, SettleRow } from '../../../shared/sqlite-wire.js';
import type { Report, Settlement } from '../driver.js';
import type { NewJob, StoredJob } from '../stored-job.js';

const areAlike = (a: NewJob, b: NewJob): boolean =>
  a.name === b.name &&
  a.queue === b.queue &&
  a.state === b.state &&
  a.group === b.group &&
  a.priority === b.priority &&
  a.parent === b.parent &&
  a.options === b.options &&
  a.delay === b.delay &&
  a.children === b.children &&
  a.rerun === b.rerun;

export function toAddRuns(jobs: readonly NewJob[]): AddRun[] {
  const runs: AddRun[] = [];
  let own: AddRun[0] = [];
  let previous: NewJob | undefined;
  for (const job of jobs) {
    if (!previous || !areAlike(previous, job)) {
      const { delay, children, rerun, name, queue, state, group, priority, parent, options } = job;
      own = [];
      runs.push([own, delay, children, rerun, name, queue, state, group, priority, parent, options]);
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
