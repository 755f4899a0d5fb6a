import type { JobRecord, LogLevel } from '../../shared/record.js';
import type { Events } from '../runtime/events.js';
import { dataOf, entryOf, type Standing, toRecord } from '../store/record.js';
import { Batch } from './batches/batch.js';
import type { ClaimedJob } from './claimed-job.js';
import { State } from './states.js';

/** A job may log and report thousands of times, and its data is decoded once for them all. */
const shownData = new WeakMap<ClaimedJob, unknown>();

export function runningStanding(claimed: ClaimedJob): Standing {
  const { job, connection, history: trail } = claimed;
  const startedAt = connection.time.toEpoch(claimed.startedAt);
  return { state: 'running', startedAt, finishedAt: 0, result: '', error: job.error, trail };
}

export function runningRecord(claimed: ClaimedJob): JobRecord {
  const { job, connection } = claimed;
  if (!shownData.has(claimed)) shownData.set(claimed, dataOf(job, connection.types));
  return toRecord(job, connection.types, runningStanding(claimed), shownData.get(claimed));
}

/** What a batch reports or logs goes to each of its jobs. */
export function noteProgress(call: ClaimedJob, percent: number, detail: string, events: Events): void {
  if (call.state !== State.Running || !call.history.setProgress(percent, detail)) return;
  call.hasNews = true;
  if (call instanceof Batch) call.news.progressed(percent, detail);
  call.connection.onlooker?.reported(call);
  if (!events.wants('progress')) return;
  if (call instanceof Batch) call.shareNews();
  for (const job of call.members ?? [call]) events.emit('progress', runningRecord(job));
}

export function noteLog(call: ClaimedJob, level: LogLevel, values: string, events: Events): void {
  const { time, types } = call.connection;
  const line = { level, time: Date.now() + time.skew, values };
  events.log.fromJob(call.job, level, values, types);
  if (call.state !== State.Running) return;
  call.hasNews = true;
  call.connection.onlooker?.reported(call);
  if (call instanceof Batch) {
    if (!call.news.admits(line, call.count)) return;
    call.shareNews();
  }
  for (const job of call.members ?? [call]) {
    job.history.addLog(line);
    job.hasNews = true;
    if (events.wants('log')) events.emit('log', runningRecord(job), entryOf(line, types));
  }
}
