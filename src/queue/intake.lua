-- Reads new entries from the stream. It puts those with a key in its queue and, where tenants take turns, those that
-- may run in their lanes.

local Queue = require('queue.queue')
local Records = require('queue.records')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Log = require('storage.log')
local Partition = require('storage.partition')

local meta, state, group = Partition.meta, Group.state, Group.name

local Intake = {}

local MB = 1024 * 1024
local LONGEST_STRIDE = 32
-- The log's marks are up to a batch apart, which is too coarse for a budget below this.
local COARSEST_MARKS = MB / 2
local SOME_QUEUED = 100

-- Takes over what was pending in an adopted group before Ackline came to it.
local function inherit(count)
  local reply = call('XAUTOCLAIM', keys.log, group, Group.CONSUMER, 0, state.inherit, 'COUNT', count)
  state.inherit = reply[1] ~= '0-0' and reply[1] or nil
  if #reply[3] > 0 then Group.note_lost(#reply[3]) end
  return reply[2]
end

local function read(count)
  local function ask()
    return redis.pcall('XREADGROUP', 'GROUP', group, Group.CONSUMER, 'COUNT', count, 'STREAMS', keys.log, '>')
  end
  local reply, excess = ask(), count
  -- Some services limit a consumer's pending entries, so the oldest make way. An adopted group can be far past it.
  while reply and reply.err and string.find(reply.err, 'Pending Entries List') do
    if require('queue.offload').oldest('+', excess, math.huge) == 0 then break end
    reply, excess = ask(), 2 * excess
  end
  if reply and reply.err then error(reply) end
  local entries = reply and reply[1][2] or {}
  if #entries > 0 then
    state.cursor = entries[#entries][1]
    Group.move_to(state.read + #entries)
  end
  return entries
end

-- The replayed entries that need no second run.
local in_place = {}

local function copy(id, fields)
  local ref, record = Group.new_ref(), Records.new()
  record.id = Entry.message_id(id, fields)
  Records.keep(ref, record, id, fields)
  Records.save(ref, record)
  return Records.to_message(ref, record, fields)
end

-- Whether a message has only been read ahead for its tenant's turn, and will run after all that a replay has put before
-- it. `queued` has the keys of the entries that are about to join their queues.
local function is_in_place(id, record, name, queued)
  if state.tenants == 0 or record.failedAt or require('queue.tenants.running').has(id) then return false end
  local queue = name and state.unordered == 0 and Queue.of_key(name)
  return not queue or (not queued[name] and not Entry.before(queue.last, id))
end

-- A replayed entry may still be unsettled from its first reading. Unless that can serve for the replay too, it goes on
-- as a copy, under a ref of its own.
local function read_again(count)
  local pending, queued = {}, {}
  for _, row in ipairs(call('XPENDING', keys.log, group, '(' .. state.cursor, '+', count)) do pending[row[1]] = true end
  local entries = read(count)
  for i, entry in ipairs(entries) do
    local id, fields = entry[1], entry[2]
    local earlier, name = Records.get(id), Entry.routing(fields)
    local is_unsettled = pending[id] or earlier.kept
    if is_unsettled or (earlier.removed or 'unread') ~= 'unread' or Queue.has_joined(id) then
      if earlier.kept or not pending[id] then call('XACK', keys.log, group, id) end
      if is_unsettled and is_in_place(id, earlier, name, queued) then
        in_place[id] = true
      else
        entries[i] = copy(id, fields)
      end
    end
    if name and not in_place[id] then queued[name] = true end
  end
  if #entries < count or not Entry.before(state.cursor, state.replayTo) then state.replayTo = nil end
  return entries
end

-- Redis cannot be asked for so many bytes of entries. Where their sizes are not known, `next_entries` is called for a
-- few at a time. Returns all of them, and whether it ran out.
local function in_strides(next_entries, count, budget)
  local all, stride, largest = {}, 1, 1
  while #all < count and budget > 0 do
    local asked = math.min(stride, count - #all)
    local entries = next_entries(asked)
    for _, entry in ipairs(entries) do
      local size = Entry.size(entry[2])
      all[#all + 1], budget, largest = entry, budget - size, math.max(largest, size)
    end
    if #entries < asked then return all, true end
    stride = math.max(math.min(4 * stride, LONGEST_STRIDE, math.floor(budget / largest)), 1)
  end
  return all, false
end

-- Returns the entries, and whether the stream has no more.
local function next_entries(count, budget)
  if state.inherit then
    return (in_strides(function(n) return state.inherit and inherit(n) or {} end, count, budget))
  end
  local reader = state.replayTo and function(n) return state.replayTo and read_again(n) or read(n) end or read

  local known = meta.added - state.read
  local is_measured = known > 0 and state.read >= meta.foreignUpTo and state.counted == 1 and budget >= COARSEST_MARKS
  if not is_measured then return in_strides(reader, count, budget) end
  -- Asking for one more than is known to be there shows whether another client has added any.
  local asked = Log.affordable(state.read, math.min(count, known + 1), budget)
  local entries = reader(asked)
  return entries, #entries < asked
end

-- `skip` lists, between spaces, the groups that had settled an outbox row before it was published again. It binds
-- neither a replay nor a later group of the same name.
local replay_end = state.replayTo
local function is_skipped(ref, skip)
  if Entry.time(ref) < state.created or (replay_end and not Entry.before(replay_end, ref)) then return false end
  return string.find(' ' .. skip .. ' ', ' ' .. group .. ' ', 1, true)
end

-- Whether an unread entry is an outbox row that the group will pass over.
function Intake.has_settled(ref, fields)
  local _, skip = Entry.routing(fields)
  return skip and is_skipped(ref, skip)
end

local function refs_of(entries, first)
  local refs = {}
  for i = first, #entries do refs[#refs + 1] = entries[i][1] end
  return refs
end

-- Whether the group has, or may soon read, a message that waits for its tenant's turn. All others then do too.
function Intake.takes_turns()
  return state.tenants > 0 or state.read < meta.turnsUpTo or state.perTenant ~= nil
end

-- Keeps an entry from running if it has expired or its key is paused, and returns whether it did. One that has expired
-- is discarded when it is next taken.
local function set_aside(entry, has_expired)
  if has_expired then Queue.push({ entry[1] }) end
  return has_expired or (state.pausedKeys > 0 and require('queue.paused-keys').hold(entry[1], entry[2]))
end

-- Whether no entry has more than a version, an id and data, so that there is nothing to decide.
local function are_plain(entries)
  for i = 1, #entries do
    local fields = entries[i][2]
    if fields[7] or fields[3] ~= 'id' or fields[5] ~= 'data' then return false end
  end
  return true
end

-- Returns the entries that may run now, unless they are to take turns. `pick` may take some of those, and returns the
-- rest.
local function admit(entries, takes_turns, pick)
  if #entries == 0 or (not takes_turns and state.removedUnread == 0 and not next(in_place) and are_plain(entries)) then
    return entries
  end
  local refs, names, keyed, skipped, expired, tenants, priorities = {}, {}, 0, {}, {}, {}, {}
  local is_ordered, has_removed = state.unordered == 0, state.removedUnread > 0
  for i = 1, #entries do
    local ref, fields = entries[i][1], entries[i][2]
    -- This runs for every entry, so the two layouts that `publish` writes most are known at a glance.
    local is_usual = fields[3] == 'id' and fields[5] == 'data' and not fields[9] and fields[1] == 'ackline'
    local key, skip = fields[8], nil
    if not is_usual or (key and (fields[7] ~= 'key' or key == '')) then
      key, skip, tenants[ref], priorities[ref] = Entry.routing(fields)
      expired[ref] = Entry.has_expired(fields) or nil
    end
    if in_place[ref] then
      skipped[ref] = true
    elseif (skip and is_skipped(ref, skip)) or (has_removed and Records.get(ref).removed) then
      skipped[ref] = true
      call('XACK', keys.log, group, ref)
      Records.forget({ ref })
    elseif key and is_ordered then
      keyed = keyed + 1
      refs[keyed], names[keyed] = ref, key
    end
  end
  local waiting = keyed > 0 and Queue.join(refs, names) or {}

  local free = entries
  if next(waiting) or next(skipped) or next(expired) or state.pausedKeys > 0 then
    free = {}
    for _, entry in ipairs(entries) do
      local ref = entry[1]
      if not waiting[ref] and not skipped[ref] and not set_aside(entry, expired[ref]) then free[#free + 1] = entry end
    end
  end
  if not (takes_turns or next(tenants) or next(priorities)) then return free end
  if pick then free = pick(free, tenants, priorities) end
  require('queue.tenants.waiting').add('fresh', refs_of(free, 1), tenants, priorities)
  return {}
end

-- Reads up to `count` entries, of about `budget` bytes. Returns those that may run now, how many were read, and whether
-- the stream has no more.
function Intake.take(count, budget)
  local entries, is_drained = next_entries(count, budget)
  return admit(entries, state.inLanes > 0), #entries, is_drained
end

-- The same, but those that may run go to their lanes. Returns whether the stream has no more. If so, they are first
-- offered to `pick`.
function Intake.sort(count, budget, pick)
  local entries, is_drained = next_entries(count, budget)
  admit(entries, true, is_drained and pick)
  return is_drained
end

-- Makes entries ready that have been read and are not being taken, from an index on.
function Intake.shelve(entries, first)
  Queue.push(refs_of(entries, first))
end

-- Takes over some of what another consumer of an adopted group has left pending for a lease. Returns how many.
function Intake.take_abandoned(consumer)
  local found = 0
  local entries = in_strides(function(count)
    local ids = {}
    for i, row in ipairs(call('XPENDING', keys.log, group, 'IDLE', state.lease, '-', '+', count, consumer)) do
      ids[i] = row[1]
    end
    local claimed = #ids > 0 and call('XCLAIM', keys.log, group, Group.CONSUMER, 0, unpack(ids)) or {}
    if #claimed < #ids then Group.note_lost(#ids - #claimed) end
    found = found + #ids
    return claimed
  end, 200, 2 * MB)

  -- The other consumer may have claimed an entry that is in a queue here already, and must not join it twice.
  local new = {}
  for _, entry in ipairs(entries) do
    if not Queue.has_joined(entry[1]) and not Queue.has_claimed(entry[1]) then new[#new + 1] = entry end
  end
  Intake.shelve(admit(new), 1)
  if found > 0 then Partition.notify() end
  return found
end

-- Queues take memory. On a full server, reading on would use up the room that handlers need for their publishes.
function Intake.would_use_reserve()
  if state.blocked + state.inLanes < SOME_QUEUED or state.read >= meta.added then return false end
  return require('storage.capacity').reading_room() < 0
end

-- Failures make messages larger. A group whose own failures are past its allowance reads no new ones until some have
-- gone.
function Intake.is_suspended()
  -- An operator's skip is no failure, and reading less would not stop one.
  local bytes = state.failureBytes - state.skippedBytes
  if state.fullSince ~= meta.fullSince then state.fullSince, state.failuresAtFull = meta.fullSince, bytes end
  if meta.fullSince > 0 and bytes - state.failuresAtFull > meta.allowance then return true end
  return bytes > meta.maxBytes + 8 * MB
end

return Intake
