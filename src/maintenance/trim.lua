-- A partition's maintenance.

local Capacity = require('storage.capacity')
local Clock = require('storage.clock')
local Dedup = require('storage.dedup')
local Entry = require('storage.entry')
local Log = require('storage.log')
local Memory = require('storage.memory')
local Partition = require('storage.partition')
local Producers = require('storage.producers')
local Values = require('storage.values')

local wall, meta = Clock.wall, Partition.meta

local Trim = {}

local MOST_TRIMMED = 5000
local MOST_TRIMMED_BYTES = 16 * 1024 * 1024
local SMALL_EXCESS = 256 * 1024
local SMALLEST_ALLOWANCE = 8 * 1024 * 1024
-- What a message takes in a group's store beyond its entry. Moving is only worth it if more than that comes free.
local OFFLOAD_COST = 400

-- The lowest id that can follow one. Lua cannot add 1 to a very long number, so such an id is returned as it is. That
-- only keeps one entry too many.
local function id_after(id)
  local time, number = string.match(id, '^(%d+)-(%d+)$')
  return #number > 15 and id or time .. '-' .. Values.digits(number + 1)
end

local function earlier(a, b)
  return (not a or (b and Entry.before(b, a))) and b or a
end

-- One bounded step of maintenance: expires dedup ids and producer records, and trims settled history.
-- request: wanted (bytes that a producer is waiting to write), reserve (the share of the reserve that they may use),
-- memory (the server's figures, if the last step asked for them), evictableSize (see Memory.note_evictable)
function Trim.step()
  if request.memory then Memory.note(request.memory) end
  if request.evictableSize then Memory.note_evictable(request.evictableSize) end
  local server_room, maxmemory, used_memory = Capacity.server_room()
  if Memory.is_hidden() and not request.memory then return { needsMemory = true } end

  local ends = Log.refresh()
  local done = Dedup.expire(500)
  done = Producers.sweep() and done

  if meta.trackedHead < meta.trackedLast then
    done = require('storage.tracked').trim(ends.first) and done
  end

  local wanted = request.wanted or 0
  -- A credit that was given when the server had more room would now be spent from the reserve.
  meta.credit = math.min(meta.credit, Capacity.credit(server_room, maxmemory))
  if Memory.is_hidden() then
    local room = math.max(Capacity.server_room(1), 0)
    meta.credit, meta.serverLeeway = 0, Capacity.credit(room, maxmemory) + wanted
  end
  -- A batch is in the server's buffers as well when it is let in, and so is the one behind it.
  local server_wanted = wanted > 0 and 4 * wanted + 64 * 1024 or 0
  -- History gives way well before a limit, so that producers seldom have to ask for room.
  local topic_shortfall = Partition.used_bytes() + wanted - meta.maxBytes * 0.75
  local shortfall = math.max(topic_shortfall, maxmemory * 0.1 + server_wanted - server_room)

  -- On a full server, the groups share an allowance for what their failures add from that moment on.
  if server_room > 0 then
    meta.fullSince = 0
  elseif meta.fullSince == 0 then
    meta.fullSince = Partition.now
    meta.allowance = math.max(math.floor(maxmemory / 10 / math.max(call('HLEN', keys.groups), 1)), SMALLEST_ALLOWANCE)
  end

  -- What every group has read, as a position.
  local registered = call('HGETALL', keys.groups)
  local native, read, complete = Log.native_groups(), meta.added, true
  for i = 1, #registered, 2 do
    local position = tonumber(registered[i + 1])
    if position then
      read = math.min(read, position)
      complete = complete and native[registered[i]] ~= nil
    end
  end

  -- From where on some group, ours or not, has yet to read, or still has an entry pending.
  local unread, needed, needed_by, pending = nil, nil, nil, 0
  for name, group in pairs(native) do
    local cursor = group['last-delivered-id']
    local first = ends.last and Entry.before(cursor, ends.last) and id_after(cursor) or nil
    unread = earlier(unread, first)
    if group.pending > 0 then first = earlier(first, call('XPENDING', keys.log, name)[2]) end
    if first and (not needed or Entry.before(first, needed)) then needed, needed_by = first, name end
    pending = pending + group.pending
  end

  local function history_bytes()
    local entries = read - meta.head
    if entries <= pending then return 0 end
    return (Log.bytes_up_to(read) - meta.headBytes) * (entries - pending) / entries
  end

  -- Trims about `count` entries from before an id. Returns how many went.
  local function trim(before, count)
    -- A bounded trim takes only whole nodes, whose size is not known here.
    while true do
      local removed = call('XTRIM', keys.log, 'MINID', '~', before, 'LIMIT', count)
      if removed == 0 and count >= MOST_TRIMMED then removed = call('XTRIM', keys.log, 'MINID', before) end
      if removed > 0 then Log.shrank(removed) end
      if removed > 0 or count >= MOST_TRIMMED then return removed end
      count = math.min(count * 4, MOST_TRIMMED)
    end
  end

  -- A topic with no group has settled nothing, and a group that is missing from the stream has yet to be restored.
  local pinned = false
  if meta.trims == 1 and complete and next(native) and Log.length() > 0 then
    local safe = needed or id_after(ends.newest)
    local expired = Values.digits(math.max(wall - meta.historyAge, 0)) .. '-0'
    local excess = math.min(math.max(history_bytes() - meta.historyBytes, shortfall), MOST_TRIMMED_BYTES)

    local removed
    if excess > 0 then
      -- Entries are taken to be like those up to the next mark, so that large ones are not trimmed by the thousand.
      local position, bytes = Log.mark_after(meta.head)
      local count = math.ceil(excess * (position - meta.head) / math.max(bytes - meta.headBytes, 1))
      removed = trim(safe, math.min(count, MOST_TRIMMED))
    elseif Entry.before(ends.first, expired) then
      removed = trim(earlier(expired, safe), MOST_TRIMMED)
    end
    -- Under steady traffic there is always a little more, which can wait for the next round.
    done = done and ((removed or 0) == 0 or (wanted == 0 and excess > 0 and excess < SMALL_EXCESS))
    pinned = removed == 0 and needed ~= unread and history_bytes() > pending * OFFLOAD_COST
  end

  if request.reserve then server_room = Capacity.server_room(request.reserve) end
  return {
    done = done,
    groups = registered,
    neededBy = needed_by,
    -- Pending entries hold back settled ones. Those before this id should move out of the stream.
    offloadBefore = pinned and (unread or '+') or nil,
    usedBytes = Partition.used_bytes(),
    maxBytes = meta.maxBytes,
    streamBytes = meta.written - meta.headBytes,
    delayedBytes = meta.delayedBytes,
    idBytes = meta.idBytes,
    receiptBytes = meta.receiptBytes,
    scheduleBytes = meta.scheduleBytes,
    usedMemory = used_memory,
    maxmemory = maxmemory,
    reserveBytes = Capacity.reserve_bytes(),
    spareReserve = Capacity.spare_reserve(),
    obstacle = (not Capacity.fits_topic(wanted, request.reserve) and 'topic')
      or (server_room < server_wanted and 'server') or nil,
  }
end

return Trim
