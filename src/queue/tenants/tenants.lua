-- Tenants' records. Messages with no tenant form the tenant whose name is empty.
--
-- Whoever changes a record calls `Tenants.place`. Records are saved when the script ends, and one that is no longer
-- needed is deleted then.

local Limits = require('queue.tenants.limits')
local Turns = require('queue.tenants.turns')
local Clock = require('storage.clock')
local Fields = require('storage.fields')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, meta = Partition.now, Partition.meta

local Tenants = {}

local TENANT, SHARE = Fields.tenant(), Fields.share()
-- What a record takes beside its own bytes, with its turn and the fields of its lanes.
local TENANT_OVERHEAD = 512
-- A deploy may lift the limit that a tenant is waiting for.
local LONGEST_WAIT = 60000
-- A tenant with no message left is remembered as failing for this long, so that its next messages add to the count.
local FAILURES_LAST = 60000
-- One that is paused or has its breaker open is listed for operators even with nothing waiting, behind all the others.
local LISTED_LAST = 2 ^ 50
local MOST_LOADED = 200

local tenants, stored, loaded = {}, {}, 0

-- How many more records this call can afford to load. Each costs as much as several messages.
function Tenants.budget()
  return Clock.is_late() and 0 or MOST_LOADED - loaded
end

local function decode(name, packed)
  local tenant = setmetatable(packed and cmsgpack.unpack(packed) or { shares = {} }, TENANT)
  for _, share in pairs(tenant.shares) do
    setmetatable(share, SHARE)
    share.heldFor = share.heldFor + share.running * (now - tenant.at)
  end
  tenant.name, tenant.at = name, now
  return tenant
end

-- A record that is only looked at.
function Tenants.read(name)
  return decode(name, call('HGET', keys.tenants, name))
end

function Tenants.get(name)
  if not tenants[name] then
    stored[name] = call('HGET', keys.tenants, name)
    tenants[name], loaded = decode(name, stored[name]), loaded + 1
    if not stored[name] then Group.count('tenants', 1) end
  end
  return tenants[name]
end

-- What the tenant has with one priority.
function Tenants.share(tenant, priority)
  tenant.shares[priority] = tenant.shares[priority] or setmetatable({}, SHARE)
  return tenant.shares[priority]
end

function Tenants.cost(tenant)
  return tenant.cost or Turns.usual_cost()
end

-- Messages that are still running count for what they are expected to take, or have taken if that is more.
function Tenants.score(tenant, share)
  return share.used + math.max(share.running * Tenants.cost(tenant), share.heldFor) / (tenant.weight or 1)
end

local function standing_of(tenant)
  return tenant.timedOut and 'timedOut' or tenant.failures > 0 and 'failing' or 'healthy'
end

local function update_turn(tenant, priority, share, has_turn)
  local turn
  if has_turn then
    local standing = standing_of(tenant)
    -- A tenant saves up no handler time while it has no turn. A probe is not put off by the time that failures took.
    if not share.turn or standing ~= share.standing then
      share.used = math.max(Limits.is_open(tenant) and 0 or share.used, Turns.level(priority))
    end
    turn, share.standing = Turns.name(priority, standing, Tenants.score(tenant, share), tenant.name), standing
  end
  local weight = tenant.weight or 1
  if turn == share.turn and weight == share.weight then return end
  Turns.replace(priority, share.turn, share.weight, turn, weight)
  share.turn, share.weight = turn, weight
end

-- Gives the tenant a score in a sorted set, or takes it out. The record's `field` saves asking what it has now.
local function set_score(key, tenant, field, score)
  if score == tenant[field] then return end
  if score then call('ZADD', key, score, tenant.name) else call('ZREM', key, tenant.name) end
  tenant[field] = score
end

-- Brings a tenant's turns, its timer and its place in the operators' list up to date with its record.
function Tenants.place(tenant)
  local room, _, look_again_at = Limits.room(tenant)
  local oldest
  for priority, share in pairs(tenant.shares) do
    local is_waiting = share.fresh or share.again
    if is_waiting then oldest = math.min(oldest or math.huge, share.fresh or math.huge, share.again or math.huge) end
    update_turn(tenant, priority, share, is_waiting and room > 0)
  end
  local wakes_at = oldest and look_again_at and math.min(look_again_at, now + LONGEST_WAIT)
  set_score(keys.tenantTimers, tenant, 'wakesAt', wakes_at)
  set_score(keys.tenantAges, tenant, 'listedAt', oldest or (tenant.paused or tenant.opened > 0) and LISTED_LAST or nil)
end

local function visit_due(key, time, most, visit)
  local names = call('ZRANGE', key, '-inf', time, 'BYSCORE', 'LIMIT', 0, most)
  for _, name in ipairs(names) do visit(Tenants.get(name)) end
  return #names < most
end

-- Looks again at some of the tenants whose timers end by a time.
function Tenants.wake(time, most)
  visit_due(keys.tenantTimers, time, most, Tenants.place)
end

-- Loads some of the records whose time is up, which is enough to have them deleted. Returns whether that was all.
function Tenants.expire(most)
  return visit_due(keys.tenantExpiry, now, most, function() end)
end

-- Until when the record has to be kept, because a blank one would be treated differently.
local function needed_until(tenant)
  for priority, share in pairs(tenant.shares) do
    if not share.fresh and not share.again and share.running == 0 then tenant.shares[priority] = nil end
  end
  local starts_count_until = Limits.forget_old_starts(tenant)
  if next(tenant.shares) or tenant.paused or tenant.weight or tenant.concurrency or tenant.rateLimit then
    return math.huge
  end
  return math.max(starts_count_until, tenant.retryAt + (standing_of(tenant) == 'healthy' and 0 or FAILURES_LAST))
end

local function save(name, tenant)
  local time, packed = needed_until(tenant), nil
  set_score(keys.tenantExpiry, tenant, 'expiresAt', time > now and time < math.huge and time or nil)
  if time > now then
    tenant.name = nil
    packed = cmsgpack.pack(tenant)
    call('HSET', keys.tenants, name, packed)
  else
    set_score(keys.tenantAges, tenant, 'listedAt', nil)
    if tenant.opened > 0 then Group.count('openBreakers', -1) end
    call('HDEL', keys.tenants, name)
    Group.count('tenants', -1)
  end
  local function size_of(record) return record and #record + 4 * #name + TENANT_OVERHEAD or 0 end
  local growth = size_of(packed) - size_of(stored[name])
  Group.charge('backlogBytes', growth)
  Group.count('tenantBytes', growth)
  meta.tenantBytes = meta.tenantBytes + growth
end

before_reply(function()
  for name, tenant in pairs(tenants) do save(name, tenant) end
end)

return Tenants
