import { POSITION_DIGITS } from '../layout.js';

/** Keeps `heads` true, through which a claim finds its jobs without meeting any that it may not take. */
export const lines = String.raw`
local POSITION, RANK = ${POSITION_DIGITS}, 20
local ranks = {}

-- The bits of a negative double rise as it falls. This makes those of a positive one do so too, and undoes it.
local function mirror(high, low)
  if high >= 2 ^ 31 then return high, low end
  return 2 ^ 31 - 1 - high, 2 ^ 32 - 1 - low
end

-- In decimal, because Lua compares text by the server's locale, and every locale agrees on digits.
local function rankOf(priority)
  if not ranks[priority] then
    ranks[priority] = format('%010d%010d', mirror(struct.unpack('>I4I4', struct.pack('>d', tonumber(priority)))))
  end
  return ranks[priority]
end

local function priorityOf(rank)
  local bits = struct.pack('>I4I4', mirror(tonumber(sub(rank, 1, 10)), tonumber(sub(rank, 11))))
  return format('%.17g', (struct.unpack('>d', bits)))
end

local function lineOf(queue, group, name)
  return queue .. '\0' .. group .. '\0' .. name .. '\0'
end

-- The lines whose first job may have changed.
local touched = {}

local function updateHeads()
  for line in pairs(touched) do
    local queue, group, name = string.match(line, '^(%Z*)%z(%Z*)%z(%Z*)')
    local first = not call('ZSCORE', parks, queue .. '\0' .. group .. '\0') and firstOf(backlog, line)
    local head = first and queue .. '\0' .. name .. '\0' .. sub(first, #line + 1, #line + RANK + POSITION) .. group
    local old = call('HGET', lines, line)
    if old and old ~= head then call('ZREM', heads, old) end
    if head and head ~= old then
      call('ZADD', heads, '0', head)
      call('HSET', lines, line, head)
    elseif old and not head then
      call('HDEL', lines, line)
    end
  end
  touched = {}
end

local function park(prefix, duration)
  if duration > 0 then write('ZADD', parks, fromNow(duration), prefix) else write('ZREM', parks, prefix) end
  for name in branches(backlog, prefix) do touched[prefix .. name .. '\0'] = true end
end

local function liftParks()
  for _, prefix in ipairs(ripe(parks, 1000)) do park(prefix, 0) end
  updateHeads()
end
`;
