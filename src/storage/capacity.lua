-- Whether there is room: in the topic, and on the server.
--
-- A handler that publishes needs room before its own message can be settled and trimmed. So the last part of each limit
-- is a reserve, which other publishers leave alone. A `reserve` argument is the share of it that the caller may use,
-- or nil for none. A share past 1 includes a loan from the topic's other partitions, and means 1 for the server.
-- request: isLimitInferred (the server hides its maxmemory, and has shown where it is by refusing a write)

local Log = require('storage.log')
local Partition = require('storage.partition')

local meta = Partition.meta

local Capacity = {}

local TOPIC_RESERVE = 0.1
-- The rest of maxmemory is left to workers, replicas' buffers and other users of the server.
local USABLE_SHARE = 0.98
local SERVER_RESERVE = 0.08
-- The scripts of the first worker to start take about half of this on Redis 8, which counts Lua's heap too.
local SMALLEST_SERVER_RESERVE = 8 * 1024 * 1024
local LARGEST_CREDIT = 4 * 1024 * 1024
-- The most that a group's queues take for one entry of the stream; see queue.queue.
local QUEUED_BYTES = 192

-- `fullnessOf` in maintenance/memory.ts has to agree with this.
local function server_reserve(maxmemory)
  return math.max(maxmemory * SERVER_RESERVE, math.min(SMALLEST_SERVER_RESERVE, maxmemory / 4))
end

local function room_on_server(reserve, limit, used, evictable)
  if limit == 0 then return math.huge, 0, used end
  local share, reserved = math.min(reserve or 0, 1), server_reserve(limit)
  -- A hidden limit is known only once the server has reached it. No room is then left below it, so handlers get
  -- theirs above it.
  local reserve_start = share > 0 and request.isLimitInferred and limit or limit * USABLE_SHARE - reserved
  return reserve_start + reserved * share - used + evictable, limit, used
end

-- The bytes that may still be added to the server, its maxmemory, and what it uses. With no limit there is always room.
function Capacity.server_room(reserve)
  return room_on_server(reserve, require('storage.memory').read())
end

-- The same, for a worker that would read ahead.
function Capacity.reading_room()
  return room_on_server(nil, require('storage.memory').read(true))
end

-- Workers queue the entries that they read ahead. That must not use up the reserve before their handlers can publish.
local function used_for_handlers()
  local queued = Log.length() * QUEUED_BYTES * call('HLEN', keys.groups) + meta.tenantBytes
  return Partition.used_bytes() - math.min(meta.groupBytes, queued)
end

function Capacity.reserve_bytes()
  return meta.maxBytes * TOPIC_RESERVE
end

function Capacity.spare_reserve()
  return math.min((meta.maxBytes - used_for_handlers()) / Capacity.reserve_bytes(), 1)
end

function Capacity.fits_topic(bytes, reserve)
  local used, limit = reserve and used_for_handlers() or Partition.used_bytes(), meta.maxBytes
  -- A message that is too large to leave the reserve alone may still enter a topic that is all but empty.
  if used <= limit * TOPIC_RESERVE then return used + bytes <= limit end
  return used + bytes <= limit * (1 - TOPIC_RESERVE * (1 - (reserve or 0)))
end

-- The bytes that the partition may add before it looks at the server again. Every partition has such a credit, so each
-- must be small, or together they would use up the reserve.
function Capacity.credit(room, maxmemory)
  if maxmemory == 0 then return LARGEST_CREDIT end
  local partitions = cjson.decode(meta.settings).partitions or 1
  return math.floor(math.min(math.min(room, server_reserve(maxmemory)) / 8 / partitions, LARGEST_CREDIT))
end

-- What is too full to take so many bytes: 'topic', 'server' or nothing.
function Capacity.obstacle(bytes, reserve)
  if not Capacity.fits_topic(bytes, reserve) then return 'topic' end
  -- INFO is slow, so the server is asked again only when the credit is spent.
  if bytes > meta.credit then
    local room, maxmemory = Capacity.server_room(reserve)
    if room < bytes then return 'server' end
    local Memory = require('storage.memory')
    if Memory.is_hidden() then return not Memory.spend(bytes) and 'server' or nil end
    -- Any publisher may spend the credit, so none of it comes from the reserve.
    meta.credit = Capacity.credit(room - server_reserve(maxmemory) * math.min(reserve or 0, 1), maxmemory)
  end
  meta.credit = meta.credit - bytes
end

return Capacity
