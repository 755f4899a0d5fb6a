/**
 * The journals of jobs, whose keys are in layout.ts. A script loads the headers that it needs, marks those that it
 * changes, and saves them after all its moves. Only then is a job woken, so the order of the moves does not matter.
 */
export const journals = `
local journalOf, changedJournals = {}, {}

local function loadJournals(ids)
  if #ids == 0 or call('EXISTS', journals) == 0 then return end
  for at, header in ipairs(readMany('HMGET', journals, ids)) do
    local id = ids[at]
    if header and not journalOf[id] then
      local position, bytes, highest, events, taken, ended, wakeEvents, wakeChildren, spares =
        string.match(header, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d*) (%d*) (%d?)')
      journalOf[id] = {
        id = id, position = position, bytes = tonumber(bytes), highest = tonumber(highest),
        events = tonumber(events), taken = tonumber(taken), ended = tonumber(ended),
        wakeEvents = tonumber(wakeEvents), wakeChildren = tonumber(wakeChildren), spares = spares ~= '',
      }
    end
  end
end

-- Marks a journal for saving. With a position, it starts one for a job that has none.
local function changeJournal(id, position)
  local journal = journalOf[id] or { id = id, position = position, bytes = 0, highest = 0, events = 0, taken = 0, ended = 0 }
  if not journal.isChanged then
    journalOf[id], changedJournals[#changedJournals + 1], journal.isChanged = journal, journal, true
  end
  return journal
end

local function saveJournals()
  local met, woken = {}, {}
  for _, journal in ipairs(changedJournals) do
    local events, ended = journal.wakeEvents, journal.wakeChildren
    if (events and journal.events >= events) or (ended and journal.ended >= ended) then
      met[#met + 1], events, ended = journal.id, nil, nil
    end
    write('HSET', journals, journal.id, format(
      '%s %d %d %d %d %d %s %s %s', journal.position, journal.bytes, journal.highest, journal.events, journal.taken,
      journal.ended, events and format('%d', events) or '', ended and format('%d', ended) or '', journal.spares and '1' or ''
    ))
  end
  for _, job in ipairs(loadAll(met)) do
    if job.state == 'delayed' then
      leave(job)
      job.dueAt, woken[#woken + 1] = fromNow(0), job
    end
  end
  for _, job in ipairs(woken) do requeue(job, 'waiting') end
end

-- For a script that loads no journals. Returns whether the job had a wake.
local function dropWake(id)
  local before, after = string.match(call('HGET', journals, id) or '', '^(%d+ %d+ %d+ %d+ %d+ %d+ )%d+ %d*(.*)')
  if before then write('HSET', journals, id, before .. ' ' .. after) end
  return before ~= nil
end

-- Takes the number of children that have become final, by the id of their parent.
local function countEnded(byParent)
  local ids = {}
  for id in pairs(byParent) do ids[#ids + 1] = id end
  loadJournals(ids)
  for _, id in ipairs(ids) do
    local journal = journalOf[id] and changeJournal(id)
    if journal then journal.ended = journal.ended + byParent[id] end
  end
end

-- For a job that has become final. A trim may now put its children back on the shelves.
local function releaseChildren(journal)
  if not journal.spares then return end
  changeJournal(journal.id).spares = false
  write('SADD', spared, journal.id)
end

-- The start of an item's member of the index. The kind is 'e' for an entry, and 'v' for an event.
local function itemPrefix(journal, kind, number)
  return format('%s%s%016d', journal.position, kind, number)
end

-- An item's field of the texts, the size of its text, and its number.
local function readItem(member)
  local numberEnd = POSITION + 17
  local size, key = string.match(member, '^(%d+)(.*)', numberEnd + 1)
  local field = key == '' and sub(member, 1, numberEnd) or sub(member, 1, POSITION) .. key
  return field, tonumber(size), sub(member, POSITION + 2, numberEnd)
end

-- About what Redis spends on an item whose text has this size.
local function itemBytes(size)
  return size + 250
end

-- Frees a bounded part of the deleted journals. Returns whether it found any.
local function emptyTrash()
  local positions, budget, emptied = call('LRANGE', journalTrash, 0, 1999), 10000, 0
  for _, position in ipairs(positions) do
    local limit, freed = math.ceil(budget), 0
    local page = call('ZRANGE', journalIndex, '[' .. position, '(' .. position .. LAST, 'BYLEX', 'LIMIT', 0, limit)
    while freed < #page and budget > 0 do
      local field, size = readItem(page[freed + 1])
      write('HDEL', journalTexts, field)
      freed, budget = freed + 1, budget - 1 - size / 16384
    end
    if freed > 0 then call('ZREMRANGEBYLEX', journalIndex, '[' .. position, '[' .. page[freed]) end
    if budget <= 0 then break end
    emptied = emptied + 1
  end
  if emptied > 0 then call('LTRIM', journalTrash, emptied, -1) end
  return #positions > 0
end

-- Items go by their job's position, so a later job with the same id never meets those that are left for a trim.
local function deleteJournals(ids)
  local any = false
  for _, id in ipairs(ids) do
    if journalOf[id] then
      any = true
      write('HDEL', journals, id)
      write('RPUSH', journalTrash, journalOf[id].position)
    end
  end
  if any then emptyTrash() end
end
`;
