-- Breakers. Partition 0 keeps the group's for all, and workers bring it the evidence from the others. Each tenant has
-- one too. A `breaker` is the group's state or a tenant's record, which have the same fields for it.

local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state = Partition.now, Group.state

local Breaker = {}

local FIRST_GAP = 250
-- With no success for this long, the dependency may be down after all, so every failure counts again.
local FAULT_LAPSES = 60000
-- Some tenants are always down. So the group's breaker needs this many times its threshold of them, up to a limit.
local TENANTS_PER_FAILURE = 5
local MOST_TENANTS = 500
local DIGEST_LENGTH = 8
-- The fractional parts of this number's multiples spread evenly between 0 and 1, however few of them are taken.
local GOLDEN_RATIO = 0.6180339887

function Breaker.is_enabled()
  return state.threshold > 0 and state.draining == 0
end

function Breaker.open(breaker)
  breaker.opened, breaker.probeGap = now, math.min(FIRST_GAP, state.longestGap)
  breaker.backlogProbeAt = now + breaker.probeGap
end

function Breaker.close(breaker)
  breaker.opened, breaker.succeededAt, breaker.failures, breaker.streak, breaker.streakKey = 0, now, 0, 0, nil
end

-- A message that failed, saw a success, and fails again is at fault itself.
local function is_own_fault(breaker, failure)
  return (failure.failedAt or now) < breaker.succeededAt
end

local function have_faults_lapsed(breaker)
  return now - breaker.succeededAt >= FAULT_LAPSES
end

-- A failure has the message's key and, unless it is its first, the time of its first. Returns whether the breaker
-- should open.
function Breaker.count_failure(breaker, failure)
  local digest = redis.sha1hex(failure.key)
  breaker.streakKey = (breaker.failures == 0 or digest == breaker.streakKey) and digest or 'many'
  breaker.failures = breaker.failures + 1
  if not is_own_fault(breaker, failure) then breaker.streak = breaker.streak + 1 end
  local counted = have_faults_lapsed(breaker) and breaker.failures or breaker.streak
  return counted >= state.threshold and breaker.streakKey == 'many'
end

-- A tenant counts once toward the group's breaker, however often it fails.
local function count_tenant(breaker, failure)
  if is_own_fault(breaker, failure) and not have_faults_lapsed(breaker) then return false end
  local digest = string.sub(redis.sha1hex(failure.tenant), 1, DIGEST_LENGTH - 1) .. ' '
  local listed = state.failingTenants or ''
  if not string.find(listed, digest, 1, true) then state.failingTenants = listed .. digest end
  return #state.failingTenants / DIGEST_LENGTH >= math.min(TENANTS_PER_FAILURE * state.threshold, MOST_TENANTS)
end

function Breaker.group_succeeded()
  if state.opened > 0 then Partition.notify() end
  Breaker.close(state)
  state.failingTenants = nil
end

-- A failure also has the message's tenant, if it has one.
function Breaker.group_failed(failures)
  if state.opened > 0 or not Breaker.is_enabled() then return end
  for _, failure in ipairs(failures) do
    local count = failure.tenant and count_tenant or Breaker.count_failure
    if count(state, failure) then
      Breaker.open(state)
      state.newestProbeAt = now
      return
    end
  end
end

-- There are two kinds of probe, 'newest' and 'backlog', each with a timer of its own. So a message that arrives in a
-- quiet group is tried at once, however many failing ones take turns behind it. A tenant has only the second timer.
--
-- Returns the set of those of the `wanted` kinds that the caller may send, and the milliseconds until it may send
-- another of them.
function Breaker.allow_probes(breaker, wanted)
  local allowed, wait = {}, nil
  for _, kind in ipairs(wanted) do
    local timer = kind .. 'ProbeAt'
    if now >= breaker[timer] then
      breaker.probeGap = math.min(2 * breaker.probeGap, state.longestGap)
      breaker[timer], allowed[kind] = now + breaker.probeGap, true
    else
      wait = math.min(wait or math.huge, breaker[timer] - now)
    end
  end
  return allowed, wait
end

-- Where in the backlog the probe with this number is drawn, from 0 to 1.
function Breaker.place_of_probe(number)
  return number * GOLDEN_RATIO % 1
end

-- Whether the message can fail as a probe without using an attempt.
function Breaker.is_free(record)
  return now - (record.probedAt or now) < state.maxOutage
end

return Breaker
