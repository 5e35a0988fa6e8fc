-- Chooses the message that tests whether a dependency is back. The oldest may be the very ones that are broken, so the
-- group reads ahead, and draws from all that may run. A message that is ready is first in its key's queue.

local Breaker = require('queue.breaker')
local Fetch = require('queue.fetch')
local Intake = require('queue.intake')
local Queue = require('queue.queue')
local Records = require('queue.records')
local Capacity = require('storage.capacity')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')

local meta, state = Partition.meta, Group.state

local Probe = {}

local STEP = 500
local STEP_BYTES = 1024 * 1024

-- An entry takes more room once it is read, and in an outage producers need that room more than probes do.
local function has_room_to_spare()
  local room, maxmemory = Capacity.reading_room()
  return Partition.used_bytes() < meta.maxBytes / 2 and room > maxmemory * 0.4
end

local function read_ahead()
  if Intake.is_suspended() or (Queue.ready() > 0 and not has_room_to_spare()) then return 'held' end
  local free, _, is_drained = Intake.take(STEP, STEP_BYTES)
  Intake.shelve(free, 1)
  return is_drained and 'drained' or 'more'
end

-- What a worker is told about a probe.
function Probe.note(kind, record)
  return { probe = kind, isFree = Breaker.is_free(record) }
end

local function add(kind, ref)
  local record = Records.get(ref)
  return Fetch.add(ref, record, Probe.note(kind, record))
end

-- Takes the newest ready message, if it has come since the last probe of this kind.
local function take_newest(opened)
  local newest = state.probedFor == opened and state.probedUpTo or '1-0'
  if newest == state.cursor then return false end
  state.probedFor, state.probedUpTo = opened, state.cursor
  if state.inLanes > 0 then
    Group.count('probes', 1)
    return require('queue.tenants.serve').probe('newest')
  end

  local first, found = math.max(Queue.ready() - STEP, 0), nil
  for i, ref in ipairs(Queue.ready_from(first)) do
    if Entry.before(newest, ref) then newest, found = ref, first + i - 1 end
  end
  return found and add('newest', Queue.take_ready_at(found, STEP))
end

local function take_ready()
  if state.inLanes > 0 then return require('queue.tenants.serve').probe('backlog') end
  local place, ready = Breaker.place_of_probe(state.probes), Queue.ready()
  if ready > 0 then add('backlog', Queue.take_ready_at(math.floor(place * ready), STEP)) end
  return ready > 0
end

local function take_retry()
  local ref
  Queue.take_due(1, function(refs)
    ref = refs[1]
    return #refs
  end)
  if ref then add('backlog', ref) end
  return ref ~= nil
end

-- A message that has not failed comes before a retry. Suspects have every other turn, since they may be the only
-- healthy messages, and a failed probe is due again at once.
local function take_from_backlog(take_suspect)
  local is_found
  if state.probes % 2 == 1 then
    is_found = take_suspect() or take_ready() or take_retry()
  else
    is_found = take_ready() or take_retry() or take_suspect()
  end
  if is_found then Group.count('probes', 1) end
  return is_found
end

-- Takes one message, of a kind that is `allowed`. Returns what is left; see queue.scheduler. A group whose tenants take
-- turns has read ahead already, and passes on what that left as `unsorted`.
function Probe.take(allowed, opened, unsorted, take_suspect)
  local supply = unsorted or read_ahead()
  local is_found = allowed.newest and supply ~= 'more' and take_newest(opened)
  return (is_found or (allowed.backlog and take_from_backlog(take_suspect))) and 'more' or supply
end

return Probe
