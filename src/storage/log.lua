-- The size of the stream, which Redis can only estimate.
--
-- Entries have positions: the first ever added is 1. `meta.added` is the last, and `meta.written` the bytes up to it.
-- `meta.head` and `meta.headBytes` say the same of what has been trimmed. In between, the `marks` set holds the
-- running total every 32 KB or so.

local Entry = require('storage.entry')
local Partition = require('storage.partition')
local Values = require('storage.values')

local meta = Partition.meta

local Log = {}

local MARK_BYTES = 32 * 1024
local FOREIGN_SAMPLE = 32
local FOREIGN_SAMPLE_BYTES = 256 * 1024

-- Idle workers wait on `arrivals`, since a read of the stream itself would bring each of them the whole entry. Its id
-- is the last position, so it goes back only if `meta` has been lost.
local function announce()
  local id = Values.digits(meta.added) .. '-0'
  if not redis.pcall('XADD', keys.arrivals, 'MAXLEN', '1', id, 'new', '').err then return end
  call('UNLINK', keys.arrivals)
  call('XADD', keys.arrivals, id, 'new', '')
end

function Log.length()
  return meta.added - meta.head
end

-- `needs_turn` says that one of the new entries may have a tenant or a priority, so groups must read that far ahead.
function Log.grew(count, bytes, needs_turn, last_id)
  if last_id and meta.lastId then meta.lastId = last_id end
  meta.added = meta.added + count
  if needs_turn then meta.turnsUpTo = meta.added end
  meta.written = meta.written + bytes
  if count > 0 and not READ_ONLY then announce() end
  if meta.written - meta.marked >= MARK_BYTES and not READ_ONLY then
    call('ZADD', keys.marks, meta.added, meta.written)
    meta.marked = meta.written
  end
end

-- The first mark past a position, as a position and a running total.
function Log.mark_after(position)
  local mark = call('ZRANGE', keys.marks, position + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  return tonumber(mark[2]) or meta.added, tonumber(mark[1]) or meta.written
end

function Log.bytes_up_to(position)
  if position >= meta.added then return meta.written end
  if position <= meta.head then return meta.headBytes end
  local mark = call('ZRANGE', keys.marks, position, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')
  local from, from_bytes = tonumber(mark[2]) or meta.head, tonumber(mark[1]) or meta.headBytes
  local to, to_bytes = Log.mark_after(position)
  return from_bytes + math.floor((to_bytes - from_bytes) * (position - from) / (to - from))
end

function Log.shrank(count)
  local head = meta.head + count
  meta.headBytes = Log.bytes_up_to(head)
  meta.head, meta.firstId = head, nil
  if not READ_ONLY then call('ZREMRANGEBYSCORE', keys.marks, '-inf', head) end
end

-- Counts entries that were deleted from anywhere in the stream. Those before them move up, as if the head had been
-- trimmed, and so must the position of each group that has yet to read them. The marks stay where they are, so the
-- sizes of entries that have moved are estimates until they are trimmed.
function Log.deleted(count, bytes)
  meta.head, meta.largeUpTo = meta.head + count, 0
  meta.headBytes = Log.length() == 0 and meta.written or math.min(meta.headBytes + bytes, meta.written)
  -- The positions of the deleted entries are not known, and it is safe for these two bounds to be too high.
  if meta.turnsUpTo > 0 then meta.turnsUpTo = math.min(meta.turnsUpTo + count, meta.added) end
  meta.foreignUpTo = meta.added
  call('ZREMRANGEBYSCORE', keys.marks, '-inf', meta.head)
  while (tonumber((Values.first(keys.marks))) or math.huge) <= meta.headBytes do
    call('ZREMRANGEBYRANK', keys.marks, 0, 0)
  end
end

-- How many of the `count` entries past a position fit in about `budget` bytes. At least one does.
function Log.affordable(position, count, budget)
  if meta.written - meta.headBytes <= budget then return count end
  if position < meta.foreignUpTo then
    -- What another client added has no marks inside it, so its entries are taken to be alike.
    local next_position, bytes = Log.mark_after(position)
    local size = (bytes - Log.bytes_up_to(position)) / (next_position - position)
    count = math.min(count, math.ceil(budget / math.max(size, 1)))
  end
  local marks = call('ZRANGE', keys.marks, position + 1, position + count, 'BYSCORE', 'WITHSCORES')
  for i = 3, #marks, 2 do
    if marks[i] - marks[1] > budget then return marks[i - 1] - position end
  end
  return count
end

-- Brings the figures up to date with what other clients added or removed. Returns the stream's ends, as Ends.read does.
-- Remembered ends miss an entry that was both added and deleted since the last look, so `must_ask` reads them anew.
function Log.refresh(must_ask)
  local Ends = require('storage.ends')
  local ends = not must_ask and Ends.recall() or Ends.read()

  local unseen = ends.added + meta.offset - meta.added
  -- Only a stream that was deleted counts backwards.
  if unseen < 0 and Log.length() > 0 then Partition.note_loss(0) end
  unseen = math.max(unseen, ends.length - Log.length())
  if unseen > 0 then
    local fitting = ends.length > 0 and math.ceil(FOREIGN_SAMPLE_BYTES / ends.last_size) or 1
    local sample, bytes = call('XREVRANGE', keys.log, '+', '-', 'COUNT', math.min(unseen, FOREIGN_SAMPLE, fitting)), 0
    -- A sample can miss a tenant, so once the topic has had one, any entry from another client may have one too.
    local needs_turn = meta.turnsUpTo > 0
    for _, entry in ipairs(sample) do
      bytes, needs_turn = bytes + Entry.size(entry[2]), needs_turn or Entry.needs_turn(entry[2])
    end
    Log.grew(unseen, math.floor(bytes * unseen / math.max(#sample, 1)), needs_turn)
    meta.foreignUpTo = meta.added
  end
  meta.offset = meta.added - ends.added

  local removed = Log.length() - ends.length
  if removed > 0 then
    meta.removed = meta.removed + removed
    Log.shrank(removed)
  end
  Ends.remember(ends)
  return ends
end

-- Call before adding entries, so that foreign ones are not mistaken for them.
function Log.notice_foreign()
  if meta.lastId or call('XLEN', keys.log) ~= Log.length() then Log.refresh() end
end

-- XINFO GROUPS, by name.
function Log.native_groups()
  local groups = {}
  if call('EXISTS', keys.log) == 0 then return groups end
  for _, flat in ipairs(call('XINFO', 'GROUPS', keys.log)) do
    local group = Values.as_map(flat)
    groups[group.name] = group
  end
  return groups
end

return Log
