-- How full the server is.
--
-- A script asks INFO, which is exact however many processes are writing. Some services refuse that inside scripts,
-- or leave maxmemory out of it. There the partition keeps the last figures that a client has read, and adds to them
-- what it has let in since.

local Partition = require('storage.partition')

local now, meta = Partition.now, Partition.meta

local Memory = {}

-- A cache may come to hold keys of another size, so an estimate of that size is not trusted for long.
local ESTIMATE_LIFE = 60000
-- If the server has grown by more than this factor since the partition last looked, its limit may have been raised.
local SAME_SIZE = 1.1

local is_hidden

-- Whether INFO does not give scripts the server's limit. It is known after `read`.
function Memory.is_hidden()
  return is_hidden
end

local function expiring_keys()
  if is_hidden then return meta.serverExpiring end
  local count = 0
  for found in string.gmatch(call('INFO', 'keyspace'), 'expires=(%d+)') do count = count + found end
  return count
end

-- Returns maxmemory, the bytes in use, and about how many of those Redis would evict to make room. Only a publisher
-- renews the estimate of that, so a worker goes by the last one however old it is.
function Memory.read(is_for_worker)
  local info, limit, used = redis.pcall('INFO', 'memory'), meta.serverLimit, meta.serverUsed
  local function figure(name) return tonumber(string.match(info, '\n' .. name .. ':(%d+)')) end
  local maxmemory = not info.err and figure('maxmemory')
  is_hidden = not maxmemory
  if maxmemory then
    limit, used = maxmemory, (figure('used_memory') or 0) - (figure('mem_not_counted_for_evict') or 0)
  end
  local has_estimate = meta.evictableSize > 0 and (is_for_worker or now < meta.evictableUntil)
  return limit, used, has_estimate and meta.evictableSize * expiring_keys() or 0
end

-- Stores a client's figures; see Memory in maintenance/memory.ts.
function Memory.note(figures)
  local limit = figures.limit
  -- A process that starts while handlers have taken the server past a hidden limit infers a higher one. The lower one
  -- stays, or each restart would give handlers another reserve.
  local was_past_limit = meta.serverLimit > 0 and meta.serverUsed > meta.serverLimit
  if request.isLimitInferred and was_past_limit and figures.used <= meta.serverUsed * SAME_SIZE then
    limit = math.min(limit, meta.serverLimit)
  end
  meta.serverLimit, meta.serverUsed, meta.serverExpiring = limit, figures.used, figures.expiring
end

-- Stores a client's estimate of the bytes that Redis frees by evicting one key.
function Memory.note_evictable(size)
  meta.evictableSize, meta.evictableUntil = size, now + ESTIMATE_LIFE
end

-- Counts bytes against the stored figures, unless so many have been counted that the figures must be read again.
-- A write may overdraw the leeway. Otherwise a large one might never get in, since maintenance can reset the leeway
-- while that write is still on its way.
function Memory.spend(bytes)
  if meta.serverLeeway <= 0 then return false end
  meta.serverLeeway, meta.serverUsed = meta.serverLeeway - bytes, meta.serverUsed + bytes
  return true
end

return Memory
