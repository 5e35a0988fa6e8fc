-- Decides what runs next. Whatever can hold a group back is weighed here, and nowhere else.

local Fetch = require('queue.fetch')
local Intake = require('queue.intake')
local Queue = require('queue.queue')
local Records = require('queue.records')
local Workers = require('queue.workers')
local Group = require('storage.group')
local Partition = require('storage.partition')
local Values = require('storage.values')

local now, meta, state = Partition.now, Partition.meta, Group.state

local Scheduler = {}

local function due_up_to()
  return require('storage.delayed').due_up_to()
end

-- Passes the caller's process as many suspects as it can run.
local function take_suspects(worker, process, is_probe)
  local crashed = require('queue.suspects').take(process, function(ref, record)
    local note = is_probe and require('queue.probe').note('backlog', record) or {}
    note.isSuspect, note.setSize = true, record.setSize
    return Fetch.add(ref, record, note), Fetch.has_room() and not is_probe
  end)
  worker.suspects = process.running
  return crashed
end

local function opened_at(demand)
  return meta.index == 0 and state.opened or demand.opened or 0
end

-- How many messages the worker could start at once, or 0 if anything but its slots may limit that.
local function free_slots(demand)
  local is_plain = opened_at(demand) == 0 and not (state.rateLimits or demand.suspects or demand.singly)
  return is_plain and demand.need or 0
end

-- Takes what the breaker and the rate limit allow. Returns how many suspects became dead letters, and what is left.
local function take_allowed(worker, demand, unsorted)
  local taken, want = Fetch.taken, demand.want
  if want == 0 then return 0, 'more' end
  if meta.index == 0 and state.rateLimits then
    local available = require('queue.rate-limit').available()
    if available == 0 then return 0, 'held' end
    want = math.min(want, available)
  end

  local opened = opened_at(demand)
  if opened > 0 then
    if not demand.probes then return 0, 'more' end
    local crashed = 0
    local supply = require('queue.probe').take(demand.probes, opened, unsorted, function()
      if demand.suspects then crashed = crashed + take_suspects(worker, demand.suspects, true) end
      return #taken > 0
    end)
    return crashed, supply
  end

  local crashed = demand.suspects and take_suspects(worker, demand.suspects, false) or 0
  local supply = unsorted or #taken < want and Fetch.many(want, demand.need, worker.holding > 0) or 'more'
  -- Nothing is prefetched before the whole backlog has been seen, since an unread tenant may be next in turn.
  if state.inLanes > 0 then
    local most = supply == 'more' and math.min(want, demand.need) or want
    require('queue.tenants.serve').many(most, demand, unsorted == 'more')
  end
  return crashed, (supply == 'more' or Scheduler.outlook()) and 'more' or supply
end

-- The demand is the worker's: want, need, suspects (see Suspects.take), probes (the kinds that it may send), sentinel,
-- opened (when the breaker opened, as partition 0 last told it), and what Serve.many takes.
--
-- Returns the messages, how many suspects became dead letters, what is left to take and, if tenants take turns, what is
-- left to sort. Each of the two is one of:
--   'more'     another call may get more
--   'drained'  nothing, until a new entry comes
--   'held'     nothing, even if one does
--   'blocked'  only entries that are likely to be blocked, which are not worth reading just to prefetch
function Scheduler.take(worker, demand)
  local taken = Fetch.taken
  if state.paused > 0 or (demand.sentinel and require('queue.failover').is_suspected()) then return taken, 0, 'held' end
  if demand.want == 0 and not Intake.takes_turns() then return taken, 0, 'more' end
  if state.ordering then require('queue.ordering').step() end
  if state.ordering then return taken, 0, 'more' end
  if meta.nextDue > 0 then require('storage.delayed').promote(due_up_to()) end

  local Sorting = Intake.takes_turns() and require('queue.tenants.sorting')
  local unsorted = Sorting and Sorting.step(worker.holding > 0, free_slots(demand)) or nil
  local crashed, supply = take_allowed(worker, demand, unsorted)
  return taken, crashed, supply, unsorted
end

-- Puts messages back at the front, with no attempt used.
function Scheduler.hand_back(refs)
  for i = #refs, 1, -1 do
    local ref, record = refs[i], Records.get(refs[i])
    if Records.is_suspect(record) then require('queue.suspects').add(ref, record) else Queue.push_front(ref) end
  end
end

-- Whether anything but a new entry is waiting for a worker, and the milliseconds until something will be.
function Scheduler.outlook()
  local retry_at = Queue.next_retry()
  local due_in = retry_at and retry_at - now
  local tenant_at = state.inLanes > 0 and select(2, Values.first(keys.tenantTimers))
  if tenant_at then due_in = math.min(due_in or math.huge, tenant_at - now) end
  if meta.nextDue > 0 then due_in = math.min(due_in or math.huge, meta.nextDue - due_up_to()) end
  return Queue.ready() + state.openTurns > 0 or (due_in ~= nil and due_in <= 0), due_in
end

-- What every reply tells a worker about its group. Whatever is absent is as it usually is. Also returns whether there
-- is work, as `outlook` does.
function Scheduler.signals()
  local has_work, due_in = Scheduler.outlook()
  local _, rank = Queue.first_suspect()
  local limit = state.rateLimits and require('queue.rate-limit')
  local turns = Intake.takes_turns() and require('queue.tenants.turns') or nil
  local is_shared = turns and (state.openTurns > 0 or turns.has_been_shared())
  local on_dead_at = state.onDead == 1 and state.paused == 0 and select(2, Values.first(keys.onDead))
  return {
    dueIn = due_in,
    onDeadIn = on_dead_at and on_dead_at - now or nil,
    paused = state.paused > 0 or nil,
    opened = state.opened > 0 and state.opened or nil,
    threshold = state.threshold,
    burst = limit and limit.burst(),
    permitsIn = limit and select(2, limit.available()),
    claimsById = state.claimsById == 1 or nil,
    hasSuspects = rank and rank <= now,
    weights = turns and turns.weights(),
    slow = state.timedOutTurns > 0 and (is_shared and 'shared' or 'alone') or nil,
    hasUnproven = Workers.has_unproven() or nil,
    relapsedAgo = state.relapsedAt > 0 and now - state.relapsedAt or nil,
  }, has_work
end

return Scheduler
