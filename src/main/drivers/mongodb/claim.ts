import { randomUUID } from 'node:crypto';
import { now as elapsed } from '../../../shared/clock.js';
import { countWithin } from '../../../shared/count-within.js';
import type { Claim, Report } from '../driver.js';
import { claimedBytes, type StoredJob } from '../stored-job.js';
import { inTurns } from '../turns.js';
import { candidates } from './backlog.js';
import type { Candidate } from './candidates.js';
import { fromDocument } from './document.js';
import { JOURNALED, type Journaled } from './journal.js';
import { groupBy, type Store } from './store.js';
import { ORIGINS, type Origins } from './traces.js';

export async function claim(store: Store, request: Claim): Promise<StoredJob[]> {
  const token = randomUUID();
  const leases = new ClaimLeases(store, token, request.lease);
  const { now } = leases;
  let room = request.bytes ?? Infinity;
  const jobs = new Map<string, StoredJob>();
  const held = new Map<string, number>();
  let { after } = request;

  // Another process may take some of the candidates first. Then there is a further round.
  for (let count = request.count; count > 0; count = request.count - jobs.size) {
    const [found] = await Promise.all([
      candidates(store, { ...request, count, after, now, held }),
      leases.keep([...jobs.values()]),
    ]);
    if (found.length === 0) break;
    const ids = await within(store, request.queue, room, found);
    const lease = { state: 'claimed', token, leaseEnds: await leases.grant() } as const;
    await store.jobs.updateMany({ _id: { $in: ids }, state: 'waiting' }, { $set: lease }, { hint: '_id_' });
    const won = await store.jobs
      .find({ _id: { $in: ids }, token }, { batchSize: count + 1, hint: '_id_' })
      .toArray();
    for (const document of won) {
      const job = fromDocument(document);
      // One that was taken back while the claim stalled comes again.
      if (!jobs.has(job.id)) {
        room -= claimedBytes(job);
        held.set(job.group, (held.get(job.group) ?? 0) + 1);
      }
      jobs.set(job.id, job);
    }
    if (room <= 0 && jobs.size > 0) break;
    // It has tried for all that there were. Order keys would feed it a few more in each round, without end.
    const isAll = found.length < count && ids.length === found.length;
    if (isAll && (won.length === found.length || request.caps.size === 0)) break;
    // A tenant whose job went to the other process has had its turn there.
    after = new Map([
      ...(after ?? []),
      ...found.slice(0, ids.length).map((job) => [job.priority, job.tenant] as const),
    ]);
  }
  return inTurns([...jobs.values()], request.after);
}

/** Nobody else can renew the leases of a claim that is under way, and on a busy server it may outlast them. */
class ClaimLeases {
  /** The server's time when the claim began. */
  readonly now: Promise<number>;
  #toldAt = 0;
  #earliestEnd = Infinity;

  constructor(
    private readonly store: Store,
    private readonly token: string,
    private readonly lease: number,
  ) {
    this.now = store.now().finally(() => {
      this.#toldAt = elapsed();
    });
  }

  /** The end of a lease that begins at this moment. */
  async grant(): Promise<Date> {
    const end = await this.#end();
    this.#earliestEnd = Math.min(this.#earliestEnd, end);
    return new Date(end);
  }

  /** Renews the leases of earlier rounds once a quarter of them is gone. */
  async keep(jobs: readonly StoredJob[]): Promise<void> {
    const end = await this.#end();
    if (jobs.length === 0 || end - this.#earliestEnd < this.lease / 4) return;
    this.#earliestEnd = end;
    await this.store.jobs.bulkWrite([renewal(jobs, this.token, new Date(end))]);
  }

  async #end(): Promise<number> {
    return (await this.now) + Math.floor(elapsed() - this.#toldAt) + this.lease;
  }
}

const renewal = (jobs: readonly StoredJob[], token: string, leaseEnds: Date) => ({
  updateMany: {
    filter: { _id: { $in: jobs.map((job) => job.id) }, token },
    update: { $set: { leaseEnds } },
    hint: '_id_',
  },
});

const BYTES = { $sum: ['$data', '$error', '$trail'].map((text) => ({ $binarySize: text })) };

/** The ids of the first candidates, up to the one with which they reach `bytes`. */
async function within(store: Store, queue: string, bytes: number, found: Candidate[]): Promise<string[]> {
  const ids = found.map((job) => job._id);
  if (bytes === Infinity || ids.length === 1) return ids;
  const sizes: number[] = [];
  // The server loads a job to measure it, so among large ones it is asked about little more than fitted last time.
  for (let step = store.fitted.get(queue) ?? ids.length; sizes.length < ids.length; step *= 2) {
    const some = ids.slice(sizes.length, sizes.length + step);
    const measured = await store.jobs
      .find({ _id: { $in: some } }, { batchSize: some.length + 1, hint: '_id_' })
      .project<{ _id: string; bytes: number }>({ bytes: BYTES })
      .toArray();
    const byId = new Map(measured.map((job) => [job._id, job.bytes]));
    for (const id of some) sizes.push(byId.get(id) ?? 0);
    if (sizes.reduce((sum, size) => sum + size) < bytes) continue;
    const count = countWithin(bytes, sizes);
    store.fitted.set(queue, count);
    return ids.slice(0, count);
  }
  store.fitted.delete(queue);
  return ids;
}

export async function extend(store: Store, reports: readonly Report[], lease: number): Promise<string[]> {
  if (reports.length === 0) return [];
  const leaseEnds = new Date((await store.now()) + lease);
  const hasNews = ({ startedAt, trail }: Report) => startedAt > 0 || trail !== undefined;
  const quiet = groupBy(
    reports.flatMap((report) => (hasNews(report) ? [] : report.job)),
    (job) => job.token,
  );
  const news = reports.filter(hasNews).map(({ job, startedAt, trail }) => {
    const start = startedAt > 0 && ({ state: 'running', startedAt: new Date(startedAt) } as const);
    const update = {
      $set: { leaseEnds, trail, ...start },
      ...(start && { $unset: { expiresAt: true as const } }),
    };
    return { updateOne: { filter: { _id: job.id, token: job.token }, update, hint: '_id_' } };
  });
  const { matchedCount } = await store.jobs.bulkWrite(
    [...news, ...Array.from(quiet, ([token, jobs]) => renewal(jobs, token, leaseEnds))],
    { ordered: false },
  );
  if (matchedCount === reports.length) return [];
  const jobs = reports.map((report) => report.job);
  const leases = await leasesOf(store, jobs);
  return jobs.filter((job) => leases.get(job.id)?.token !== job.token).map((job) => job.id);
}

/** By id: who holds each of these jobs now, and who settled it last. */
export async function leasesOf(store: Store, jobs: readonly StoredJob[]) {
  // Only a job with a key can have next data, and a projection that computes nothing is much cheaper.
  const next = jobs.some((job) => job.key) ? { $type: '$nextData' } : undefined;
  const found = await store.jobs
    .find({ _id: { $in: jobs.map((job) => job.id) } }, { batchSize: jobs.length + 1, hint: '_id_' })
    .project<Origins & Journaled & { token?: string; settledBy?: string; dueAt?: Date; next?: string }>({
      token: 1,
      settledBy: 1,
      dueAt: 1,
      ...ORIGINS,
      ...JOURNALED,
      next,
    })
    .toArray();
  return new Map(found.map(({ next, ...rest }) => [rest._id, { ...rest, hasNextData: next === 'string' }]));
}
