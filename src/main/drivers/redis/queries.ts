import { byPosition } from '../cursor.js';
import type { Counts, Query } from '../driver.js';
import { noCounts, STORED_STATES } from '../stored-job.js';
import type { RedisConnection } from './connection.js';
import { type Columns, decodeJobs } from './record.js';
import { script } from './script.js';

const LIST = script(
  'reads',
  String.raw`
  local limit, cursor, wanted = request.limit, request.cursor, {}
  for _, state in ipairs(request.states) do wanted[state] = true end

  local function matches(job, lease)
    return wanted[lease and readLease(lease).state or job.state]
      and (request.queue or job.queue) == job.queue
      and (request.name or job.name) == job.name
      and (request.parent or job.parent) == job.parent
      and (request.tenant or job.tenant) == job.tenant
      and (request.ordered or job.ordered) == job.ordered
      and (not request.ordered or holdsOrderKey(job))
      and (not cursor or job.position < cursor)
  end

  local places = {}
  local function consider(id)
    local job = load(id)
    if matches(job, call('HGET', leases, id)) then places[#places + 1] = { job.position, id } end
  end

  local list, source = {}, request.parent and children or request.tenant and tenantIndex or index
  local function include(prefix, allMatch)
    list[#list + 1] = { prefix = prefix, member = cursor and prefix .. cursor, allMatch = allMatch }
  end

  if request.key or request.ordered then
    local holder
    if request.key then
      holder = call('HGET', holders, holderField(request))
    else
      holder = call('HGET', orderHolders, orderKeyOf(request))
    end
    if holder then consider(holder) end
  elseif request.parent then
    include(request.parent .. '\0')
  else
    for _, state in ipairs(request.states) do
      local inState = (request.tenant and tenantPrefix(request.tenant, state) or '') .. state .. '\0'
      local allMatch = state ~= 'waiting' or (wanted.claimed and wanted.running)
      for queue in branches(source, inState) do
        if (request.queue or queue) == queue then
          local prefix = inState .. queue .. '\0'
          for name in branches(source, prefix) do
            if (request.name or name) == name then include(prefix .. name .. '\0', allMatch) end
          end
        end
      end
    end
    -- Leased jobs are indexed among the waiting ones, of which there may be millions.
    if not wanted.waiting and (wanted.claimed or wanted.running) then
      for _, id in ipairs(call('HKEYS', leases)) do consider(id) end
    end
  end

  -- The scan ends at a floor, below which there may be more.
  local enough, budget, floor = #places + limit + 1, limit + 5000, nil
  for member, range in merge(source, list, POSITION, limit + 1, true) do
    local idStart = #range.prefix + POSITION + 1
    local position, id = sub(member, #range.prefix + 1, idStart - 1), sub(member, idStart)
    if range.allMatch then places[#places + 1] = { position, id } else consider(id) end
    budget = budget - 1
    if #places == enough or budget == 0 then
      floor = position
      break
    end
  end

  table.sort(places, function(a, b) return a[1] > b[1] end)
  local ids = {}
  for at, place in ipairs(places) do
    if floor and place[1] < floor then break end
    if at > limit then return { columns(ids), places[limit][1] } end
    ids[at] = place[2]
  end
  return { columns(ids), floor }`,
);

const COUNT = script(
  'reads',
  String.raw`
  local function oldestWaiting(queue)
    local prefix, list = 'waiting\0' .. queue .. '\0', {}
    for name in branches(index, prefix) do list[#list + 1] = { prefix = prefix .. name .. '\0' } end
    local oldest, seen = nil, 0
    for member, range in merge(index, list, POSITION, 16) do
      local id = sub(member, #range.prefix + POSITION + 1)
      if call('HEXISTS', leases, id) == 0 then
        local job = load(id)
        local since = job.dueAt ~= '0' and job.dueAt or job.addedAt
        if not oldest or tonumber(since) < tonumber(oldest) then oldest = since end
        seen = seen + 1
        if seen == 16 then break end
      end
    end
    return oldest
  end

  local fields = call('HGETALL', counts)
  if request.brief then return fields end
  for queue in branches(backlog, '') do
    table.insert(fields, 'oldestWaiting:' .. queue)
    table.insert(fields, oldestWaiting(queue))
  end
  return fields`,
);

export async function list(redis: RedisConnection, query: Query) {
  const states = [...new Set(query.states ?? STORED_STATES)];
  const [columns, cursor] = await redis.run<[Columns, string?]>(LIST, { ...byPosition(query), states });
  return { jobs: decodeJobs(columns), cursor };
}

export async function count(redis: RedisConnection, brief = false): Promise<Map<string, Counts>> {
  const fields = await redis.run<string[]>(COUNT, { brief });
  const queues = new Map<string, Counts>();
  for (let at = 0; at < fields.length; at += 2) {
    const field = String(fields[at]);
    const colon = field.indexOf(':');
    const [what, queue] = [field.slice(0, colon), field.slice(colon + 1)];
    const counts = queues.get(queue) ?? noCounts();
    counts[what as keyof Counts] = Number(fields[at + 1]);
    queues.set(queue, counts);
  }
  return queues;
}
