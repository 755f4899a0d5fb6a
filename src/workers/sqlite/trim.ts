import type { Bound } from '../../main/drivers/driver.js';
import { isFinal } from '../../shared/stored-state.js';
import { BRIEF, type Brief } from './brief.js';
import type { Change } from './change.js';
import { LIMIT } from './connection.js';
import { deleteJobs } from './delete.js';
import { IS_HISTORY } from './schema.js';

/** The most jobs that one call deletes, so that it holds the file's lock only briefly. */
const BATCH = 4000;

/** The same for the rows of their journals. The last journal may go over. */
const JOURNAL_BATCH = 50_000;

type Finished = [finishedAt: number, id: string, ...Brief];

const queriesFor = (index: string, condition: string) => ({
  totals: `SELECT total(jobs), total(bytes) FROM threadmill_counts WHERE ${condition}`,
  oldest: `
    SELECT json_array(finished_at, id, ${BRIEF}) FROM threadmill_jobs INDEXED BY ${index}
    WHERE ${condition} AND spared = 0 AND finished_at <= ? ORDER BY finished_at ${LIMIT}`,
});

const QUERIES = {
  history: queriesFor('threadmill_history', IS_HISTORY),
  dead: queriesFor('threadmill_dead', "state = 'dead'"),
};

// A spared job is out of the index until its parent is final, so that no later call steps over it again.
const SPARE = 'UPDATE threadmill_jobs SET spared = 1 WHERE position = ?';

// Only a job with `awaited` looks for spared children when it ends, and one with steps was added without.
const MARK_PARENT = 'UPDATE threadmill_jobs SET awaited = 0 WHERE id = ? AND awaited IS NULL';

/** `cutShort` says that it stopped for the size of journals, and not for the number of jobs. */
export function trim(change: Change, bound: Bound): { count: number; deadIds: string[]; cutShort: boolean } {
  const { db, time } = change;
  const { totals, oldest } = QUERIES[bound.of];
  let [jobs, bytes] = db.get<[number, number]>(totals) ?? [0, 0];
  const [tooOld, oldEnough] = [time - bound.age, bound.minAge > 0 ? time - bound.minAge : Infinity];
  const isOver = (): boolean => jobs > bound.count || bytes > bound.bytes;
  const chosen: [id: string, job: Brief][] = [];
  for (let spared = true; spared && chosen.length === 0; ) {
    spared = false;
    const most = jobs > bound.count && bytes <= bound.bytes ? Math.min(jobs - bound.count, BATCH) : BATCH;
    for (const row of db.all<string>(oldest, isOver() ? oldEnough : Math.min(tooOld, oldEnough), most)) {
      const [finishedAt, id, ...job]: Finished = JSON.parse(row);
      const [position, , , , , parent, , size] = job;
      if (!isOver() && finishedAt > tooOld) break;
      if (parent && !isFinal(db.get('SELECT state FROM threadmill_jobs WHERE id = ?', parent) ?? 'dead')) {
        spared = db.run(SPARE, position) > 0;
        db.run(MARK_PARENT, parent);
        continue;
      }
      chosen.push([id, job]);
      jobs--;
      bytes -= size;
    }
  }
  const positions = chosen.map(([, job]) => job[0]);
  const deleted = chosen.slice(0, deleteJobs(db, positions, JOURNAL_BATCH));
  for (const [, job] of deleted) change.left(job, job[1]);
  const deadIds = bound.of === 'dead' ? deleted.map(([id]) => id) : [];
  return { count: deleted.length, deadIds, cutShort: deleted.length < chosen.length };
}
