import { DEFAULT_POOL } from '../../shared/definition.js';
import { formatDuration } from '../../shared/duration.js';
import type { Line } from '../drivers/driver.js';
import type { StoredJob } from '../drivers/stored-job.js';
import { type Account, groupFor, keysIn, tenantIn } from '../permits/charge.js';
import { chargesOfJob } from '../permits/job-charges.js';
import type { Reading } from '../permits/limit-store.js';
import { policyOf } from '../runtime/policy.js';
import { explainHalt } from './explain-halt.js';
import type { Explanation } from './explanation.js';
import { before, type Effort, lineOf, listLines, readBacklog } from './forecast/backlog.js';
import type { Crew, Pool } from './forecast/crew.js';
import { type Demand, demandOf } from './forecast/demand.js';
import { haltOf } from './forecast/halt.js';
import { startAtPace } from './forecast/paced.js';
import { isSound, type Start } from './forecast/scene.js';
import { lackOfWorker, stallOf } from './forecast/stall.js';
import { isDigest, readTurns, startInTurns } from './forecast/turns.js';
import type { Situation, StoreWatch } from './store-watch.js';
import { because, quoted, several } from './words.js';

/** What goes into counting the jobs ahead of one. Beyond it they are estimated from their positions. */
const COUNTING: Effort = { limit: 5000, most: 50_000, pages: 10, time: 500 };

/** Turns depend on every line, and little on the length of a long one. So many lines are each counted less far. */
const SKIMMING: Effort = { limit: 200, most: 2000, pages: 250, time: 500 };

/** `COUNTING` gets through this many jobs, or this many lines of any length. */
const [FEW_JOBS, FEW_LINES] = [25_000, 4];

/** A job's start, and how well the jobs ahead of it are known: `partial` if more may be among those not read. */
interface Standing {
  readonly start: Start;
  readonly count: 'exact' | 'about' | 'partial';
}

type Waiting = Pick<StoredJob, 'queue' | 'group' | 'tenant' | 'priority' | 'position'>;

/** Checks the reasons in order, those that can last longest first. */
export async function explainWaiting(
  watch: StoreWatch,
  situation: Situation,
  stored: StoredJob,
): Promise<Explanation> {
  const { queue, name, tenant, priority, position } = stored;
  if (watch.store.pauses.has(queue))
    return because(stored, 'paused', `is waiting because queue ${quoted(queue)} is paused`);

  // A producer without the definition adds a job without its group, and a group that is a digest tells no keys.
  const accounts = keysIn(stored.group).length > 0 ? undefined : await accountsOf(situation, stored);
  const group = stored.group || (accounts ? groupFor(name, accounts) : '');
  const job = { queue, name, tenant, priority, position, group };
  const demand = { ...demandOf(situation, queue, lineOf(job)), tenant };
  const halt = await watch.haltOf(situation, { ...demand, charges: accounts ?? demand.charges });
  if (halt && halt.kind !== 'breaker') return explainHalt(stored, halt);
  const lack = lackOfWorker(situation.crew, queue, name);
  if (lack) return because(stored, 'no-worker', `is waiting because ${lack}`);
  if (halt) return explainHalt(stored, halt);

  const gathering = explainGathering(situation.crew, stored);
  if (gathering) return gathering;

  const counts = situation.counts.get(queue);
  const stall = counts && stallOf(situation.crew, queue, counts, [demand]);
  if (stall) return { reason: 'stalled', message: stall.message };

  const lines = await watch.lines(situation);
  const stand = (await takesTurns(watch, job, lines.get(queue))) ? standInTurns : standInLine;
  const hasBatches = [job, ...(lines.get(queue) ?? [])].some((each) => situation.crew.batches.has(each.name));
  const { start, count } = await stand(watch, situation, lines, job, demand);
  return explainStart(stored, { start: hasBatches ? { ...start, doubt: Infinity } : start, count });
}

function explainGathering({ batches, time }: Crew, job: StoredJob): Explanation | undefined {
  const batch = job.state === 'claimed' && batches.get(job.name);
  const until = batch ? Math.ceil(Math.max(job.addedAt, job.dueAt) + batch.wait) : 0;
  if (!batch || until <= time) return undefined;
  const end = `once it is full, or in ${formatDuration(Math.ceil(until - time))} at the latest`;
  return because(
    job,
    'batch',
    `is gathering into a batch of up to ${several(batch.size, 'job')}, which closes ${end}`,
    { until },
  );
}

async function takesTurns(
  { store }: StoreWatch,
  job: Waiting,
  lines: readonly Line[] = [],
): Promise<boolean> {
  if (job.tenant || lines.some(({ group }) => tenantIn(group))) return true;
  if (!lines.some(isDigest)) return false;
  return Boolean((await store.driver.flow?.tenants({ limit: 1, most: 1 }))?.backlogs.length);
}

/** Jobs that no worker runs, or that are halted, stand in nobody's way. */
const canMove = (situation: Situation, ledgers: Reading) => (line: Demand) =>
  line.pools.length > 0 && !haltOf(situation, line, ledgers);

async function standInTurns(
  watch: StoreWatch,
  situation: Situation,
  lines: Map<string, readonly Line[]>,
  job: Waiting,
  demand: Demand,
): Promise<Standing> {
  const { queue } = job;
  const { waiting = 0, claimed = 0 } = situation.counts.get(queue) ?? {};
  const isFew = waiting <= FEW_JOBS || (lines.get(queue)?.length ?? Infinity) <= FEW_LINES;
  const among = { queue, waiting, claimed };
  const { urgent, own, rivals, hasAll } = await readTurns(
    watch.store,
    among,
    isFew ? COUNTING : SKIMMING,
    job,
    situation.pausedTenants,
  );
  const all = [...urgent, ...own, ...rivals.flatMap((each) => each.lines)];
  const { ledgers, forecast } = await watch.prospect(situation, lines.set(queue, all), demand.charges);
  const moving = (some: readonly Line[]) =>
    some.map((line) => demandOf(situation, queue, line)).filter(canMove(situation, ledgers));
  const start = startInTurns(forecast, demand, {
    urgent: moving(urgent),
    own: moving(own),
    rivals: rivals.map((each) => ({ ...each, lines: moving(each.lines) })),
  });
  const isExact = rivals.length === 0 && all.every((line) => line.exact);
  return { start, count: !hasAll ? 'partial' : isExact ? 'exact' : 'about' };
}

async function standInLine(
  watch: StoreWatch,
  situation: Situation,
  lines: Map<string, readonly Line[]>,
  job: Waiting,
  demand: Demand,
): Promise<Standing> {
  const { queue } = job;
  const { ahead: inLine, exact } = await linesAhead(watch, situation, queue, job, lines.get(queue));
  const { demands, ledgers, forecast } = await watch.prospect(
    situation,
    lines.set(queue, inLine),
    demand.charges,
  );
  const ahead = (demands.get(queue) ?? []).filter(canMove(situation, ledgers));
  return { start: startAtPace(forecast, demand, ahead), count: exact ? 'exact' : 'about' };
}

/** The keys that a job's data gives, if this process has its definition. */
async function accountsOf({ registry, contents }: Situation, job: StoredJob): Promise<Account[] | undefined> {
  const definition = registry.find(job.name)?.definition;
  if (!definition?.limit) return undefined;
  try {
    const { validated } = policyOf(job.options, {});
    return await chargesOfJob(contents, definition, job, validated === true);
  } catch {
    // No limit holds such a job: it fails when its turn comes.
    return undefined;
  }
}

async function linesAhead(
  { store }: StoreWatch,
  { counts }: Situation,
  queue: string,
  job: Pick<StoredJob, 'group' | 'priority' | 'position'>,
  known: readonly Line[] | undefined,
): Promise<{ ahead: Line[]; exact: boolean }> {
  const { waiting = 0, claimed = 0 } = counts.get(queue) ?? {};
  const [backlog, inHand] = await Promise.all([
    readBacklog(store, { queue, waiting }, COUNTING, job),
    listLines(store, { queue, state: 'claimed', count: claimed }, job),
  ]);
  const counted = backlog.lines.map((line) => ({
    ...line,
    last: line.priority === job.priority ? Math.min(line.last, job.position - 1) : line.last,
  }));
  const lines = [...(backlog.isWhole || !known ? counted : before(known, job)), ...inHand];
  const ahead = lines.filter(({ jobs }) => jobs > 0);
  return { ahead, exact: backlog.isWhole && ahead.every((line) => line.exact) };
}

function explainStart(job: StoredJob, { start, count }: Standing): Explanation {
  const exact = count === 'exact';
  const { wait, cause } = start;
  const queue = `queue ${quoted(job.queue)}`;
  const ahead = count === 'partial' ? 0 : Math.round(start.ahead);
  const startsAt =
    wait > 0 && count !== 'partial' && isSound(start) ? Math.ceil(Date.now() + wait) : undefined;
  const estimate =
    startsAt === undefined ? '' : `. It should start in about ${formatDuration(Math.ceil(wait))}`;
  const behind = `behind ${exact ? '' : 'about '}${several(ahead, 'job')}`;

  if (cause.charge && wait > 0) {
    const { limit, key } = cause.charge;
    const what = limit.kind === 'rate' ? `the rate of ${queue}` : `limit ${quoted(limit.name)}`;
    const whose = key ? ` for key ${quoted(key)}` : '';
    const place =
      ahead > 0 ? `, ${behind}` : cause.forPlace && count !== 'partial' ? ' until a running job ends' : '';
    return because(job, 'limit', `is held by ${what}${whose}${place}${estimate}`, {
      limit: limit.kind === 'rate' ? undefined : limit.name,
      key: key || undefined,
      until: cause.forPlace ? undefined : startsAt,
      ahead: count === 'partial' ? undefined : ahead,
      exact,
      startsAt,
    });
  }
  if (count === 'partial') {
    const predicate = `is waiting for its turn in ${queue}, whose tenants and jobs could not be counted in time`;
    return because(job, 'behind', predicate, { exact });
  }
  if (cause.charge || wait === 0)
    return because(job, 'starting', `is next in ${queue}, and is about to start`);
  if (ahead > 0)
    return because(job, 'behind', `is ${behind} in ${queue}${estimate}`, { ahead, exact, startsAt });
  const { kind } = cause.pool;
  const reason = kind === 'thread' || kind === 'process' ? 'threads-busy' : 'concurrency';
  return because(job, reason, `is next in ${queue}, ${fullness(cause.pool)}${estimate}`, { startsAt });
}

function fullness({ kind, name, size, places }: Pool): string {
  if (kind === 'main') return `but all ${size} places for main-thread jobs are taken`;
  if (kind === 'concurrency')
    return `which is at its concurrency of ${size}${places.size > 1 ? ` over ${places.size} workers` : ''}`;
  const pool = name === DEFAULT_POOL ? '' : ` of pool ${quoted(name)}`;
  return `but all ${kind === 'thread' ? 'threads' : 'processes'}${pool} are busy`;
}
