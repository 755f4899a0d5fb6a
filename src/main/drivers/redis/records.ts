import type { Bound, Query, Records } from '../driver.js';
import type { Connection } from './connection.js';
import { count, list } from './queries.js';
import { type Columns, decodeJobs } from './record.js';
import { script } from './script.js';

const GET = script('reads', 'return columns(request.ids, request.brief)');

const CANCEL = script(
  'changes',
  `
  local cancelled = {}
  for _, id in ipairs(request) do
    -- Loaded one by one, since cancelling a child may move its parent.
    local job = load(id)
    if job and not SHELVES[job.state] then
      local lease = call('HGET', leases, id)
      lease = lease and readLease(lease)
      leave(job, lease)
      if lease and lease.state == 'running' then job.startedAt = lease.startedAt end
      job.state, job.finishedAt = 'cancelled', now
      job.size = call('HSTRLEN', data, id) + #string.match(job.texts, '^%Z*%z%Z*%z(.*)') - 1
      save(job)
      enter(job)
      freeKey(job)
      if job.parent ~= '' then countDown(job.parent, 1) end
      cancelled[#cancelled + 1] = id
    end
  end
  return columns(cancelled)`,
);

const REVIVE = script(
  'changes',
  `
  local revived = {}
  for _, job in ipairs(loadAll(request)) do
    if job.state == 'dead' and (job.key == '' or call('HSETNX', holders, holderField(job), job.id) == 1) then
      leave(job)
      job.attempts, job.lost, job.startedAt, job.finishedAt = 0, 0, 0, 0
      job.texts = table.concat({ string.match(job.texts, '^(%Z*%z)%Z*(.*)') })
      requeue(job, 'waiting')
      if job.parent ~= '' then countDown(job.parent, -1) end
      revived[#revived + 1] = job.id
    end
  end
  return revived`,
);

const REMOVE = script(
  'changes',
  `
  local removed = {}
  for _, job in ipairs(loadAll(request)) do
    if SHELVES[job.state] then
      leave(job)
      erase(job.id, job.position, job.parent)
      removed[#removed + 1] = job.id
    end
  end
  return removed`,
);

const TRIM = script(
  'changes',
  String.raw`
  local unfinished = { [''] = false }
  local function isUnfinished(id)
    if unfinished[id] == nil then
      local job = load(id)
      unfinished[id] = job and not SHELVES[job.state]
    end
    return unfinished[id]
  end

  for _, parent in ipairs(call('SMEMBERS', spared)) do
    if not isUnfinished(parent) then
      for member in merge(children, { { prefix = parent .. '\0' } }, POSITION, 1000) do
        local child = load(sub(member, #parent + POSITION + 2))
        if SHELVES[child.state] then write('ZADD', SHELF_KEYS[SHELVES[child.state]], child.finishedAt, child.id) end
      end
      write('SREM', spared, parent)
    end
  end

  local shelf, none = SHELF_KEYS[request.of], math.huge
  local held = call('HMGET', meta, 'count:' .. request.of, 'bytes:' .. request.of)
  local count, bytes = (held[1] or 0) - (request.count or none), (held[2] or 0) - (request.bytes or none)
  local tooOld, oldEnough = now - (request.age or none), request.minAge == 0 and none or now - (request.minAge or none)
  local deleted, budget = {}, 20000

  -- Pages grow, since most calls find little or nothing to delete.
  local size = 16
  while #deleted < 2000 and budget > 0 do
    local page = loadAll(call('ZRANGE', shelf, 0, size - 1))
    if #page == 0 then break end
    for _, job in ipairs(page) do
      local finishedAt = tonumber(job.finishedAt)
      if finishedAt > oldEnough or (count <= 0 and bytes <= 0 and finishedAt > tooOld) then return deleted end
      if isUnfinished(job.parent) then
        -- Off the shelf until its parent finishes, so that no later call has to step over it.
        write('ZREM', shelf, job.id)
        write('SADD', spared, job.parent)
      else
        leave(job)
        erase(job.id, job.position, job.parent)
        count, bytes, deleted[#deleted + 1] = count - 1, bytes - job.size, job.id
      end
    end
    budget, size = budget - size, min(size * 4, 1024)
  end
  return deleted`,
);

export class RedisRecords implements Records {
  constructor(private readonly redis: Connection) {}

  async get(ids: readonly string[], options?: { brief: boolean }) {
    return decodeJobs(await this.redis.run<Columns>(GET, { ids: distinct(ids), brief: options?.brief }));
  }

  list(query: Query) {
    return list(this.redis, query);
  }

  count() {
    return count(this.redis);
  }

  async cancel(ids: readonly string[]) {
    return decodeJobs(await this.redis.run<Columns>(CANCEL, ids));
  }

  revive(ids: readonly string[]) {
    return this.redis.run<string[]>(REVIVE, distinct(ids));
  }

  remove(ids: readonly string[]) {
    return this.redis.run<string[]>(REMOVE, distinct(ids));
  }

  async trim(bound: Bound) {
    const finite = Object.fromEntries(Object.entries(bound).filter(([, value]) => value !== Infinity));
    const deleted = await this.redis.run<string[]>(TRIM, finite);
    return { count: deleted.length, deadIds: bound.of === 'dead' ? deleted : [] };
  }
}

const distinct = (ids: readonly string[]): string[] => [...new Set(ids)];
