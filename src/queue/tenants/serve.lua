-- Takes messages from the lanes, each in its tenant's turn.

local Breaker = require('queue.breaker')
local Fetch = require('queue.fetch')
local Records = require('queue.records')
local Lanes = require('queue.tenants.lanes')
local Limits = require('queue.tenants.limits')
local Running = require('queue.tenants.running')
local Tenants = require('queue.tenants.tenants')
local Turns = require('queue.tenants.turns')
local Waiting = require('queue.tenants.waiting')
local Clock = require('storage.clock')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state, taken = Partition.now, Group.state, Fetch.taken

local Serve = {}

-- A turn costs as much as several messages. So where handlers are quick, it is for this many milliseconds of them.
local TURN_LENGTH = 20
local LONGEST_TURN = 64
local FEWEST_TURNS = 8
local MOST_TURNS = 150
-- However much else a call has had to do, it gives this many turns, or this many messages.
local SURE_TURNS = 20
local SURE_MESSAGES = 100
local MOST_RESCORED = 20
-- How long a tenant leaves its room to a suspect of its own.
local TIME_FOR_SUSPECT = 100

-- Takes up to `most` messages from a place in one of a tenant's lanes, and returns how many it got.
local function take_from(tenant, priority, kind, place, most, note_of)
  local lane, refs, left = Lanes.name(tenant.name, priority, kind), {}, most
  local is_simple = note_of == Running.note and Running.is_ordinary(tenant) and state.outOfTurn + state.pausedKeys == 0

  local function accept(offered)
    local is_untouched = is_simple and not Records.any(offered)
    for i, ref in ipairs(offered) do
      local record = not (is_untouched and Fetch.add_untouched(ref)) and Records.get(ref)
      if not record or Fetch.add_in_turn(ref, record, note_of(tenant, record)) then refs[#refs + 1] = ref end
      if record and Records.is_suspect(record) then tenant.yieldsUntil, left = now + TIME_FOR_SUSPECT, 1 end
      left = Fetch.has_room() and left - 1 or 0
      if left == 0 then return i end
    end
    return #offered
  end

  local first
  repeat first = Lanes.take(lane, place, accept) until not first or left == 0
  tenant.shares[priority][kind] = first and Waiting.since(first)
  Running.add(tenant, priority, refs)
  return #refs
end

-- A message that has not failed makes the better probe. `kind` is given if it is for the group's breaker.
local function take_probe(tenant, priority, place, kind)
  return take_from(tenant, priority, tenant.shares[priority].fresh and 'fresh' or 'again', place, 1, function(_, record)
    local note = Running.note(tenant, record) or { turn = {} }
    note.probe, note.isFree, note.turn.isProbe = kind, Breaker.is_free(record), true
    return note
  end)
end

-- The oldest messages may be the very ones that are broken, so probes take turns between the newest and any other.
local function probe_tenant(tenant, priority)
  local place = tenant.probes % 2 == 0 and 1 or Breaker.place_of_probe(tenant.probes)
  local count = take_probe(tenant, priority, place)
  if count > 0 then
    tenant.probes = tenant.probes + 1
    Breaker.allow_probes(tenant, { 'backlog' })
  end
  return count
end

-- The two lanes take turns, so that neither new messages nor retries starve.
local function take_next(tenant, priority, most)
  local share = tenant.shares[priority]
  share.lastKind = share.again and (share.lastKind ~= 'again' or not share.fresh) and 'again' or 'fresh'
  return take_from(tenant, priority, share.lastKind, 0, most, Running.note)
end

local rescored = 0

-- The tenant whose turn it is. A stored score leaves out the time that its messages have run since, so it is checked.
local function next_tenant(priority, standings)
  local name, score = Turns.first(priority, standings)
  local tenant = Tenants.get(name)
  local is_stale = Tenants.score(tenant, tenant.shares[priority]) >= score + TURN_LENGTH
  if not is_stale or rescored == MOST_RESCORED then return tenant end
  rescored = rescored + 1
  Tenants.place(tenant)
end

-- Returns how many messages the tenant got.
local function give_turn(tenant, priority, most)
  local share, cost = tenant.shares[priority], Tenants.cost(tenant)
  -- A deploy may have lowered its limit since it was given its turn.
  local room, count = Limits.room(tenant), 0
  if room > 0 and Limits.is_open(tenant) then
    count = probe_tenant(tenant, priority)
  elseif room > 0 then
    count = take_next(tenant, priority, math.min(room, most, math.max(math.floor(TURN_LENGTH / cost), 1)))
  end
  -- A tenant that timed out saves up no handler time while workers have no slot for it.
  if tenant.timedOut then share.used = math.max(share.used, Turns.level(priority)) end
  Turns.note_served(tenant.name, priority, count, share.used, cost)
  Tenants.place(tenant)
  return count
end

-- Takes messages until the call has `want` of them.
-- demand: slowRoom (how many it accepts from tenants whose last run timed out), singly (one message in each turn)
function Serve.many(want, demand, is_sorting)
  local slow_room = demand.slowRoom or 0
  local longest = demand.singly and 1 or math.min(want / FEWEST_TURNS, LONGEST_TURN)
  for turn = 1, MOST_TURNS do
    -- Sorting must stay ahead. If lanes were emptied as fast as they fill, the end of the backlog would never be seen.
    if turn > SURE_TURNS + rescored and (is_sorting or Tenants.budget() <= 0) then return end
    if #taken >= SURE_MESSAGES and Clock.is_late() then return end
    local standings = slow_room > 0 and Turns.ALL or Turns.NOT_TIMED_OUT
    local priority, part = Turns.next_priority(standings)
    if not priority or #taken >= want or not Fetch.has_room() then return end
    local tenant = next_tenant(priority, standings)
    if tenant then
      local is_slow = tenant.timedOut
      local most = math.min(want - #taken, math.ceil(longest * part), is_slow and slow_room or math.huge)
      local count = give_turn(tenant, priority, most)
      if is_slow then slow_room = slow_room - count end
    end
  end
end

-- Takes a probe for the group's breaker, and returns whether it found one to take. Most are from a tenant that has not
-- failed, if there is one. They do not go by handler time, of which a tenant that refuses at once would always have
-- least.
function Serve.probe(kind)
  local place = Breaker.place_of_probe(state.probes)
  local priority, name = Turns.at(place, (kind == 'newest' or state.probes % 3 < 2) and { 'healthy' } or {})
  if not name then priority, name = Turns.at(place, Turns.ALL) end
  if not name then return false end
  local tenant = Tenants.get(name)
  if Limits.room(tenant) > 0 then take_probe(tenant, priority, kind == 'newest' and 1 or place, kind) end
  Tenants.place(tenant)
  return true
end

return Serve
