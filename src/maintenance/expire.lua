-- A group's maintenance.

local Intake = require('queue.intake')
local Letters = require('queue.letters')
local Settle = require('queue.settle')
local Clock = require('storage.clock')
local Group = require('storage.group')
local Position = require('storage.position')

local wall, state, group = Clock.wall, Group.state, Group.name

local Expire = {}

local DISCARDS_KEPT = 7 * 24 * 60 * 60 * 1000
local STEP = 200
local STEP_BYTES = 2 * 1024 * 1024

-- One bounded step of a group's maintenance: expires discards, idempotency keys and idle tenants, and moves pending
-- entries that hold back trimming into the group's own store. It also takes over what other consumers have abandoned,
-- and frees the keys that letters hold once order is no longer strict.
-- request: offloadBefore
function Expire.step()
  Position.unread()
  local done = Settle.expire_handled_keys(5 * STEP)

  local expired = call('ZRANGE', keys.discarded, '-inf', (wall - DISCARDS_KEPT) * 1000, 'BYSCORE', 'LIMIT', 0, STEP)
  for _, ref in ipairs(expired) do Letters.delete(ref) end
  done = done and #expired < STEP

  if state.tenants > 0 then done = require('queue.tenants.tenants').expire(STEP) and done end
  -- After a loss, nothing is known of the group's order until a worker has joined.
  if state.strict == 0 and state.lease > 0 then done = Letters.release_keys(STEP) and done end

  if state.resultBytes > 0 then done = require('queue.jobs.results').expire(3 * STEP) and done end
  if state.onDead == 0 and state.lease > 0 and call('EXISTS', keys.onDead) == 1 then
    done = require('queue.jobs.on-dead').abandon(STEP) and done
  end

  if state.shared == 1 and not state.inherit and not state.ordering and state.lease > 0 then
    for _, consumer in ipairs(call('XPENDING', keys.log, group)[4] or {}) do
      if done and consumer[1] ~= Group.CONSUMER then done = Intake.take_abandoned(consumer[1]) == 0 end
    end
  end

  -- What an adopted group has pending is not Ackline's until it has been inherited.
  local offloaded = 0
  if request.offloadBefore and not state.inherit then
    local last = request.offloadBefore == '+' and '+' or '(' .. request.offloadBefore
    offloaded = require('queue.offload').oldest(last, STEP, STEP_BYTES)
  end

  return { done = done, offloaded = offloaded, usage = Group.usage() }
end

return Expire
