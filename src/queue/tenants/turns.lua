-- Whose turn it is: first among the priorities, and then among the tenants that wait with that priority.
--
-- A tenant that has a message to run, and may run it, has a turn. Its score is the handler time that it has had for its
-- weight, and the lowest goes next. Turns are kept in nine rotations, one for each priority and standing:
--   healthy   its last run did not fail, or it has had none
--   failing   it met an outage
--   timedOut  its last run timed out, so a worker takes only so many of its messages
--
-- All are in one sorted set, ordered as text. A turn is its rotation, its score in 20 digits, and the tenant's name.

local Fields = require('storage.fields')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state = Partition.now, Group.state

local Turns = { PRIORITIES = { 'high', 'normal', 'low' } }
Turns.ALL = { 'healthy', 'failing', 'timedOut' }
Turns.NOT_TIMED_OUT = { 'healthy', 'failing' }

local RATIO = { high = 16, normal = 4, low = 1 }
local FIRST_COST = 10
-- A tenant is not alone for this long after another was served, since a quiet one may be back at any moment.
local COMPANY_LASTS = 10 * 60 * 1000
local PRIORITY = Fields.priority()

local stored = state.turns and cmsgpack.unpack(state.turns) or { cost = FIRST_COST, round = 0, sharedAt = 0 }
for _, priority in ipairs(Turns.PRIORITIES) do stored[priority] = setmetatable(stored[priority] or {}, PRIORITY) end

-- With the last tenant gone, no score is left that these could be compared with.
before_reply(function() state.turns = state.tenants > 0 and cmsgpack.pack(stored) or nil end)

local function count(turn, by)
  local priority, standing = string.match(turn, '^(%a+) (%a+)')
  stored[priority][standing] = stored[priority][standing] + by
  Group.count(standing == 'timedOut' and 'timedOutTurns' or 'openTurns', by)
end

function Turns.name(priority, standing, score, tenant)
  return string.format('%s %s %020.0f', priority, standing, score * 1000) .. tenant
end

-- Replaces one turn of a tenant with another. Either may be absent.
function Turns.replace(priority, old, old_weight, new, new_weight)
  if old then count(old, -call('ZREM', keys.turns, old)) end
  if new then count(new, call('ZADD', keys.turns, 0, new)) end
  stored[priority].weight = stored[priority].weight - (old and old_weight or 0) + (new and new_weight or 0)
end

-- The tenant and the score of the turn at an index of a rotation.
local function read(priority, standing, index)
  local rotation = priority .. ' ' .. standing .. ' '
  local turn = call('ZRANGE', keys.turns, '[' .. rotation, '+', 'BYLEX', 'LIMIT', index, 1)[1]
  return string.sub(turn, #rotation + 21), string.sub(turn, #rotation + 1, #rotation + 20) / 1000
end

-- The tenant with the lowest score among those of some standings, and that score.
function Turns.first(priority, standings)
  local tenant, lowest
  for _, standing in ipairs(standings) do
    if stored[priority][standing] > 0 then
      local name, score = read(priority, standing, 0)
      if not lowest or score < lowest then tenant, lowest = name, score end
    end
  end
  return tenant, lowest
end

-- The priority and the tenant of the turn at a place, from 0 to 1, among those of some standings.
function Turns.at(place, standings)
  local rotations, total = {}, 0
  for _, priority in ipairs(Turns.PRIORITIES) do
    for _, standing in ipairs(standings) do
      rotations[#rotations + 1] = { priority = priority, standing = standing, first = total }
      total = total + stored[priority][standing]
    end
  end
  local index = math.floor(place * total)
  for i = total > 0 and #rotations or 0, 1, -1 do
    local rotation = rotations[i]
    if index >= rotation.first then
      return rotation.priority, (read(rotation.priority, rotation.standing, index - rotation.first))
    end
  end
end

local function is_waiting(priority, standings)
  for _, standing in ipairs(standings) do
    if stored[priority][standing] > 0 then return true end
  end
  return false
end

-- The priority that is served next, if any has a turn, and its ratio as a fraction of that of the highest that has.
-- Each message puts its priority back by a part of a round, and one that has been idle starts in the present round.
function Turns.next_priority(standings)
  local best, earliest, highest
  for _, priority in ipairs(Turns.PRIORITIES) do
    if is_waiting(priority, standings) then
      local round = math.max(stored[priority].round, stored.round)
      if not best or round < earliest then best, earliest = priority, round end
      highest = highest or RATIO[priority]
    end
  end
  return best, best and RATIO[best] / highest
end

-- `used` is the handler time that the tenant had before these messages, and `cost` what each of them may take.
function Turns.note_served(tenant, priority, messages, used, cost)
  if tenant ~= (stored.lastTenant or tenant) then stored.sharedAt = now end
  stored.lastTenant = tenant
  local served = stored[priority]
  stored.round = math.max(served.round, stored.round)
  served.round = stored.round + messages / RATIO[priority]
  -- The level also rises with the work done. Otherwise a stream of new tenants could starve those that are waiting.
  served.level = math.max(served.level, used) + messages * cost / (served.weight + state.running + 1)
end

-- Whether more than one tenant has been served lately.
function Turns.has_been_shared()
  return now - stored.sharedAt < COMPANY_LASTS
end

local is_checked = {}

-- The handler time with which a tenant starts when it returns from idleness. It is never far behind the next turn.
function Turns.level(priority)
  local served = stored[priority]
  if not is_checked[priority] then
    local _, lowest = Turns.first(priority, Turns.NOT_TIMED_OUT)
    served.level, is_checked[priority] = math.min(served.level, (lowest or math.huge) + stored.cost), true
  end
  return served.level
end

-- The milliseconds that a message is expected to take, if nothing is known of its tenant.
function Turns.usual_cost()
  return stored.cost
end

function Turns.set_usual_cost(cost)
  stored.cost = cost
end

-- The weights of the tenants that have a turn, added up for each priority.
function Turns.weights()
  return { high = stored.high.weight, normal = stored.normal.weight, low = stored.low.weight }
end

return Turns
