import type { BatchTerms } from '../../../shared/batch.js';
import { DEFAULT_POOL } from '../../../shared/definition.js';
import { SHARED_PLACES } from '../../executors/main-executor.js';
import { countOf } from '../histogram.js';
import type { Pace } from '../paces.js';
import type { Report } from '../roster.js';
import type { RunTime } from '../run-times.js';
import type { Executor } from '../workload.js';

/** A worker is silent once its report is overdue by this many milliseconds. It has most likely died. */
const OVERDUE = 5000;

const NO_PACE: Pace = { finished: 0, span: 0, idleFor: 0 };

export type Member = Pick<Report, 'worker' | 'workload' | 'timings'>;

/** For how many milliseconds a worker has not been heard from, or 0 if it is not overdue. */
export function silenceOf({ workload }: Member, time: number): number {
  return workload && time - workload.at > workload.nextIn + OVERDUE ? time - workload.at : 0;
}

/** Places that jobs compete for: threads, processes, the main thread's shared places, or a queue's `concurrency`. */
export interface Pool {
  readonly kind: Executor['runIn'] | 'concurrency';
  /** Of the pool of threads or processes, or of the queue. */
  readonly name: string;
  /** How many each worker has, by an id for that worker's share. */
  readonly places: ReadonlyMap<string, number>;
  readonly size: number;
}

const total = (numbers: Iterable<number>): number => [...numbers].reduce((sum, each) => sum + each, 0);

/** The share of `pool`'s places that `other` has too. */
export const overlapOf = (pool: Pool, other: Pool): number =>
  total([...pool.places].map(([id, count]) => (other.places.has(id) ? count : 0))) / pool.size;

const worksQueue = ({ worker }: Member, queue: string): boolean => worker.queues?.includes(queue) ?? true;

/** What the workers of one store can do together. The name `''` stands for a job of which nothing is known. */
export class Crew {
  /** Those that are not silent. */
  readonly live: readonly Member[];
  readonly roundTrip: number;
  /** By job name. Such jobs share their permits and places, and nobody knows how full their batches will be. */
  readonly batches: ReadonlyMap<string, BatchTerms>;
  readonly #pools = new Map<string, Pool[]>();
  readonly #runTimes = new Map<string, number | undefined>();

  constructor(
    readonly all: readonly Member[],
    readonly time: number,
    private readonly pastRunTimes: ReadonlyMap<string, number>,
  ) {
    this.live = all.filter((member) => silenceOf(member, time) === 0);
    this.batches = new Map(this.live.flatMap(({ workload }) => workload?.batches ?? []));
    this.roundTrip =
      total(this.live.map(({ workload }) => workload?.roundTrip ?? 0)) / (this.live.length || 1);
  }

  able(queue: string, name: string, among = this.live): Member[] {
    return among.filter(
      (member) => worksQueue(member, queue) && (!name || member.worker.jobs.includes(name)),
    );
  }

  /** A job needs a place in each. There is none if no worker can run it. */
  poolsFor(queue: string, name: string): Pool[] {
    return cached(this.#pools, `${queue}\0${name}`, () => {
      const all = this.able(queue, name).map((member) => placesOn(member, queue, name));
      if (all.length === 0) return [];
      const pools = [all.map(([executor]) => executor)];
      // A worker that sets no `concurrency` is bounded by its executor alone.
      if (all.some(([, bound]) => bound)) pools.push(all.map(([executor, bound]) => bound ?? executor));
      return pools.map((shares) => ({
        ...(shares[0] as Share).of,
        places: new Map(shares.map(({ id, count }) => [id, count])),
        size: total(shares.map(({ count }) => count)),
      }));
    });
  }

  /** The mean of a job's attempts, if it has had any. For the name `''`, that of the queue's last minute. */
  runTimeOf(queue: string, name: string): number | undefined {
    const measured = cached(this.#runTimes, `${queue}\0${name}`, () => {
      const runs = this.live.flatMap(({ workload, timings }): RunTime[] => {
        if (name && workload) return workload.runTimes.flatMap(([each, run]) => (each === name ? [run] : []));
        return timings.flatMap(([each, { run, runSum }]) => (each === queue ? [[countOf(run), runSum]] : []));
      });
      const attempts = total(runs.map(([count]) => count));
      return attempts > 0 ? total(runs.map(([, sum]) => sum)) / attempts : undefined;
    });
    return measured ?? this.pastRunTimes.get(name);
  }

  /** The mean of a cost that the job takes from its data. */
  costOf(name: string, limit: string): number {
    const costs = this.live.flatMap(
      ({ workload }) => new Map(new Map(workload?.costs).get(name)).get(limit) ?? [],
    );
    return costs.length > 0 ? total(costs) / costs.length : 1;
  }

  /** One from each worker of the queue. All see the same jobs finish, and some have watched for longer. */
  pacesOf(queue: string): Pace[] {
    return this.able(queue, '').map(
      ({ workload }) => workload?.paces.find(([each]) => each === queue)?.[1] ?? NO_PACE,
    );
  }
}

/** One worker's places in a pool. */
interface Share {
  readonly of: Pick<Pool, 'kind' | 'name'>;
  readonly id: string;
  readonly count: number;
}

/** A worker of an older release does not say where its jobs run. */
function executorFor({ worker: { threads, jobs: names }, workload }: Member, name: string): Executor {
  const { executors = [] } = workload ?? {};
  const likeliest = executors.find(({ runIn }) => runIn !== 'main') ?? executors[0];
  const runIn = threads.total > 0 ? 'thread' : 'main';
  return (
    executors.find((each) => each.names.includes(name)) ??
    likeliest ?? { runIn, pool: DEFAULT_POOL, names, size: threads.total || SHARED_PLACES }
  );
}

/** The shares of one worker in which a job takes a place: its executor's, and its queue's if that has a bound. */
export function placesOn(member: Member, queue: string, name: string): [Share, Share?] {
  const share = (kind: Pool['kind'], name: string, count: number): Share => {
    return { of: { kind, name }, id: [member.worker.id, kind, name, count].join('\0'), count };
  };
  const { runIn, pool, size } = executorFor(member, name);
  const most = member.workload?.concurrency.find(([each]) => each === queue)?.[1];
  const bound = most ? share('concurrency', queue, most) : undefined;
  // On the main thread, a queue's own bound replaces the shared one.
  return runIn === 'main' && bound ? [bound] : [share(runIn, pool, size), bound];
}

function cached<Value>(cache: Map<string, Value>, key: string, make: () => Value): Value {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as Value;
}
