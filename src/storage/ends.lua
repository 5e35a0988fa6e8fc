-- The stream's length, and the ids at its two ends.
--
-- XINFO STREAM has them all, but copies the first entry and the last. So once either is large, the ids are remembered
-- until the entries of that moment have been trimmed, and are checked by commands that copy nothing.

local Entry = require('storage.entry')
local Partition = require('storage.partition')
local Values = require('storage.values')

local meta = Partition.meta

local Ends = {}

-- From this size on, an entry's id and time are stored, so that the entry need not be read again for them.
Ends.LARGE = 32 * 1024

local MOST_COUNTED = 500
local MOST_COUNTED_BYTES = 512 * 1024

local function are_remembered()
  return meta.head < meta.largeUpTo
end

-- The entry that follows an id, if there is one.
local function entry_after(id)
  return call('XRANGE', keys.log, '(' .. id, '+', 'COUNT', 1)[1]
end

local function note_first(ends, entry)
  ends.first, ends.first_since = entry[1], Entry.since(entry[1], entry[2])
end

-- Returns `length`, `added` (Redis's count of all the entries that it ever had) and `newest` (an id that none is past).
-- Unless the stream is empty there are also the ids `first` and `last`, and when the first began to wait.
function Ends.read()
  if call('EXISTS', keys.log) == 0 then return { length = 0, added = 0, newest = '0-0' } end
  local info = Values.as_map(call('XINFO', 'STREAM', keys.log))
  local ends = { length = info.length, added = info['entries-added'], newest = info['last-generated-id'] }
  if ends.length > 0 then
    local first, last = info['first-entry'], info['last-entry']
    note_first(ends, first)
    ends.last, ends.last_size = last[1], Entry.size(last[2])
    ends.are_large = math.max(Entry.size(first[2]), ends.last_size) >= Ends.LARGE
  end
  return ends
end

-- The same from what `meta` remembers, or nothing if another client has done more than add a few entries.
function Ends.recall()
  if not are_remembered() then return nil end
  local ends = { length = call('XLEN', keys.log), last = meta.lastId, is_recalled = true }
  local unseen = ends.length - (meta.added - meta.head)
  if unseen < 0 or unseen > MOST_COUNTED then return nil end

  local bytes = 0
  for _ = 1, unseen do
    local entry = bytes < MOST_COUNTED_BYTES and entry_after(ends.last)
    if not entry then return nil end
    ends.last, ends.last_size = entry[1], Entry.size(entry[2])
    bytes = bytes + ends.last_size
  end
  -- With more new entries than the stream has grown by, some old ones have gone.
  if entry_after(ends.last) then return nil end

  ends.added, ends.newest = meta.added - meta.offset + unseen, ends.last
  ends.first, ends.first_since = meta.firstId, meta.firstSince
  if not ends.first then note_first(ends, call('XRANGE', keys.log, '-', '+', 'COUNT', 1)[1]) end
  return ends
end

-- Stores the ends in `meta` while an entry there is large. The partition's counts must be up to date with them.
function Ends.remember(ends)
  if not ends.is_recalled then meta.largeUpTo = ends.are_large and meta.added or 0 end
  if not are_remembered() then ends = {} end
  meta.firstId, meta.firstSince, meta.lastId = ends.first, ends.first_since, ends.last
end

return Ends
