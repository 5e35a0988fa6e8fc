-- The messages that one call takes, within its budget of bytes.
-- request: bytes

local Intake = require('queue.intake')
local Queue = require('queue.queue')
local Records = require('queue.records')
local Settle = require('queue.settle')
local Clock = require('storage.clock')
local Entry = require('storage.entry')
local Group = require('storage.group')

local state = Group.state

local Fetch = { taken = {} }

local MOST_SCANNED = 500
local MOST_RETRIES = 125
-- Messages that cannot be taken use up a part of the budget too, or a long run of them would make a long call.
local MOST_PASSED = 400
local MOST_EXPIRED = 50
local CLOCK_STRIDE = 50
local MANY_BLOCKED = 1000

local taken, budget = Fetch.taken, request.bytes

function Fetch.has_room()
  return budget > 0
end

-- The fields of a message that has been read before, unless it has ended meanwhile or must wait after all.
local function revisit(ref, record, note)
  if record.removed then return Records.forget({ ref }) end
  if Queue.block_if_out_of_turn(ref) then return nil end
  if Records.is_suspect(record) and not (note and note.isSuspect) then
    require('queue.suspects').add(ref, record)
    return nil
  end
  local fields = Settle.revisit(ref, record)
  if fields and Settle.expire(ref, record, fields) then
    budget = budget - math.max(Entry.size(fields), request.bytes / MOST_EXPIRED)
    return nil
  end
  if fields and state.pausedKeys > 0 and require('queue.paused-keys').hold(ref, fields) then return nil end
  return fields
end

-- Charges the budget for a message that could not be taken.
local function pass_over()
  budget = budget - request.bytes / MOST_PASSED
  return false
end

local function take(ref, record, fields, note)
  budget = budget - Entry.size(fields)
  if state.jobs > 0 then
    local saved, bytes = require('queue.jobs.saved').read(ref)
    if saved then
      note = note or {}
      note.saved, budget = saved, budget - bytes
    end
  end
  taken[#taken + 1] = Records.to_message(ref, record, fields, note)
  return true
end

-- Takes a message from a tenant's lane, if it can run. Returns whether it did.
function Fetch.add_in_turn(ref, record, note)
  local fields = revisit(ref, record, note)
  if not fields then return pass_over() end
  return take(ref, record, fields, note)
end

-- The same, far quicker, for a message that has no record and needs no note. Returns nothing if it is not that simple.
-- With `is_plain` the caller is not serving a tenant's turn, so a message with a tenant or a priority is not taken.
function Fetch.add_untouched(ref, is_plain)
  -- A job that a closing worker handed back has no record either.
  if state.jobs > 0 and call('HEXISTS', keys.jobs, ref) == 1 then return nil end
  local entry = call('XRANGE', keys.log, ref, ref)[1]
  if not entry or Entry.has_expired(entry[2]) or (is_plain and Entry.needs_turn(entry[2])) then return nil end
  taken[#taken + 1], budget = entry, budget - Entry.size(entry[2])
  return true
end

-- Takes those of some new entries whose tenants need not wait, and returns the others. The tables are by ref.
function Fetch.add_at_once(entries, tenants, priorities)
  local Admission, others = require('queue.tenants.admission'), {}
  for _, entry in ipairs(entries) do
    local ref = entry[1]
    if budget > 0 and Admission.admit_at_once(ref, tenants[ref] or '', priorities[ref] or 'normal') then
      taken[#taken + 1], budget = entry, budget - Entry.size(entry[2])
    else
      others[#others + 1] = entry
    end
  end
  return others
end

-- Takes a message from anywhere else, unless it has to wait for its tenant's turn first. Returns whether it did.
function Fetch.add(ref, record, note)
  local fields = revisit(ref, record, note)
  if not fields then return pass_over() end
  local needs_turn = state.perTenant or Entry.needs_turn(fields)
  if needs_turn and not require('queue.tenants.admission').admit(ref, fields, note) then return false end
  return take(ref, record, fields, note)
end

local function add_all(refs)
  local is_untouched = state.outOfTurn + state.pausedKeys == 0 and not state.perTenant and not Records.any(refs)
  for i, ref in ipairs(refs) do
    if budget <= 0 or (i % CLOCK_STRIDE == 0 and Clock.is_late()) then return i - 1 end
    if not (is_untouched and Fetch.add_untouched(ref, true)) then Fetch.add(ref, Records.get(ref)) end
  end
  return #refs
end

-- Returns whether the stream has no more.
local function take_new(want, need)
  local count, scanned, room = want - #taken, 0, budget
  repeat
    local free, read, is_drained = Intake.take(count, room)
    local before = #taken
    local fitting = math.min(#free, want - before)
    for i = 1, fitting do taken[before + i] = free[i] end
    Intake.shelve(free, fitting + 1)
    if is_drained or read < count then return is_drained end
    -- Blocked keys are passed in growing strides, so that their followers cost other keys few round trips.
    scanned, room = scanned + read, room / 2
    count = math.min(count * 4, MOST_SCANNED - scanned)
  until #taken >= need or count <= 0 or state.inLanes > 0
  return false
end

-- Takes up to `want` messages, of which the worker could start `need` at once. Returns what is left; see
-- queue.scheduler.
function Fetch.many(want, need, is_busy)
  -- Retries get half, and an odd one every other time, so that neither they nor new messages starve.
  local has_retries = Queue.next_retry() ~= nil
  if has_retries then
    state.retryTurn = (state.retryTurn + want) % 2
    Queue.take_due(math.min(math.floor((want + state.retryTurn) / 2), want - #taken, MOST_RETRIES), add_all)
  end
  Queue.take_ready(want - #taken, add_all)

  local supply = 'more'
  if #taken < want and budget > 0 and Queue.ready() == 0 then
    if Intake.is_suspended() then
      supply = 'held'
    elseif state.blocked >= MANY_BLOCKED and #taken >= need then
      -- Reading on, only to prefetch, would move the whole backlog into key queues.
      supply = 'blocked'
    elseif (is_busy or #taken > 0) and Intake.would_use_reserve() then
      supply = 'held'
    elseif take_new(want, need) then
      supply = 'drained'
    end
  end
  if has_retries then Queue.take_due(math.min(want - #taken, MOST_RETRIES), add_all) end
  return supply
end

return Fetch
