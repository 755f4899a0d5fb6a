import type { Bound } from '../driver.js';
import type { RedisConnection } from './connection.js';
import { repeatable, script } from './script.js';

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

  -- Spared children go back on the shelves before any job is deleted. Many take several calls.
  local left = 10000
  for _, parent in ipairs(call('SMEMBERS', spared)) do
    if not isUnfinished(parent) then
      local range = { prefix = parent .. '\0', member = call('HGET', meta, 'reshelved:' .. parent) }
      for member in merge(children, { range }, POSITION, 1000) do
        local child = load(sub(member, #parent + POSITION + 2))
        if SHELVES[child.state] then write('ZADD', SHELF_KEYS[SHELVES[child.state]], child.finishedAt, child.id) end
        left = left - 1
        if left == 0 then
          write('HSET', meta, 'reshelved:' .. parent, member)
          return false
        end
      end
      write('HDEL', meta, 'reshelved:' .. parent)
      write('SREM', spared, parent)
    end
  end

  local shelf, none = SHELF_KEYS[request.of], math.huge
  local held = call('HMGET', meta, 'count:' .. request.of, 'bytes:' .. request.of)
  local count, bytes = (held[1] or 0) - (request.count or none), (held[2] or 0) - (request.bytes or none)
  local tooOld, oldEnough = now - (request.age or none), request.minAge == 0 and none or now - (request.minAge or none)
  local deleted, freed, budget = {}, {}, 20000
  local sparing, isSparing = {}, {}

  -- Pages grow, since most calls find little or nothing to delete.
  local size = 16
  while #deleted < 2000 and budget > 0 do
    local page = loadAll(call('ZRANGE', shelf, 0, size - 1))
    if #page == 0 then break end
    for _, job in ipairs(page) do
      local finishedAt = tonumber(job.finishedAt)
      if finishedAt > oldEnough or (count <= 0 and bytes <= 0 and finishedAt > tooOld) then
        budget = 0
        break
      end
      if isUnfinished(job.parent) then
        -- Off the shelf until its parent finishes, so that no later call has to step over it.
        write('ZREM', shelf, job.id)
        if not isSparing[job.parent] then sparing[#sparing + 1], isSparing[job.parent] = job.parent, true end
      else
        leave(job)
        erase(job.id, job.position, job.parent)
        if holdsOrderKey(job) then freed[#freed + 1] = orderKeyOf(job) end
        count, bytes, deleted[#deleted + 1] = count - 1, bytes - job.size, job.id
      end
    end
    budget, size = budget - size, min(size * 4, 1024)
  end

  -- Every trim looks at each member of "spared", and parents with steps may sleep in their millions.
  loadJournals(sparing)
  for _, parent in ipairs(sparing) do
    write('HDEL', meta, 'reshelved:' .. parent)
    if journalOf[parent] then changeJournal(parent).spares = true else write('SADD', spared, parent) end
  end
  saveJournals()
  loadJournals(deleted)
  deleteJournals(deleted)
  passOrderKeys(freed)
  return { deleted, call('EXISTS', journalTrash) }`,
);

const EMPTY_TRASH = repeatable(script('changes', 'return emptyTrash() and 1'));

/** Frees what is left of deleted journals, in short scripts. Resolves to whether there was any. */
export async function emptyTrash(redis: RedisConnection): Promise<boolean> {
  let found = false;
  while (await redis.run(EMPTY_TRASH, {})) found = true;
  return found;
}

export async function trim(
  redis: RedisConnection,
  bound: Bound,
): Promise<{ count: number; deadIds: string[] }> {
  const finite = Object.fromEntries(Object.entries(bound).filter(([, value]) => value !== Infinity));
  let reply: [deleted: string[], hasTrash: number] | null = null;
  while (!reply) reply = await redis.run(TRIM, finite);
  const [deleted, hasTrash] = reply;
  if (Number(hasTrash)) await emptyTrash(redis);
  return { count: deleted.length, deadIds: bound.of === 'dead' ? deleted : [] };
}
