-- Removes what a group remembers of messages, keys and tenants, once their messages are gone.

local PausedKeys = require('queue.paused-keys')
local Removal = require('queue.removal')
local Settle = require('queue.settle')
local Tenants = require('queue.tenants.tenants')
local Waiting = require('queue.tenants.waiting')
local Entry = require('storage.entry')
local Group = require('storage.group')

local state = Group.state

local Traces = {}

local STEP = 200

-- All that a group keeps under the id of a message.
-- request: ids
function Traces.forget_ids()
  local handled = 0
  for _, id in ipairs(request.ids) do handled = handled + call('ZADD', keys.handledKeys, 'XX', 'CH', 0, id) end
  for _, id in ipairs(state.dropsUntil > 0 and request.ids or {}) do require('queue.jobs.results').remove(id) end
  if handled > 0 then Settle.expire_handled_keys(handled) end
end

-- Lifts the pause of a key, or of some of a tenant's keys. Returns whether that was all.
local function resume_keys(key, tenant)
  if state.pausedKeys == 0 then return true end
  if key then return PausedKeys.resume(Entry.queue_name(key, tenant)) end
  local prefix = 'key ' .. tenant .. '\255'
  local members = call('ZRANGE', keys.pausedKeys, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, 50)
  for _, member in ipairs(members) do PausedKeys.resume(string.sub(member, #'key ' + 1)) end
  return #members == 0
end

-- Clears the tenant's settings and breaker. Its empty record is deleted once no worker holds a message of the tenant's.
local function reset_tenant(name)
  local tenant = Tenants.get(name)
  if tenant.opened > 0 then Group.count('openBreakers', -1) end
  require('queue.breaker').close(tenant)
  tenant.weight, tenant.concurrency, tenant.rateLimit, tenant.paused = nil, nil, nil, nil
  tenant.grants, tenant.timedOut, tenant.retryAt = nil, nil, 0
  Tenants.place(tenant)
end

-- One step of forgetting a key or a tenant.
-- request: selector
function Traces.forget_address()
  local key, name = request.selector.key, request.selector.tenant
  local marks = state.removedWaiting
  -- The marks of erased messages keep their tenant's lanes, and so its name.
  if name then Waiting.drop_from_front(name, STEP, Removal.drop_marked) end
  local is_done = state.removedWaiting == marks and resume_keys(key, name)
  if is_done and not key then reset_tenant(name) end
  return { done = is_done }
end

return Traces
