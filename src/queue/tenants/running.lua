-- What tenants have running, and what becomes of it.
--
-- The hash `running` maps the ref of each such message to a ticket: when it was taken, its priority, whether a rate
-- limit is waiting to hear that it has started, and its tenant. So its place is given back even if its worker dies.

local Breaker = require('queue.breaker')
local Limits = require('queue.tenants.limits')
local Tenants = require('queue.tenants.tenants')
local Turns = require('queue.tenants.turns')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state = Partition.now, Group.state

local Running = {}

-- Handlers that take no time at all still take turns.
local SMALLEST_COST = 0.02
-- How far one run moves the expected cost toward its own.
local LEARNING_RATE = 0.2

-- Whether a worker needs to know nothing of the tenant.
function Running.is_ordinary(tenant)
  return not (Limits.rates(tenant) or tenant.timedOut or tenant.failures > 0)
end

-- What a worker must know of the tenant's next message, if anything.
function Running.note(tenant, record)
  if Running.is_ordinary(tenant) then return nil end
  local turn = { isSlow = tenant.timedOut, isFailing = tenant.failures > 0 or nil }
  if Limits.rates(tenant) then turn.isLimited, turn.batchSize = true, record.batchSize end
  return { turn = turn }
end

-- The caller places the tenant.
function Running.add(tenant, priority, refs)
  if #refs == 0 then return end
  local share, is_starting = Tenants.share(tenant, priority), Limits.rates(tenant) ~= nil
  local ticket, tickets = cmsgpack.pack(now, priority, is_starting, tenant.name), {}
  for i, ref in ipairs(refs) do tickets[2 * i - 1], tickets[2 * i] = ref, ticket end
  call('HSET', keys.running, unpack(tickets))
  share.running, tenant.running = share.running + #refs, tenant.running + #refs
  if is_starting then tenant.starting = tenant.starting + #refs end
  Group.count('running', #refs)
end

function Running.has(ref)
  return call('HEXISTS', keys.running, ref) == 1
end

local function stop_waiting_for_start(tenant, count, has_started)
  tenant.starting = tenant.starting - count
  if has_started then Limits.note_starts(tenant, count) end
end

function Running.started(refs)
  local tenants = {}
  for i, ticket in ipairs(call('HMGET', keys.running, unpack(refs))) do
    local taken_at, priority, is_starting, name = cmsgpack.unpack(ticket or '')
    if is_starting then
      tenants[name] = Tenants.get(name)
      stop_waiting_for_start(tenants[name], 1, true)
      call('HSET', keys.running, refs[i], cmsgpack.pack(taken_at, priority, false, name))
    end
  end
  for _, tenant in pairs(tenants) do Tenants.place(tenant) end
end

local function charge(tenant, share, count, time)
  local cost, rate = math.max(time / count, SMALLEST_COST), 1 - (1 - LEARNING_RATE) ^ count
  share.used = share.used + count * cost / (tenant.weight or 1)
  tenant.cost = tenant.cost and tenant.cost + (cost - tenant.cost) * rate or cost
  Turns.set_usual_cost(Turns.usual_cost() + (cost - Turns.usual_cost()) * rate)
end

-- Gives back the places of those refs that have one. `times` has the milliseconds that each ran, if they are known, and
-- `on_end` is called with each tenant.
local function release(refs, has_started, times, on_end)
  local counts, totals = {}, {}
  for i, ticket in ipairs(call('HMGET', keys.running, unpack(refs))) do
    if ticket then
      counts[ticket] = (counts[ticket] or 0) + 1
      totals[ticket] = (totals[ticket] or 0) + (times and times[i] or 0)
    end
  end
  if not next(counts) then return end
  Group.count('running', -call('HDEL', keys.running, unpack(refs)))

  for ticket, count in pairs(counts) do
    local taken_at, priority, is_starting, name = cmsgpack.unpack(ticket)
    local tenant = Tenants.get(name)
    local share = tenant.shares[priority]
    share.running, tenant.running = share.running - count, tenant.running - count
    share.heldFor = share.heldFor - count * (now - taken_at)
    if is_starting then stop_waiting_for_start(tenant, count, has_started) end
    if times then charge(tenant, share, count, totals[ticket]) end
    if on_end then on_end(tenant) end
    Tenants.place(tenant)
  end
end

function Running.handled(refs, times)
  release(refs, true, times, function(tenant)
    if tenant.opened > 0 then Group.count('openBreakers', -1) end
    Breaker.close(tenant)
    tenant.timedOut = nil
  end)
end

-- Messages with no tenant need a breaker of their own only among tenants. Alone, they have the group's.
local function count_outage(tenant, failure)
  -- Successes are stored first, so one in the same call may really have come later.
  if tenant.opened > 0 or tenant.succeededAt == now or not Breaker.is_enabled() then return end
  if Breaker.count_failure(tenant, failure) and (tenant.name ~= '' or state.tenants > 1 or Turns.has_been_shared()) then
    Breaker.open(tenant)
    Group.count('openBreakers', 1)
  end
end

-- run: ref, kind, unavailable, time, isTimeout and, if it met an outage, `outage` with what queue.breaker takes of a
-- failure
function Running.failed(run, retry_at)
  release({ run.ref }, true, run.time and { run.time }, function(tenant)
    tenant.timedOut, tenant.retryAt = run.isTimeout, math.max(tenant.retryAt, retry_at or now)
    if run.outage then count_outage(tenant, run.outage) end
    -- A probe that has not shown whether the tenant is back is replaced at once.
    if tenant.opened > 0 and run.kind ~= 'retry' and not run.unavailable then tenant.backlogProbeAt = now end
  end)
end

-- These count against no rate, and say nothing of whether their tenants are back. They do cost a turn, or a tenant with
-- only such messages would always be next.
function Running.filtered(refs, times)
  release(refs, false, times, function(tenant)
    if tenant.opened > 0 then tenant.backlogProbeAt = now end
  end)
end

-- These were handed back. If any of them had started, the worker has reported that already.
function Running.returned(refs)
  release(refs, false)
end

-- Their worker is gone, and may have started them.
function Running.lost(refs)
  release(refs, true)
end

return Running
