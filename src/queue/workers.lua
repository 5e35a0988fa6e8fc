-- Workers and their leases.

local Fields = require('storage.fields')
local Group = require('storage.group')
local Partition = require('storage.partition')
local Values = require('storage.values')

local now, meta, state = Partition.now, Partition.meta, Group.state

local Workers = {}

local WORKER = Fields.worker()
local LONGEST_ABSENCE = 2000
local OUTAGE = 2000
local TIME_TO_RETURN = 3000
local SAME_CUT = 1000
local SWEEP_GAP = 400
local TIME_TO_PROVE = 15000

function Workers.all()
  local flat, workers = call('HGETALL', keys.workers), {}
  for i = 1, #flat, 2 do workers[flat[i]] = setmetatable(cjson.decode(flat[i + 1]), WORKER) end
  return workers
end

-- The worker that the request names, if the group has it.
function Workers.named()
  local worker = Values.get_json(keys.workers, request.worker)
  return worker and setmetatable(worker, WORKER)
end

-- The same, unless it has been given up, has since begun a later epoch, or has to begin one.
function Workers.caller()
  local worker = Workers.named()
  if worker and not worker.lost and not worker.recalled and worker.epoch == request.epoch then return worker end
end

-- Refuses a worker's calls until it has joined again, which is when it learns that it no longer holds a message.
function Workers.recall(name, ref)
  local worker = Values.get_json(keys.workers, name)
  worker.recalled = worker.recalled or {}
  table.insert(worker.recalled, ref)
  Values.set_json(keys.workers, name, worker)
end

-- Whether a message that a lost worker held has yet to run again, and so show that it was not the cause. One whose
-- tenant or key is held back may not run for long, and cannot kill a process meanwhile, so it is not waited for.
function Workers.has_unproven()
  local may_be_held = state.inLanes + state.pausedKeys > 0 and now - state.unprovenAt >= TIME_TO_PROVE
  return state.missing > 0 or (state.unproven > 0 and not may_be_held)
end

function Workers.new()
  return setmetatable({ seq = 0, holding = 0 }, WORKER)
end

function Workers.renew(worker, is_unlogged)
  worker.heard, worker.absent, worker.excused, worker.blameless = now, nil, nil, nil
  local write = is_unlogged and require('storage.unlogged').call or call
  write('HSET', keys.workers, request.worker, cjson.encode(worker))
end

-- An ACL or a proxy may hide subscriptions. Then the answer is nil, and leases alone decide.
function Workers.is_subscribed(name)
  local reply = redis.pcall('PUBSUB', 'NUMSUB', request.channels .. name)
  if not reply.err then return reply[2] > 0 end
end

-- If Redis restarted, or heard from nobody for a while, a silent worker may be alive, so each gets time to return.
-- `is_member` is false for a newcomer, which cannot tell an outage from a group whose workers are dead.
function Workers.excuse_outage(is_member, was_cut_off)
  local run = 'run:' .. request.run
  local restarted = state.run ~= run
  if restarted or now - state.heard > OUTAGE then
    -- A worker is excused only once, unless it was by a call that a stalled server ran late, with the wrong time.
    local is_anew = restarted or (is_member and meta.steppedAt > state.heard)
    for name, worker in pairs(Workers.all()) do
      if is_anew or (is_member and not worker.excused) then
        worker.heard, worker.absent, worker.excused = now, now + TIME_TO_RETURN, true
        worker.blameless = restarted or was_cut_off
        Values.set_json(keys.workers, name, worker)
      elseif not worker.excused and Workers.is_subscribed(name) ~= false then
        -- The clock may have stepped forward, which a newcomer cannot notice. A connected worker may still be alive.
        worker.heard, worker.excused = math.max(worker.heard, now - math.max(worker.lease - TIME_TO_RETURN, 0)), true
        Values.set_json(keys.workers, name, worker)
      end
    end
  end
  -- What is known of replicas was true of another server.
  if restarted then state.replicas, state.doubtUntil = 0, 0 end
  state.run, state.heard = run, now
end

-- A worker that was last heard at `since` has joined again after its connection broke. Those that have vanished
-- meanwhile were most likely cut off with it, however briefly, and get as long to return as after an outage.
function Workers.excuse_cut(since)
  if now - state.cutAt < SAME_CUT then return end
  state.cutAt = now
  for name, worker in pairs(Workers.all()) do
    local vanished = worker.absent or now
    if vanished > since and vanished <= now and not worker.lost and Workers.is_subscribed(name) == false then
      worker.absent = now + TIME_TO_RETURN
      Values.set_json(keys.workers, name, worker)
    end
  end
end

-- Gives up workers that are absent or silent. Returns their names, and the milliseconds until another may be.
function Workers.sweep()
  local lost, soonest = {}, nil
  if now - state.swept < SWEEP_GAP and now < state.sweepDue then return lost, state.sweepDue - now end
  state.missing = 0
  for name, worker in pairs(Workers.all()) do
    local deadline, changed = worker.heard + worker.lease, false
    if worker.seenOn == request.run and Workers.is_subscribed(name) == false then
      changed = not worker.absent
      worker.absent = worker.absent or now
      deadline = math.min(deadline, worker.absent + LONGEST_ABSENCE)
    elseif worker.absent and not worker.excused then
      worker.absent, changed = nil, true
    end
    if deadline <= now and not worker.lost then worker.lost, changed = true, true end
    if changed then Values.set_json(keys.workers, name, worker) end
    if worker.lost or worker.absent then state.missing = state.missing + 1 end
    if worker.lost then lost[#lost + 1] = name else soonest = math.min(soonest or deadline, deadline) end
  end
  state.swept, state.sweepDue = now, #lost > 0 and now or soonest or now
  return lost, soonest and soonest - now
end

return Workers
