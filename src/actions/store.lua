-- The record of what operators did. `order` has the time at which each action started, `actions` its JSON, and
-- `heartbeats` the time at which each unfinished one was last saved by its own process.

local Clock = require('storage.clock')
local Values = require('storage.values')

local Actions = {}

local MOST_KEPT = 1000

-- Adds an action or brings it up to date, and forgets the oldest. If what is stored is not the JSON that the caller
-- `replaces`, it changes nothing and returns what is stored.
-- request: id, json, replaces, isRunning (absent unless the caller is the action's own process)
function Actions.record()
  local stored = call('HGET', keys.actions, request.id)
  if stored and stored ~= request.replaces then return { stored = stored } end

  -- Some servers give the time only to the millisecond, and two actions with one score would have no order.
  local time = Clock.microseconds
  time = time + call('ZCOUNT', keys.order, Values.digits(time), Values.digits(time + 999))
  call('ZADD', keys.order, 'NX', Values.digits(time), request.id)
  call('HSET', keys.actions, request.id, request.json)
  if request.isRunning then call('HSET', keys.heartbeats, request.id, Values.digits(Clock.wall)) end
  if request.isRunning == false then call('HDEL', keys.heartbeats, request.id) end

  for _, id in ipairs(call('ZRANGE', keys.order, 0, -MOST_KEPT - 1)) do
    call('ZREM', keys.order, id)
    call('HDEL', keys.actions, id)
    call('HDEL', keys.heartbeats, id)
  end
  return {}
end

-- A page of actions, newest first, and the server's time.
-- request: before (in microseconds)
function Actions.read()
  local page, before = {}, '(' .. request.before
  local rows = call('ZRANGE', keys.order, before, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 100, 'WITHSCORES')
  for i = 1, #rows, 2 do
    local id = rows[i]
    page[#page + 1] = {
      id = id, microseconds = rows[i + 1], json = call('HGET', keys.actions, id),
      heardAt = tonumber(call('HGET', keys.heartbeats, id)),
    }
  end
  return { page = page, now = Clock.wall }
end

return Actions
