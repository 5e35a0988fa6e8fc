-- Where a group's messages wait. No other module touches these keys.
--
-- A message that has been read, and is neither settled nor with a worker, is in exactly one of six places:
--   ready      a list of those that may run now
--   lanes      those that may run in their tenant's turn, which queue.tenants.lanes keeps
--   retries    those that are parked until a time
--   suspects   those that may have killed their process; see queue.suspects
--   blocked    behind another message, in the queue of its order key or of its idempotency key
--   paused     with an order key that an operator has paused, which queue.paused-keys keeps
--
-- When order is turned on, a message may land behind another in its key's queue while it is also ready, parked or
-- running. It is then marked as out of turn, until it is next taken and becomes blocked, or until its turn comes.

local KeyQueues = require('queue.key-queues')
local Group = require('storage.group')
local Partition = require('storage.partition')
local Values = require('storage.values')

local now, state = Partition.now, Group.state

local Queue = {}

-- What a pending entry in the stream takes, with a place in the list or a node in a key's queue.
local READY_BYTES = 96
local BLOCKED_BYTES = 192

local BY_KEY = { hash = keys.keyQueues, lengths = keys.queueLengths }
local BY_IDEMPOTENCY = { hash = keys.idempotencyQueues }

local ready = call('LLEN', keys.ready)

before_reply(function()
  if ready == state.ready then return end
  Group.charge('backlogBytes', (ready - state.ready) * READY_BYTES)
  state.ready = ready
end)

local function count_blocked(count)
  Group.count('blocked', count)
  Group.charge('backlogBytes', count * BLOCKED_BYTES)
end

Queue.count_blocked = count_blocked

-- Ready

function Queue.ready()
  return ready
end

function Queue.push(refs)
  if #refs > 0 then ready = call('RPUSH', keys.ready, unpack(refs)) end
end

function Queue.push_front(ref)
  ready = call('LPUSH', keys.ready, ref)
end

-- Offers up to `count` ready refs to `accept`, which returns how many it has dealt with.
function Queue.take_ready(count, accept)
  if count <= 0 or ready == 0 then return end
  local done = accept(call('LRANGE', keys.ready, 0, count - 1))
  if done > 0 then call('LTRIM', keys.ready, done, -1) end
  ready = ready - done
end

-- The ready refs from an index, counted from 0, to the end.
function Queue.ready_from(index)
  return call('LRANGE', keys.ready, index, -1)
end

-- Takes the ready ref at an index. A list cannot close a gap cheaply, so a later ref fills it. That is never one of the
-- last `kept`, where a probe looks for the newest.
function Queue.take_ready_at(index, kept)
  local ref = call('LRANGE', keys.ready, index, index)[1]
  local tail = call('LRANGE', keys.ready, math.max(index, ready - kept - 1), -1)
  call('LSET', keys.ready, index, tail[1])
  call('LTRIM', keys.ready, 0, -#tail - 1)
  if #tail > 1 then call('RPUSH', keys.ready, unpack(tail, 2)) end
  ready = ready - 1
  return ref
end

-- Retries

-- When the first retry is due: false if there is none, and nil until that has been looked up.
local next_retry

function Queue.park(ref, time)
  next_retry = nil
  call('ZADD', keys.retries, time, ref)
end

function Queue.next_retry()
  if next_retry == nil then next_retry = select(2, Values.first(keys.retries)) or false end
  return next_retry or nil
end

-- As `take_ready`, for retries that are due.
function Queue.take_due(count, accept)
  if count <= 0 or (Queue.next_retry() or math.huge) > now then return end
  local done = accept(call('ZRANGE', keys.retries, '-inf', now, 'BYSCORE', 'LIMIT', 0, count))
  if done > 0 then call('ZREMRANGEBYRANK', keys.retries, 0, done - 1) end
  next_retry = nil
end

-- Some of the retries that are due last, which are the likeliest to have failed most often.
function Queue.last_retries(count)
  return call('ZRANGE', keys.retries, 0, count - 1, 'REV')
end

-- When a ref is due, if it is among the retries.
function Queue.retry_time(ref)
  return tonumber(call('ZSCORE', keys.retries, ref))
end

-- Makes some of the retries due now.
function Queue.skip_waits(count)
  for _, ref in ipairs(call('ZRANGE', keys.retries, now + 1, '+inf', 'BYSCORE', 'LIMIT', 0, count)) do
    Queue.park(ref, now)
  end
end

-- Suspects

function Queue.add_suspect(ref, rank)
  call('ZADD', keys.suspects, rank, ref)
end

-- The suspect with the lowest rank, and that rank.
function Queue.first_suspect()
  return Values.first(keys.suspects)
end

-- Takes a ref out of the retries or the suspects. Returns whether it was there.
function Queue.withdraw(ref)
  next_retry = nil
  return call('ZREM', keys.retries, ref) + call('ZREM', keys.suspects, ref) > 0
end

-- Order keys and idempotency keys

-- Puts each ref at the back of its key's queue. Returns the set of those that are blocked.
function Queue.join(refs, names)
  local waiting, blocked = KeyQueues.join(BY_KEY, refs, names)
  count_blocked(blocked)
  return waiting
end

function Queue.has_joined(ref)
  return call('HEXISTS', keys.keyQueues, ref) == 1
end

function Queue.has_claimed(ref)
  return call('HEXISTS', keys.idempotencyQueues, ref) == 1
end

-- Lets a dead letter hold the key of the message that it was made from. Returns whether the key was its to pass.
function Queue.pass_key(ref, letter_ref)
  return call('HEXISTS', keys.keyQueues, '!' .. ref) == 0 and KeyQueues.replace_first(BY_KEY, ref, letter_ref)
end

-- Lets a dead letter hold a key that no message is waiting for. Returns whether it does.
function Queue.take_free_key(letter_ref, name)
  return not KeyQueues.get(BY_KEY, name) and not Queue.join({ letter_ref }, { name })[letter_ref]
end

-- Puts a ref in the queue of an idempotency key, unless it is there already. Returns whether it may run.
function Queue.claim(ref, name)
  if Queue.has_claimed(ref) then return true end
  local _, blocked = KeyQueues.join(BY_IDEMPOTENCY, { ref }, { name })
  count_blocked(blocked)
  return blocked == 0
end

-- As `join`, for refs that are in some other place already, and stay there.
function Queue.join_out_of_turn(refs, names)
  for ref in pairs(KeyQueues.join(BY_KEY, refs, names)) do
    call('HSET', keys.keyQueues, '!' .. ref, 'waiting')
    Group.count('outOfTurn', 1)
  end
end

-- Removes a ref's mark, and returns it: 'waiting', 'ended' or nothing.
local function unmark(ref)
  local mark = call('HGET', keys.keyQueues, '!' .. ref)
  if mark then Group.count('outOfTurn', -call('HDEL', keys.keyQueues, '!' .. ref)) end
  return mark
end

local function leave(queues, refs, time)
  local firsts, nodes = KeyQueues.leave(queues, refs)
  count_blocked(-#firsts)
  if not time then Queue.push(firsts) end
  for i = 1, time and #firsts or 0 do Queue.park(firsts[i], time) end
  return nodes
end

-- A message that ends out of turn cannot leave the middle of its queue, so it is passed over when its turn comes.
local function leave_marked(ref)
  if call('HEXISTS', keys.keyQueues, '!' .. ref) == 1 then return call('HSET', keys.keyQueues, '!' .. ref, 'ended') end
  local mark
  repeat
    ref = KeyQueues.leave(BY_KEY, { ref })[1]
    mark = ref and unmark(ref)
  until mark ~= 'ended'
  if ref and not mark then
    count_blocked(-1)
    Queue.push({ ref })
  end
end

-- Blocks a message that was about to run out of turn, and returns whether it did.
function Queue.block_if_out_of_turn(ref)
  if state.outOfTurn == 0 or not unmark(ref) then return false end
  count_blocked(1)
  -- It gives up its idempotency key meanwhile, since the message in front of it may be waiting for that.
  leave(BY_IDEMPOTENCY, { ref })
  return true
end

-- Lets the followers of messages that have ended go on, at once or at a time. Returns the idempotency keys that those
-- messages had.
function Queue.release(refs, time)
  if state.outOfTurn == 0 then
    leave(BY_KEY, refs, time)
  else
    for _, ref in ipairs(refs) do leave_marked(ref) end
  end
  local names = {}
  for _, node in ipairs(leave(BY_IDEMPOTENCY, refs)) do
    names[#names + 1] = node and KeyQueues.name_in(node) or nil
  end
  return names
end

-- For operators

function Queue.counts()
  local retrying, suspects = call('ZCARD', keys.retries), call('ZCARD', keys.suspects)
  local waiting = ready + state.inLanes - state.removedWaiting
  return { ready = waiting, retrying = retrying, suspects = suspects, blocked = state.blocked }
end

-- The name of the key queue that a ref is in, if any, and the ref behind it there.
function Queue.key_of(ref)
  return KeyQueues.node_of(BY_KEY, ref)
end

-- A key's queue, as KeyQueues.get gives it.
function Queue.of_key(name)
  return KeyQueues.get(BY_KEY, name)
end

-- The names of some of the longest key queues.
function Queue.longest(count)
  return call('ZRANGE', keys.queueLengths, 0, count - 1, 'REV')
end

local function is_behind(queues, ref)
  local name = KeyQueues.node_of(queues, ref)
  return name and KeyQueues.get(queues, name).first ~= ref
end

-- The kind of queue in which a ref is blocked, if it is.
local function blocked_in(ref)
  if is_behind(BY_KEY, ref) and call('HEXISTS', keys.keyQueues, '!' .. ref) == 0 then return BY_KEY end
  return is_behind(BY_IDEMPOTENCY, ref) and BY_IDEMPOTENCY
end

function Queue.is_blocked(ref)
  return state.blocked > 0 and blocked_in(ref) and true or false
end

-- Takes a ref out of the queue in which it is blocked; see KeyQueues.unlink.
function Queue.unblock(ref, from)
  local is_done, next_from = KeyQueues.unlink(blocked_in(ref), ref, from)
  if is_done then count_blocked(-1) end
  return is_done, next_from
end

return Queue
