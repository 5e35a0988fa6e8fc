-- Messages that are not due yet wait in a sorted set. They go by the wall clock, as users mean them to.
--
-- A member is a serial number followed by the message's packed fields. If the message waits under a timer, the serial
-- number is followed by NAMED and the timer's name instead, and the hash `timers` has the rest under that name. So a
-- timer is found without a search.

local Clock = require('storage.clock')
local Entry = require('storage.entry')
local Log = require('storage.log')
local Partition = require('storage.partition')
local Values = require('storage.values')

local meta = Partition.meta

local Delayed = {}

local DELAYED_OVERHEAD = 96
local TIMER_OVERHEAD = 80
local SERIAL_LENGTH = 16
-- No packed list starts with this character.
local NAMED = '@'
local MOST_PROMOTED = 100
local MOST_PROMOTED_BYTES = 1024 * 1024

-- The time up to which messages are due. Those that wait only for their turn stay due if the clock is set back.
function Delayed.due_up_to()
  return math.max(Clock.wall, meta.catchUpTo)
end

function Delayed.serial(member)
  return string.sub(member, 1, SERIAL_LENGTH)
end

-- The member at a rank, and its due time.
function Delayed.at(rank)
  local row = call('ZRANGE', keys.delayed, rank, rank, 'WITHSCORES')
  return row[1], tonumber(row[2])
end

-- The rank of the first member that is not before a place, which is { due, serial }. Any number may share a due time,
-- so those are bisected.
function Delayed.rank_of(place)
  local due = Values.digits(place.due)
  local low, high = call('ZCOUNT', keys.delayed, '-inf', '(' .. due), call('ZCOUNT', keys.delayed, '-inf', due)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local serial = Delayed.serial(Delayed.at(middle))
    if tonumber(serial) < tonumber(place.serial) then low = middle + 1 else high = middle end
  end
  return low
end

local function name_in(member)
  return string.sub(member, SERIAL_LENGTH + 1, SERIAL_LENGTH + 1) == NAMED and string.sub(member, SERIAL_LENGTH + 2)
end

local function bytes_of(member, name, timer)
  return #member + DELAYED_OVERHEAD + (name and #name + #timer + TIMER_OVERHEAD or 0)
end

local function put(due, member, name, timer)
  call('ZADD', keys.delayed, due, member)
  if name then call('HSET', keys.timers, name, timer) end
  meta.delayedBytes = meta.delayedBytes + bytes_of(member, name, timer)
end

function Delayed.fields(member)
  local name = name_in(member)
  return (cmsgpack.unpack(name and call('HGET', keys.timers, name) or string.sub(member, SERIAL_LENGTH + 1)))
end

-- Removes a member without updating `nextDue`, which is left to the caller.
local function drop(member)
  local name = name_in(member)
  local timer = name and call('HGET', keys.timers, name)
  call('ZREM', keys.delayed, member)
  if name then call('HDEL', keys.timers, name) end
  meta.delayedBytes = meta.delayedBytes - bytes_of(member, name, timer)
end

local function tracked_id(fields)
  local envelope = meta.tracks == 1 and Entry.envelope(fields)
  return envelope and envelope.track and envelope.id
end

-- `name`, if given, is a timer that no other message waits under.
-- `since` is when the timer was first set, however often it was replaced.
function Delayed.add(fields, due, name, since)
  fields[#fields + 1] = 'due'
  fields[#fields + 1] = Values.digits(due)
  local serial, id = Partition.serial(), tracked_id(fields)
  if id then require('storage.tracked').add_delayed(id) end
  if name then
    put(due, serial .. NAMED .. name, name, cmsgpack.pack(fields, serial, since))
  else
    put(due, serial .. cmsgpack.pack(fields))
  end
  if meta.nextDue == 0 or due < meta.nextDue then
    meta.nextDue = due
    Partition.notify()
  end
end

-- Puts a message that has no delay behind those that are due and not in the stream yet.
function Delayed.add_behind_due(fields)
  meta.catchUpTo = Delayed.due_up_to()
  Delayed.add(fields, meta.catchUpTo)
end

-- Removes a member whose score is `due`.
function Delayed.remove(member, due)
  local id = meta.tracks == 1 and tracked_id(Delayed.fields(member))
  if id then require('storage.tracked').remove(id) end
  drop(member)
  if due == meta.nextDue then meta.nextDue = select(2, Values.first(keys.delayed)) or 0 end
end

-- Frees a timer's name. If its message is not due, that is removed, and the result is the timer's `since`. A message
-- that is due has won the race, even if it is not in the stream yet, so it keeps its place without the name.
function Delayed.cancel(name)
  local timer = call('HGET', keys.timers, name)
  if not timer then return nil end
  local fields, serial, since = cmsgpack.unpack(timer)
  local member = serial .. NAMED .. name
  local due = tonumber(call('ZSCORE', keys.delayed, member))
  if due > Delayed.due_up_to() then
    Delayed.remove(member, due)
    return since
  end
  drop(member)
  put(due, serial .. cmsgpack.pack(fields))
end

-- Moves messages that are due by a time to the end of the stream, and returns whether that was all of them. A caller
-- that is about to queue `added` messages behind them moves more, so that the set still shrinks.
function Delayed.promote(time, added)
  if meta.nextDue == 0 or meta.nextDue > time then return true end
  Log.notice_foreign()
  local most, count, bytes, needs_turn = math.max(MOST_PROMOTED, (added or 0) + 50), 0, 0, false
  local member, due = Values.first(keys.delayed)
  local entry_id
  while member and due <= time and count < most and bytes < MOST_PROMOTED_BYTES do
    local fields = Delayed.fields(member)
    local id = tracked_id(fields)
    entry_id = call('XADD', keys.log, '*', unpack(fields))
    if id then require('storage.tracked').add(id, entry_id) end
    drop(member)
    count, bytes, needs_turn = count + 1, bytes + Entry.size(fields), needs_turn or Entry.needs_turn(fields)
    member, due = Values.first(keys.delayed)
  end
  meta.nextDue = due or 0
  Log.grew(count, bytes, needs_turn, entry_id)

  local is_done = not member or due > time
  if is_done then meta.catchUpTo = 0 end
  return is_done
end

-- The milliseconds until the next message is due, or nothing if none is delayed.
function Delayed.due_in()
  return meta.nextDue > 0 and meta.nextDue - Delayed.due_up_to() or nil
end

return Delayed
