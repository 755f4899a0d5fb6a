import type { Counts } from '../../main/drivers/driver.js';
import { noCounts, type StoredState } from '../../shared/stored-state.js';
import type { Change } from './change.js';

type Row = [queue: string, state: StoredState, jobs: number, entered: number, added: number, expired: number];

const COUNTS = `
  SELECT queue, state, sum(jobs), sum(entered), sum(added), sum(expired) FROM threadmill_counts GROUP BY 2, 1`;

const OLDEST_WAITING = `
  SELECT queue, min((
    SELECT min(since) FROM (
      SELECT iif(due_at > 0, due_at, added_at) AS since FROM threadmill_jobs INDEXED BY threadmill_by_state
      WHERE state = 'waiting' AND queue = line.queue AND name = line.name ORDER BY position LIMIT 16
    )
  )) FROM threadmill_counts AS line WHERE state = 'waiting' AND jobs > 0 GROUP BY queue`;

export function count({ db }: Change, brief: boolean): Map<string, Counts> {
  const queues = new Map<string, Counts>();
  const oldest = new Map(brief ? [] : db.all<[string, number]>(OLDEST_WAITING));
  for (const [queue, state, jobs, entered, added, expired] of db.all<Row>(COUNTS)) {
    const counts = queues.get(queue) ?? { ...noCounts(), oldestWaiting: oldest.get(queue) ?? 0 };
    queues.set(queue, counts);
    counts[state] = state === 'completed' || state === 'failed' || state === 'cancelled' ? entered : jobs;
    counts.added += added;
    counts.expired += expired;
    if (state === 'dead') counts.died = entered;
  }
  return queues;
}
