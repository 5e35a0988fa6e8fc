-- Takes messages out of a group for an operator, wherever they are.
--
-- Three places cannot give up a message at once: the stream before it is read, the lists of those that may run, and a
-- worker. There its ref stays for now, and a record with `removed` in it tells whoever meets the ref to drop it.

local Intake = require('queue.intake')
local PausedKeys = require('queue.paused-keys')
local Places = require('queue.places')
local Queue = require('queue.queue')
local Records = require('queue.records')
local Workers = require('queue.workers')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state, group = Partition.now, Group.state, Group.name

local Removal = {}

-- The next message of a key may be about to be removed too, and must not start first.
local TIME_FOR_NEXT_CALL = 1000
local MOST_REMOVED = 50
local MOST_SWEPT = 1000
local MOST_BYTES = 1024 * 1024

local tenants_with_marks = {}

local function mark(ref, place)
  Records.save(ref, Records.new({ attempts = 0, removed = place }))
end

local function remove_unsettled(ref, fields, is_unblocked, time)
  local name, _, tenant = Entry.routing(fields)
  -- What another program's consumer has pending is in none of the group's places.
  local pending = call('XPENDING', keys.log, group, ref, ref, 1)[1]
  local is_out = is_unblocked or Queue.withdraw(ref) or PausedKeys.withdraw(ref, name)
  local worker = not is_out and Places.holder_of(ref)
  is_out = is_out or (pending and pending[2] ~= Group.CONSUMER and not Queue.has_joined(ref))
  call('XACK', keys.log, group, ref)
  Records.forget({ ref })
  if state.jobs > 0 then require('queue.jobs.saved').forget({ ref }) end
  if worker then
    -- Its key stays locked until the worker has heard; see Membership.join.
    Workers.recall(worker, ref)
    return mark(ref, 'running')
  end
  Queue.release({ ref }, time)
  if is_out then return end
  mark(ref, 'waiting')
  tenants_with_marks[tenant or ''] = true
end

-- Forgets the marked refs at the start of a list, and returns how many there were.
function Removal.drop_marked(refs)
  for i, ref in ipairs(refs) do
    if not Records.get(ref).removed then return i - 1 end
    Records.forget({ ref })
  end
  return #refs
end

-- Messages are removed oldest first, so most marks are at the front of their list. Workers drop the others.
local function sweep()
  Queue.take_ready(MOST_SWEPT, Removal.drop_marked)
  for name in pairs(state.inLanes > 0 and tenants_with_marks or {}) do
    require('queue.tenants.waiting').drop_from_front(name, MOST_SWEPT, Removal.drop_marked)
  end
end

-- The first message of a ref's key that is still to be removed. A dead letter or a removed message may be in front of
-- it.
local function front_of(ref)
  local name = Queue.key_of(ref)
  local first = name and Queue.of_key(name).first
  while first and first ~= ref and not Places.is_unsettled(first, Records.get(first)) do
    first = select(2, Queue.key_of(first))
  end
  return first or ref
end

-- Removes those of `request.refs` that are unsettled or unread, and calls `before_removal` with the ref, record and
-- fields of each. It may stop early, and returns the rest of the request: `refs`, and `from` (see KeyQueues.unlink).
-- request: refs, from, isLast (no other call follows), isFromFront (also remove, first, all that is in front of each)
function Removal.remove(before_removal)
  local from, bytes = request.from, 0
  local time = request.isLast and now or now + TIME_FOR_NEXT_CALL
  local done = 0
  for _ = 1, MOST_REMOVED do
    local named = request.refs[done + 1]
    if not named or bytes >= MOST_BYTES then break end
    local ref = request.isFromFront and state.outOfTurn == 0 and front_of(named) or named
    local record = Records.get(ref)
    local is_unsettled = Places.is_unsettled(ref, record)
    local fields = (is_unsettled or Places.is_unread(ref, record)) and Records.body(ref, record)
    if fields and not is_unsettled and Intake.has_settled(ref, fields) then fields = nil end
    local is_blocked = fields and is_unsettled and Queue.is_blocked(ref)
    if is_blocked then
      local is_unblocked
      is_unblocked, from = Queue.unblock(ref, from)
      if not is_unblocked then break end
    end
    if fields then
      before_removal(ref, record, fields)
      if is_unsettled then remove_unsettled(ref, fields, is_blocked, time) else mark(ref, 'unread') end
      bytes = bytes + Entry.size(fields)
    end
    -- A message whose entry is gone cannot be removed, so those behind it are then taken as they were named.
    if ref == named then done = done + 1 elseif not fields then request.isFromFront = false end
  end
  if state.removedWaiting > 0 then sweep() end
  Partition.notify()
  return { refs = { unpack(request.refs, done + 1) }, from = from }
end

return Removal
