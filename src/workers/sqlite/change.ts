import { isFinal, type StoredState } from '../../shared/stored-state.js';
import { BRIEF, type Brief, RELEASED } from './brief.js';
import type { SqliteConnection } from './connection.js';
import { refreshGroups } from './groups.js';
import { passKeys } from './order.js';
import { Tally } from './tally.js';
import { countEnded, wakeMet } from './wake.js';

// A job with an order key is blocked by that alone, though it has children if it has steps and was revived.
const AWAIT = `
  UPDATE threadmill_jobs SET awaited = awaited + @by, state = iif(awaited + @by > 0, state, ${RELEASED})
  WHERE id = @id AND state = 'blocked' AND order_key = '' RETURNING ${BRIEF}`;

const UNSPARE = `
  UPDATE threadmill_jobs INDEXED BY threadmill_children SET spared = 0
  WHERE parent <> '' AND parent = ? AND spared = 1`;

/**
 * One call's work. The call changes rows of jobs and tells of each here; `finish` then brings parents, wakes,
 * order keys, groups and counts into line, once for all of them.
 */
export class Change {
  readonly time = Date.now();
  readonly #tally = new Tally();
  #groups: Map<string, [queue: string, name: string, group: string]> | undefined;
  #orderKeys: Map<string, [queue: string, key: string]> | undefined;
  #awaited: Map<string, number> | undefined;
  #wakes: number[] | undefined;

  constructor(readonly db: SqliteConnection) {}

  added(queue: string, name: string, group: string, state: StoredState, jobs: number): void {
    const counts = this.#tally.of(queue, name, state);
    counts.jobs += jobs;
    counts.entered += jobs;
    counts.added += jobs;
    if (group && state === 'waiting') this.#touch(queue, name, group);
  }

  claimed(queue: string, name: string, group: string): void {
    const counts = this.#tally.of(queue, name, 'claimed');
    counts.jobs++;
    counts.entered++;
    this.#tally.of(queue, name, 'waiting').jobs--;
    if (group) this.#touch(queue, name, group);
  }

  /** Call it while the job's row still exists. `job` is as it was, and the rest as it is now. */
  moved(job: Brief, state: StoredState, bytes = job[7], group = job[4]): void {
    const [position, from, queue, name, , parent, isParent, , orderKey] = job;
    this.left(job, from);
    const counts = this.#tally.of(queue, name, state);
    counts.jobs++;
    if (state !== from) counts.entered++;
    if (group && state === 'waiting') this.#touch(queue, name, group);
    const final = isFinal(state);
    if (final) counts.bytes += bytes;
    if (final && orderKey) this.mayBeFree(queue, orderKey);
    if (final && isParent) {
      this.db.run(UNSPARE, this.db.get('SELECT id FROM threadmill_jobs WHERE position = ?', position));
    }
    if (!parent || final === isFinal(from)) return;
    this.#awaited ??= new Map();
    this.#awaited.set(parent, (this.#awaited.get(parent) ?? 0) + (final ? -1 : 1));
  }

  /** The job is no longer in this state. On its own, this tells of a job that was deleted. */
  left([, , queue, name, group, , , bytes, orderKey]: Brief, state: StoredState): void {
    const counts = this.#tally.of(queue, name, state);
    counts.jobs--;
    if (isFinal(state)) counts.bytes -= bytes;
    else if (group && state === 'waiting') this.#touch(queue, name, group);
    if (orderKey && state === 'dead') this.mayBeFree(queue, orderKey);
  }

  expired([, , queue, name]: Brief): void {
    this.#tally.of(queue, name, 'cancelled').expired++;
  }

  /** The order key may have blocked jobs and no holder. */
  mayBeFree(queue: string, key: string): void {
    this.#orderKeys ??= new Map();
    this.#orderKeys.set(`${queue}\0${key}`, [queue, key]);
  }

  /** The job's wake may be met. */
  mayWake(position: number): void {
    this.#wakes ??= [];
    this.#wakes.push(position);
  }

  finish(): void {
    const { db, time } = this;
    for (const [id, by] of this.#awaited ?? []) {
      const parent = db.get<Brief>(AWAIT, { id, by, time });
      if (parent && parent[1] !== 'blocked') this.released(parent, 'blocked');
    }
    if (this.#awaited) for (const position of countEnded(db, this.#awaited)) this.mayWake(position);
    if (this.#wakes) for (const job of wakeMet(db, time, this.#wakes)) this.released(job, 'delayed');
    if (this.#orderKeys) {
      for (const job of passKeys(db, time, [...this.#orderKeys.values()])) this.released(job, 'blocked');
    }
    if (this.#groups) refreshGroups(db, [...this.#groups.values()]);
    this.#tally.write(db);
  }

  /** `job` is as it is now. */
  released([position, state, ...rest]: Brief, from: StoredState): void {
    this.moved([position, from, ...rest], state);
  }

  #touch(queue: string, name: string, group: string): void {
    this.#groups ??= new Map();
    this.#groups.set(`${queue}\0${group}`, [queue, name, group]);
  }
}
