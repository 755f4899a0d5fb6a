import { digest } from '../../../shared/digest.js';
import { RESERVED_QUEUES } from '../../../shared/job-options.js';
import type { Counts, Driver, Flow, LinePage, LineQuery, Query, Records, Settlement } from '../driver.js';
import { type NewJob, noCounts, type StoredJob } from '../stored-job.js';
import { jobOf, messageOf } from './message.js';

/*
 * A job whose message is on its way is stored as `blocked`, with one child in a reserved queue: its ticket.
 * Ending the ticket makes the job `waiting` in one atomic step, and any driver can do that. So a job runs
 * when its message arrives, and only once however often it does.
 */

const TICKETS = `${RESERVED_QUEUES}sent:`;
const TICKET = 'ticket';

/** A digest, since a job's id may be as long as an id can be. */
const ticketId = (id: string): string => TICKETS + digest(id);

/** The queue whose tickets this one holds, if it is such a queue. */
export const ticketed = (queue: string): string | undefined =>
  queue.startsWith(TICKETS) ? queue.slice(TICKETS.length) : undefined;

/** A broker can keep neither turns nor order, so these jobs never have a message or a ticket. */
export const needsDatabase = (job: StoredJob): boolean => job.tenant !== '' || job.ordered !== '';

/** Whether this record may be that of a job whose message is on its way. */
export const mayHaveTicket = (job: StoredJob): boolean => job.state === 'blocked' && !needsDatabase(job);

/** The job as it is stored until its message arrives, and its ticket. */
export function withTicket(job: NewJob): [NewJob, NewJob] {
  const { id, queue, key, parent, rerun, expiresAt } = job;
  const message = messageOf(job);
  const stub = { ...message, id: ticketId(id), name: TICKET, queue: TICKETS + queue };
  return [
    { ...jobOf(message, 'blocked'), key, parent, rerun, expiresAt, children: 1 },
    { ...jobOf({ ...stub, group: '', data: '', options: '' }, 'waiting'), parent: id },
  ];
}

/** Ends the tickets of these jobs, which may then be claimed. */
export async function redeem({ records }: Driver, ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  const tickets = ids.map(ticketId);
  await records.cancel(tickets);
  await records.remove(tickets);
}

/** Gives a claimed job back as it is. */
export function untouched(job: StoredJob): Settlement {
  const { group, attempts, error, trail } = job;
  const blank = { delay: 0, started: false, startedAt: 0, finishedAt: 0, result: '', discard: false };
  return { ...blank, job, state: 'waiting', group, attempts, error, trail };
}

/** Frees the jobs of a queue that were added before a time. Resolves to whether there were any. */
export async function redeemOverdue(state: Driver, queue: string, before: number, lease: number) {
  async function redeemOldest(count: number): Promise<boolean> {
    const tickets = await state.claim({
      queue: TICKETS + queue,
      names: [TICKET],
      count,
      caps: new Map(),
      lease,
    });
    const ended = { state: 'completed', finishedAt: Date.now(), discard: true } as const;
    const settlements = tickets.map((each) => ({ ...untouched(each), ...(each.addedAt < before && ended) }));
    await state.settle(settlements, []);
    return settlements.some(({ discard }) => discard);
  }
  // Usually none is overdue, and the first few show that.
  const found = await redeemOldest(10);
  if (found) await redeemOldest(1000);
  return found;
}

/** The `flow` of `state`. A job whose time is changed no longer waits for its message. */
export function flowBehindTickets(state: Driver, flow: Flow): Flow {
  return {
    tenants: (query) => flow.tenants(query),
    keys: (query) => flow.keys(query),
    async update(changes) {
      const changed = await flow.update(changes);
      const retimed = new Set(changes.filter(({ delay }) => delay !== undefined).map(({ id }) => id));
      await redeem(
        state,
        changed.filter((id) => retimed.has(id)),
      );
      return changed;
    },
  };
}

/** The records of `state` without the tickets. A job that has one is `waiting`, as its message is. */
export function recordsBehindTickets(state: Driver): Records {
  const { records } = state;

  async function shown(jobs: StoredJob[], options?: { brief: boolean }): Promise<StoredJob[]> {
    const blocked = jobs.filter(mayHaveTicket).map((job) => job.id);
    if (blocked.length === 0) return jobs;
    const tickets = await records.get(blocked.map(ticketId), { brief: true });
    const sent = new Set(tickets.map((ticket) => ticket.parent));
    // One without a ticket waits for children of its own, or has moved on since it was read.
    const others = await records.get(
      blocked.filter((id) => !sent.has(id)),
      options,
    );
    const fresh = new Map(others.map((job) => [job.id, job]));
    return jobs.map((job) =>
      sent.has(job.id) ? { ...job, id: job.id, state: 'waiting' } : (fresh.get(job.id) ?? job),
    );
  }

  async function list(query: Query) {
    const { states } = query;
    const wider =
      states?.includes('waiting') && !query.tenant ? [...new Set([...states, 'blocked' as const])] : states;
    const { jobs, cursor } = await records.list({ ...query, states: wider });
    const visible = await shown(jobs.filter((job) => ticketed(job.queue) === undefined));
    return { jobs: visible.filter((job) => states?.includes(job.state) ?? true), cursor };
  }

  async function count(options?: { brief: boolean }): Promise<Map<string, Counts>> {
    const all = await records.count(options);
    const counts = new Map([...all].filter(([queue]) => ticketed(queue) === undefined));
    for (const [queue, own] of counts) {
      const tickets = all.get(TICKETS + queue) ?? noCounts();
      const sent = Math.min(tickets.waiting + tickets.claimed, own.blocked);
      const oldestSent = sent && tickets.oldestWaiting;
      const oldestWaiting = Math.min(own.oldestWaiting || oldestSent, oldestSent || own.oldestWaiting);
      counts.set(queue, { ...own, waiting: own.waiting + sent, blocked: own.blocked - sent, oldestWaiting });
    }
    return counts;
  }

  /** A ticket does not tell its job's name or group. */
  async function lines(query: LineQuery): Promise<LinePage> {
    const ofTickets = { ...query, queue: TICKETS + query.queue, before: undefined };
    const [page, tickets] = await Promise.all([
      records.lines?.(query),
      query.cursor === undefined ? records.lines?.(ofTickets) : undefined,
    ]);
    const sent = tickets?.lines.map((line) => ({ ...line, name: '' })) ?? [];
    return { lines: [...(page?.lines ?? []), ...sent], cursor: page?.cursor };
  }

  return {
    list,
    count,
    lines: records.lines && lines,
    get: async (ids, options) => shown(await records.get(ids, options), options),
    async cancel(ids, options) {
      const cancelled = await records.cancel(ids, options);
      await redeem(
        state,
        cancelled.filter((job) => !needsDatabase(job)).map((job) => job.id),
      );
      return cancelled;
    },
    revive: (ids) => records.revive(ids),
    remove: (ids) => records.remove(ids),
    trim: (bound) => records.trim(bound),
    room: records.room?.bind(records),
  };
}
