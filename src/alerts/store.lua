-- What monitors share: who samples, the alerts that are firing, and how far each sink has got.

local Clock = require('storage.clock')
local FailingSinks = require('alerts.failing-sinks')
local Fields = require('storage.fields')
local Hash = require('storage.hash')
local Values = require('storage.values')

local wall = Clock.wall

local Monitor = {}

local state = Hash.open(keys.state, Fields.monitor())
if state.format > FORMAT then refuse('format ' .. state.format) end

-- Leases run on steady time, or a clock that was set back would leave alerts to a process that is gone.
local now = state.born > 0 and Clock.steady(state) or wall

local EVENTS_KEPT = 1000
local EVENT_LIFE = 24 * 60 * 60 * 1000

function Monitor.view()
  return {
    now = wall,
    lossAt = state.lossAt,
    alerts = call('HGETALL', keys.alerts),
    thresholds = call('HGETALL', keys.thresholds),
    failingSinks = FailingSinks.list(state, now),
  }
end

-- Queues an event for every sink.
local function announce(alert, change)
  state.seq = state.seq + 1
  alert.state, alert.at = change, wall
  call('ZADD', keys.events, state.seq, cjson.encode({ seq = state.seq, event = alert }))
  call('ZREMRANGEBYRANK', keys.events, 0, -EVENTS_KEPT - 1)
end

local function expire_events()
  while true do
    local oldest = call('ZRANGE', keys.events, 0, 0)[1]
    if not oldest or wall - cjson.decode(oldest).event.at < EVENT_LIFE then return end
    call('ZREM', keys.events, oldest)
  end
end

-- A monitor's regular call: takes or renews the lease if it can, and says what has changed.
-- `born` is when the state was created. A monitor that finds another time there knows that Redis has lost the state.
-- request: process, lease, sinks, born (of the state that it last saw), digest (of the view that it has),
--          remembered (that view's alerts and thresholds)
function Monitor.renew_leadership()
  if state.born == 0 then
    if request.born then
      -- Redis has lost the state. What was firing is put back, so that it resolves and does not fire twice.
      if not request.remembered then return { wiped = true } end
      for name, fields in pairs(request.remembered) do
        for field, json in pairs(fields) do
          if call('HEXISTS', keys[name], field) == 0 then call('HSET', keys[name], field, json) end
        end
      end
    end
    state.format, state.born = FORMAT, math.max(wall, (request.born or 0) + 1)
  end
  if request.born and request.born ~= state.born and state.lossAt == 0 then state.lossAt = state.born end

  if state.holder == request.process or now >= state.heldUntil then
    state.holder, state.heldUntil = request.process, now + request.lease
  end

  local behind = {}
  for _, sink in ipairs(request.sinks) do
    -- A new webhook starts after what any other has been sent. The field is never 0, which would read as absent.
    if state['next:' .. sink] == 0 then state['next:' .. sink] = math.max(state['next:' .. sink:match('^%a+')], 1) end
    if state['next:' .. sink] <= state.seq then behind[#behind + 1] = sink end
    if state['failures:' .. sink] > 0 then
      state['used:' .. sink] = math.max(state['used:' .. sink], now + request.lease)
    end
  end

  local view = Monitor.view()
  local digest = redis.sha1hex(cjson.encode({ view.lossAt, view.alerts, view.thresholds }))
  return {
    born = state.born,
    holds = state.holder == request.process,
    behind = behind,
    digest = digest,
    view = digest ~= request.digest and view or nil,
  }
end

-- Fires and resolves alerts. Only the holder of the lease may, and what is already so is not announced again.
-- request: process, firing (alerts), resolved (ids)
function Monitor.record()
  if state.holder ~= request.process then return end

  for _, id in ipairs(request.resolved) do
    local alert = Values.get_json(keys.alerts, id)
    if alert then
      call('HDEL', keys.alerts, id)
      announce(alert, 'resolved')
    end
  end
  for _, alert in ipairs(request.firing) do
    if call('HEXISTS', keys.alerts, alert.id) == 0 then
      Values.set_json(keys.alerts, alert.id, alert)
      announce(alert, 'firing')
    end
  end
  expire_events()
end

-- Notes what a sink has taken, and lends the caller its next events unless another process has them.
-- request: process, sink, lease, most, born and sent (the state and the last event of the caller's previous claim)
function Monitor.claim()
  if state.born == 0 then return end
  local sink = request.sink
  local due, claim, held_until = 'next:' .. sink, 'claim:' .. sink, 'until:' .. sink

  if request.sent and request.born == state.born then
    for _, field in ipairs({ due, 'next:' .. sink:match('^%a+') }) do
      state[field] = math.max(state[field], request.sent + 1)
    end
    FailingSinks.clear(state, sink)
  end
  if state[claim] ~= request.process and now < state[held_until] then return end

  expire_events()
  local events = call('ZRANGE', keys.events, state[due], '+inf', 'BYSCORE', 'LIMIT', 0, request.most)
  if #events == 0 and request.most > 0 then
    state[due] = state.seq + 1
    FailingSinks.clear(state, sink)
  end
  state[claim], state[held_until] = request.process, #events > 0 and now + request.lease or 0
  return { born = state.born, events = events }
end

function Monitor.note_failure()
  FailingSinks.note(state, now, request)
end

-- Gives up the lease and the claims of a process that is closing, so that the others need not wait for them to run out.
-- request: process, sinks
function Monitor.leave()
  if state.holder == request.process then state.holder, state.heldUntil = nil, 0 end
  for _, sink in ipairs(request.sinks) do
    if state['claim:' .. sink] == request.process then state['until:' .. sink] = 0 end
  end
end

-- Merges changes into the thresholds of one scope. A null removes one.
-- request: scope, changes
function Monitor.set_thresholds()
  local thresholds = Values.get_json(keys.thresholds, request.scope) or {}
  for name, value in pairs(request.changes) do
    if value == cjson.null then thresholds[name] = nil else thresholds[name] = value end
  end
  if next(thresholds) then
    Values.set_json(keys.thresholds, request.scope, thresholds)
  else
    call('HDEL', keys.thresholds, request.scope)
  end
end

-- Removes the thresholds of a deleted topic or group, and the histories that follow the monitor's own keys.
-- request: scopes, firstKey
function Monitor.forget()
  for _, scope in ipairs(request.scopes) do call('HDEL', keys.thresholds, scope) end
  for index = request.firstKey, #KEYS do call('UNLINK', KEYS[index]) end
end

-- Takes the details out of an alert of the request's topic, if it quotes a key, a tenant or an id. Such an alert may
-- also quote that message's error. Returns whether it changed.
local function unquote(alert)
  if alert.topic ~= request.topic or not string.find(alert.summary .. alert.action, '"', 1, true) then return false end
  local subject = alert.group and 'Group ' .. alert.group .. ' of ' .. alert.topic or 'Topic ' .. alert.topic
  alert.summary = subject .. ' raised the alert ' .. alert.kind .. '. An erase has removed its details.'
  alert.action = 'Look at the present state of the topic.'
  return true
end

-- One step of taking quotations out of a topic's stored alerts and events. It returns the event to go on after, if any.
-- request: topic, ids (of alerts), after
function Monitor.unquote()
  for _, id in ipairs(request.ids or {}) do
    local alert = Values.get_json(keys.alerts, id)
    if alert and unquote(alert) then Values.set_json(keys.alerts, id, alert) end
  end
  local after
  for _, json in ipairs(call('ZRANGE', keys.events, request.after + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 100)) do
    local queued = cjson.decode(json)
    if unquote(queued.event) then
      call('ZREM', keys.events, json)
      call('ZADD', keys.events, queued.seq, cjson.encode(queued))
    end
    after = queued.seq
  end
  return { after = after }
end

-- Adds points to histories. Their keys follow the monitor's own.
-- request: process, points (a list for each key), firstKey, most, life
function Monitor.append_history()
  if state.holder ~= request.process then return end

  for index, points in ipairs(request.points) do
    local key = KEYS[request.firstKey + index - 1]
    local length = call('RPUSH', key, unpack(points))
    if length > request.most then call('LTRIM', key, -request.most, -1) end
    call('PEXPIRE', key, request.life)
  end
end

return Monitor
