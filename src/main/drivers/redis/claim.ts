import type { Claim, Report } from '../driver.js';
import type { StoredJob } from '../stored-job.js';
import type { RedisConnection } from './connection.js';
import { type Columns, decodeJobs } from './record.js';
import { finite, repeatable, script } from './script.js';

/**
 * Reads records and data until they reach a number of bytes. Asking for each job's size would slow small jobs down,
 * so it reads short pages, each no longer than would fit if its jobs were like the largest so far.
 */
const READ = `
  local ids, records, texts = {}, {}, {}
  local room, largest, length = request.bytes, 1, 1
  -- A record counts whole until the room seems used up. Only then is it taken apart.
  local examined = 0

  -- All of a record but its error and trail.
  local function overheadOf(record)
    if not record then return 0 end
    local failure, trail = string.match(decode(nil, record).texts, '^%Z*%z(%Z*)%z%Z*%z(.*)')
    return #record - #failure - #trail
  end

  -- Reads the jobs that are new in "ids", and drops those that do not fit. Returns whether there is room for more.
  local function read()
    local taken = #records
    while taken < #ids do
      local last = min(taken + (room and length or MOST_ARGUMENTS), #ids)
      local someRecords = call('HMGET', jobs, unpack(ids, taken + 1, last))
      local someTexts = call('HMGET', data, unpack(ids, taken + 1, last))
      for at = 1, #someRecords do
        local record, text = someRecords[at], someTexts[at]
        taken = taken + 1
        records[taken], texts[taken] = record, text
        if room then
          local size = #(record or '') + #(text or '')
          room = room - size
          if size > largest then largest = size end
          if room <= 0 then
            for each = examined + 1, taken do room = room + overheadOf(records[each]) end
            examined = taken
            if room <= 0 then
              for each = #ids, taken + 1, -1 do ids[each] = nil end
              return false
            end
          end
        end
      end
      if room then length = min(math.ceil(room / largest), 64) end
    end
    return true
  end`;

const CLAIM = script(
  'changes',
  String.raw`
${READ}
  local queue, count = request.queue, request.count
  liftParks()

  local names = {}
  for at, name in ipairs(request.names) do
    names[at] = { prefix = queue .. '\0' .. name .. '\0', name = name, cap = request.caps[name] }
  end

  -- The best jobs can only be in the lines with the best heads. Returns nothing if a tenant has one of those.
  local function bestLines()
    local ranges, open = {}, {}
    for _, of in ipairs(names) do
      if of.cap == 0 then open[#open + 1] = { prefix = lineOf(queue, '', of.name) } else ranges[#ranges + 1] = of end
    end
    local nextHead = merge(heads, ranges, RANK + POSITION, min(count, 16))
    for _ = 1, count do
      local head, of = nextHead()
      if not head then break end
      local rankEnd = #of.prefix + RANK
      if sub(head, rankEnd + 1, rankEnd + POSITION) == NO_POSITION then return end
      local group = sub(head, rankEnd + POSITION + 1)
      open[#open + 1] = { prefix = lineOf(queue, group, of.name), limit = group ~= '' and of.cap or nil }
    end
    return open
  end

  local function takeByPosition(open)
    local nextJob = merge(backlog, open, RANK + POSITION, count)
    for at = 1, count do
      local member, line = nextJob()
      if not member then break end
      ids[at] = sub(member, #line.prefix + RANK + POSITION + 1)
    end
    if not read() then
      -- Merging again leaves each line with the last job that is really taken.
      for at, line in ipairs(open) do open[at] = { prefix = line.prefix, limit = line.limit } end
      nextJob = merge(backlog, open, RANK + POSITION, #ids)
      for _ = 1, #ids do nextJob() end
    end
    for _, line in ipairs(open) do
      if line.last then
        call('ZREMRANGEBYLEX', backlog, '[' .. line.prefix, '[' .. line.last)
        touched[line.prefix] = ''
      end
    end
  end

  local open = bestLines()
  if open then takeByPosition(open) else takeInTurns(names, ids, read) end
  if #ids == 0 then return end
  if call('EXISTS', expiries) == 1 then
    for at = 1, #ids do write('ZREM', expiries, ids[at]) end
  end

  -- The time keeps tokens apart even if the counter falls back in a failover.
  local token = fromNow(0) .. '-' .. call('HINCRBY', meta, 'claims', 1)
  local lease = token .. '\0' .. grantUntil(request.lease) .. '\0'
  for at = 1, #ids do write('HSET', leases, ids[at], lease) end
  tally(counts, 'waiting', queue, -#ids)
  tally(counts, 'claimed', queue, #ids)
  return { token, { ids, records, texts, {} } }`,
);

const EXTEND = repeatable(
  script(
    'changes',
    String.raw`
  local held, lost = readMany('HMGET', leases, request.ids), {}
  local expiry = grantUntil(request.lease)
  for at, report in ipairs(request.reports) do
    local id, lease = request.ids[at], held[at] and readLease(held[at])
    if lease and lease.token == report.token then
      write('HSET', leases, id, lease.token .. '\0' .. expiry .. '\0' .. (report.startedAt or lease.startedAt))
      if report.startedAt and lease.state == 'claimed' then
        tally(counts, 'claimed', report.queue, -1)
        tally(counts, 'running', report.queue, 1)
      end
      if report.trail then
        local job = load(id)
        job.texts = string.match(job.texts, '^%Z*%z%Z*%z%Z*%z') .. report.trail
        save(job)
      end
    else
      lost[#lost + 1] = id
    end
  end
  return lost`,
  ),
);

export async function claim(redis: RedisConnection, request: Claim): Promise<StoredJob[]> {
  redis.calls.lease = request.lease;
  const caps = Object.fromEntries([...request.caps].filter(([, cap]) => cap < request.count));
  const bytes = finite(request.bytes ?? Infinity);
  const after = Array.from(request.after ?? [], ([priority, tenant]) => [String(priority), tenant]);
  const sent = { ...request, caps, bytes, after, except: request.except ?? [] };
  // Many queues claim at once, and a write to the socket costs more than a few jobs do.
  redis.cork();
  const reply = await redis.run<[token: string, jobs: Columns] | null>(CLAIM, sent);
  return reply ? decodeJobs(reply[1], reply[0]) : [];
}

export function extend(redis: RedisConnection, reports: readonly Report[], lease: number): Promise<string[]> {
  redis.calls.lease = lease;
  return redis.run(EXTEND, {
    lease,
    ids: reports.map(({ job }) => job.id),
    reports: reports.map(({ job, startedAt, trail }) => ({
      token: job.token,
      queue: job.queue,
      startedAt: startedAt > 0 ? String(startedAt) : undefined,
      trail,
    })),
  });
}
