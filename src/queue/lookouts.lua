-- Which idle workers wait for new messages.
--
-- If every worker of a large group did, each message would wake them all. So idle workers form a line: the sorted set
-- `idle`, in the order in which they ran out of work. Only the first two, the lookouts, keep a blocking read open. The
-- others rest, and are woken one by one through their presence channels. If that fails, their heartbeats find the work.

local Partition = require('storage.partition')

local Lookouts = {}

local LOOKOUTS = 2
-- A worker that leaves work behind wakes this many, so that a burst reaches the whole group in a few steps.
local HELPERS = 3
local SMALL_GROUP = 4

-- An ACL or a proxy may hide the worker's subscription, or keep it from publishing to those of others.
local function can_take_part(worker)
  local is_known, may_publish = pcall(redis.acl_check_cmd, 'PUBLISH', Partition.channel('worker', request.worker), '')
  return worker.seenOn and (may_publish or not is_known)
end

local function wake(first, count)
  for _, name in ipairs(call('ZRANGE', keys.idle, first, first + count - 1)) do
    redis.pcall('PUBLISH', Partition.channel('worker', name), Partition.meta.index)
  end
end

-- Takes the caller out of the line, if it is in it.
function Lookouts.leave(leaves_work)
  local rank = call('ZRANK', keys.idle, request.worker)
  if not rank then return end
  call('ZREM', keys.idle, request.worker)
  -- A resting worker finds work only if the lookouts are slow to, so the first lookout loses its place.
  if rank >= LOOKOUTS and request.wasHinted then call('ZREMRANGEBYRANK', keys.idle, 0, 0) end
  if leaves_work or rank < LOOKOUTS or request.wasHinted then wake(LOOKOUTS - 1, leaves_work and HELPERS or 1) end
end

-- The caller's role, 'lookout' or 'resting', if it is in the line.
function Lookouts.role()
  local rank = call('HLEN', keys.workers) > SMALL_GROUP and call('ZRANK', keys.idle, request.worker)
  return rank and (rank < LOOKOUTS and 'lookout' or 'resting') or nil
end

-- Updates the line after a fetch, and returns the caller's role. One that has taken messages goes to the back, which
-- spreads the work. One that cannot take part stays out of the line, and watches.
function Lookouts.note_fetch(worker, has_taken, supply)
  local is_large = call('HLEN', keys.workers) > SMALL_GROUP
  local is_idle = is_large and supply == 'drained' and can_take_part(worker)
  if worker.isInLine and (has_taken or not is_idle) then Lookouts.leave(supply == 'more' and request.want > 0) end
  worker.isInLine = is_idle and true or nil
  if not is_idle then return nil end
  call('ZADD', keys.idle, 'NX', Partition.now, request.worker)
  return Lookouts.role()
end

return Lookouts
