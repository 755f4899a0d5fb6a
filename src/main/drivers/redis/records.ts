import type { Bound, LineQuery, Query, Records } from '../driver.js';
import type { Senders } from '../senders.js';
import type { RedisConnection } from './connection.js';
import { lines } from './lines.js';
import { count, list } from './queries.js';
import { type Columns, decodeJobs } from './record.js';
import { room } from './room.js';
import { type Script, script } from './script.js';
import { trim } from './trim.js';

const GET = script('reads', 'return columns(request.ids, request.brief)');

const CANCEL = script(
  'changes',
  `
  local held, leaving, cancelled, freed, endedOf = {}, {}, {}, {}, {}
  loadJournals(request.ids)
  for at, lease in ipairs(readMany('HMGET', leases, request.ids)) do held[request.ids[at]] = lease end

  local function hasExpired(job, lease)
    return job.expiresAt ~= '0' and tonumber(job.expiresAt) <= now and not (lease and lease.state == 'running')
  end

  -- Each step is taken for all the jobs, which keeps the writes to each key in few commands.
  for _, job in ipairs(loadAll(request.ids)) do
    local lease = held[job.id] and readLease(held[job.id])
    if not SHELVES[job.state] and (not request.expired or hasExpired(job, lease)) then
      if holdsOrderKey(job) then freed[#freed + 1] = orderKeyOf(job) end
      if job.state == 'blocked' then write('HDEL', awaited, job.id) end
      leave(job, lease)
      if lease and lease.state == 'running' then job.startedAt = lease.startedAt end
      if lease then takeNextData(job) end
      leaving[#leaving + 1] = job
    end
  end
  for at, job in ipairs(leaving) do
    job.state, job.finishedAt = 'cancelled', fromNow(0)
    job.size = call('HSTRLEN', data, job.id) + #string.match(job.texts, '^%Z*%z(.*)') - 2
    local journal = journalOf[job.id]
    if journal then
      job.size = job.size + journal.bytes
      releaseChildren(journal)
    end
    if hasExpired(job) then tally(counts, 'expired', job.queue, 1) end
    save(job)
    enter(job)
    freeKey(job)
    cancelled[at] = job.id
  end
  for _, job in ipairs(leaving) do
    if job.parent ~= '' then
      countDown(job.parent, 1)
      endedOf[job.parent] = (endedOf[job.parent] or 0) + 1
    end
  end
  countEnded(endedOf)
  saveJournals()
  passOrderKeys(freed)
  return cancelled`,
  '(function(ids) return columns(ids, request.brief) end)',
);

const REVIVE = script(
  'changes',
  `
  local leaving, revived, wanted, isWanted = {}, {}, {}, {}
  for _, job in ipairs(loadAll(request.ids)) do
    if job.state == 'dead' and (job.key == '' or call('HSETNX', holders, holderField(job), job.id) == 1) then
      leave(job)
      leaving[#leaving + 1] = job
    end
  end
  for at, job in ipairs(leaving) do
    job.attempts, job.lost, job.startedAt, job.finishedAt, job.expiresAt = '0', '0', '0', '0', '0'
    job.texts = table.concat({ string.match(job.texts, '^(%Z*%z)%Z*(.*)') })
    local orderKey = job.ordered ~= '' and not holdsOrderKey(job) and orderKeyOf(job)
    if orderKey and not isWanted[orderKey] then wanted[#wanted + 1], isWanted[orderKey] = orderKey, true end
    requeue(job, orderKey and 'blocked' or 'waiting')
    if job.parent ~= '' then countDown(job.parent, -1) end
    revived[at] = job.id
  end

  local free = {}
  for at, holder in ipairs(readMany('HMGET', orderHolders, wanted)) do
    if not holder then free[#free + 1] = wanted[at] end
  end
  passOrderKeys(free)
  return revived`,
);

const REMOVE = script(
  'changes',
  `
  local removed, freed = {}, {}
  for _, job in ipairs(loadAll(request.ids)) do
    if SHELVES[job.state] then
      leave(job)
      erase(job.id, job.position, job.parent)
      if holdsOrderKey(job) then freed[#freed + 1] = orderKeyOf(job) end
      removed[#removed + 1] = job.id
    end
  end
  loadJournals(removed)
  deleteJournals(removed)
  passOrderKeys(freed)
  return removed`,
);

export class RedisRecords implements Records {
  constructor(
    private readonly redis: RedisConnection,
    private readonly senders: Senders,
  ) {}

  async get(ids: readonly string[], options?: { brief: boolean }) {
    return decodeJobs(await this.redis.run<Columns>(GET, { ids: distinct(ids), brief: options?.brief }));
  }

  list(query: Query) {
    return list(this.redis, query);
  }

  count(options?: { brief: boolean }) {
    return count(this.redis, options?.brief);
  }

  lines(query: LineQuery) {
    return lines(this.redis, query);
  }

  async cancel(ids: readonly string[], options?: { brief: boolean; expired?: boolean }) {
    return decodeJobs(await this.#change<Columns>(CANCEL, ids, options));
  }

  revive(ids: readonly string[]) {
    return this.#change<string[]>(REVIVE, ids);
  }

  remove(ids: readonly string[]) {
    return this.#change<string[]>(REMOVE, ids);
  }

  trim(bound: Bound) {
    return trim(this.redis, bound);
  }

  room() {
    return room(this.redis);
  }

  #change<Reply>(script: Script, ids: readonly string[], options?: object): Promise<Reply> {
    return this.senders.send((receipt) =>
      this.redis.run<Reply>(script, { ...options, ids: distinct(ids), receipt }),
    );
  }
}

const distinct = (ids: readonly string[]): string[] => [...new Set(ids)];
