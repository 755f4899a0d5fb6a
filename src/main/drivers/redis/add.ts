import { asText } from '../../../shared/codec/decode.js';
import type { AddContext, Duplicate } from '../driver.js';
import type { NewJob } from '../stored-job.js';
import type { RedisConnection } from './connection.js';
import { POSITION_DIGITS } from './layout.js';
import { encodeRecord, orderKeyOf, positionText } from './record.js';
import { makingRoom } from './room.js';
import { script } from './script.js';

/** Neighbours that differ only in id, data, and which order key and tenant they have. Their record is sent once. */
interface Run {
  readonly record: string;
  readonly delay: number;
  readonly children: number;
  readonly rerun: boolean;
  readonly debounce: number;
  count: number;
}

const ADD = script(
  'grows',
  String.raw`
  local ids = request.ids
  local stored = readMany('HMGET', jobs, ids)
  local start = call('HINCRBY', meta, 'positions', #ids) - #ids
  local duplicates, last = {}, 0

  local function putOff(id, isLeased, duplicate, run)
    local burstEnd = call('HGET', bursts, id)
    if not burstEnd or (isLeased and call('HEXISTS', nextData, id) == 0) then
      burstEnd = fromNow(run.debounce)
      write('HSET', bursts, id, burstEnd)
    end
    local job = load(id)
    if not isLeased then leave(job) end
    job.dueAt = format('%.0f', math.max(job.dueAt, min(fromNow(run.delay), burstEnd)))
    local expiresLater = duplicate.expiresAt == '0' or tonumber(duplicate.expiresAt) > tonumber(job.expiresAt)
    if job.expiresAt ~= '0' and expiresLater then
      write('ZREM', expiries, id)
      job.expiresAt = duplicate.expiresAt
    end
    if isLeased then save(job) else requeue(job, job.state) end
  end

  local function holderOf(job, at, run)
    local holder = call('HGET', holders, holderField(job))
    if not holder then
      write('HSET', holders, holderField(job), ids[at])
      if run.debounce > 0 then write('HSET', bursts, ids[at], fromNow(run.debounce)) end
    elseif run.rerun then
      local isLeased = call('HEXISTS', leases, holder) == 1
      local waiter = dropWake(holder) and load(holder)
      if waiter and waiter.state == 'delayed' then
        write('HDEL', bursts, holder)
        leave(waiter)
        waiter.dueAt = fromNow(0)
        requeue(waiter, 'waiting')
      end
      if run.debounce > 0 then putOff(holder, isLeased, job, run) end
      write('HSET', isLeased and nextData or data, holder, ARGV[at + 1])
    end
    return holder
  end

  local orderKeys, isHeld = request.orderKeys, {}
  for at, holder in ipairs(orderKeys and readMany('HMGET', orderHolders, orderKeys) or {}) do
    if holder then isHeld[orderKeys[at]] = true end
  end

  local function insertWithFlow(job, state, at, position)
    job.id, job.position, job.state = ids[at], position, state
    if job.tenant ~= '' then job.tenant, job.group = request.tenants[at], request.groups[at] end
    if job.ordered ~= '' then
      local orderKey = orderKeys[at]
      job.ordered = sub(orderKey, #job.queue + 2, -2)
      if isHeld[orderKey] then job.state = 'blocked' else write('HSET', orderHolders, orderKey, job.id) end
      isHeld[orderKey] = true
    end
    save(job)
    enter(job)
  end

  local seen = {}
  for _, run in ipairs(request.runs) do
    local job = decode(nil, run.record)
    local state, isPlain, added = job.state, not usesFlow(job), 0
    if state == 'delayed' then job.dueAt = fromNow(run.delay) end
    local tail, inIndex = isPlain and sub(encode(job), POSITION + 1), isPlain and indexPrefix(job, state)
    local inBacklog = isPlain and state == 'waiting' and backlogPrefix(job)

    for at = last + 1, last + run.count do
      local id = ids[at]
      local original = (stored[at] or seen[id]) and id or job.key ~= '' and holderOf(job, at, run)
      if original then
        duplicates[#duplicates + 1] = { at - 1, original }
      else
        local position = format('%0${POSITION_DIGITS}d', start + at)
        seen[id], added = true, added + 1
        write('HSET', data, id, ARGV[at + 1])
        if isPlain then
          write('HSET', jobs, id, position .. tail)
          write('ZADD', index, '0', inIndex .. position .. id)
          if inBacklog then
            write('ZADD', backlog, '0', inBacklog .. position .. id)
          elseif state == 'delayed' then
            write('ZADD', due, job.dueAt, id)
          end
        else
          insertWithFlow(job, state, at, position)
        end
        if state == 'blocked' then write('HSET', awaited, id, run.children) end
        if job.parent ~= '' then write('ZADD', children, '0', job.parent .. '\0' .. position .. id) end
      end
    end

    if isPlain then tally(counts, state, job.queue, added) end
    tally(counts, 'added', job.queue, added)
    last = last + run.count
  end

  -- A user who may not publish still adds: hints only save others the wait for their next poll.
  if request.hint then redis.pcall('PUBLISH', request.channel, request.hint) end
  return duplicates`,
);

const alike = (a: NewJob, b: NewJob): boolean =>
  a.name === b.name &&
  a.queue === b.queue &&
  (a.tenant ? b.tenant !== '' : !b.tenant && a.group === b.group) &&
  a.priority === b.priority &&
  a.key === b.key &&
  a.parent === b.parent &&
  a.options === b.options &&
  a.addedAt === b.addedAt &&
  a.state === b.state &&
  a.attempts === b.attempts &&
  a.trail === b.trail &&
  a.delay === b.delay &&
  a.children === b.children &&
  a.rerun === b.rerun &&
  a.debounce === b.debounce &&
  !a.ordered === !b.ordered &&
  a.hold === b.hold &&
  a.expiresAt === b.expiresAt;

export async function add(
  redis: RedisConnection,
  jobs: readonly NewJob[],
  { hint, receipt }: AddContext,
): Promise<Duplicate[]> {
  const runs: Run[] = [];
  let previous: NewJob | undefined;
  for (const job of jobs) {
    const run = runs.at(-1);
    if (run && previous && alike(previous, job)) {
      run.count++;
      continue;
    }
    const { delay, children, rerun, debounce } = job;
    const record = positionText(0) + encodeRecord(job, job, 0, job.expiresAt);
    runs.push({ record, delay, children, rerun, debounce, count: 1 });
    previous = job;
  }
  const hasTenants = jobs.some((job) => job.tenant);
  const request = {
    ids: jobs.map((job) => job.id),
    runs,
    orderKeys: jobs.some((job) => job.ordered) ? jobs.map(orderKeyOf) : undefined,
    tenants: hasTenants ? jobs.map((job) => job.tenant) : undefined,
    groups: hasTenants ? jobs.map((job) => job.group) : undefined,
    hint,
    channel: redis.channelName,
    receipt,
  };
  const texts = jobs.map((job) => asText(job.data));
  const duplicates = await makingRoom(redis, () => redis.run<[number, string][]>(ADD, request, texts));
  return duplicates.map(([index, id]) => ({ index: Number(index), id }));
}
