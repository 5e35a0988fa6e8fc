-- A worker's main call: it stores what has finished, and then takes what the worker has room for.

local Records = require('queue.records')
local Scheduler = require('queue.scheduler')
local Settle = require('queue.settle')
local Workers = require('queue.workers')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')

local meta, state = Partition.meta, Group.state

local Call = {}

local NONE = {}

-- Returns the answer to each claim.
local function settle(worker)
  local function release(...)
    local released = call('SREM', keys.held, ...)
    worker.holding = worker.holding - released
    return released > 0
  end

  local Running = state.running > 0 and require('queue.tenants.running')
  if Running and request.started then Running.started(request.started) end

  if request.outcomes then require('queue.jobs.results').of_held(request.tracked, request.outcomes) end
  if request.handled then
    release(unpack(request.handled))
    if Running then Running.handled(request.handled, request.times) end
    Settle.handled(request.handled, request.rows)
  end

  if request.filtered then
    local refs, times = {}, {}
    for i, message in ipairs(request.filtered) do refs[i], times[i] = message.ref, message.time or 0 end
    release(unpack(refs))
    if Running then Running.filtered(refs, times) end
    Settle.filtered(refs, request.filtered)
  end

  for _, part in ipairs(request.split or NONE) do
    local record = Records.get(part.ref)
    record.batchSize = part.batchSize
    Records.save(part.ref, record)
  end
  local returned = {}
  for _, ref in ipairs(request.returned or NONE) do
    if release(ref) then returned[#returned + 1] = ref end
  end
  if Running and #returned > 0 then Running.returned(returned) end
  Scheduler.hand_back(returned)

  for _, run in ipairs(request.failed or NONE) do
    if release(run.ref) then
      local retry_at = Settle.failed(run)
      if Running then Running.failed(run, retry_at) end
    end
  end
  for _, run in ipairs(request.late or NONE) do Settle.late_success(run.ref, run.id, run.outcome) end

  local answers = {}
  for i, claim in ipairs(request.claims or NONE) do
    answers[i] = Settle.claim(claim)
    if answers[i] ~= 'run' and release(claim.ref) and Running then Running.returned({ claim.ref }) end
  end
  return answers
end

-- What concerns the whole group goes to partition 0, whichever partition it comes from.
-- throttle: succeeded, failures (since that success), probes (the kinds that the worker could send), permits (it
-- wants), refunds (see RateLimit.refund)
local function update_throttle(throttle)
  local answer = {}
  if throttle.succeeded then require('queue.breaker').group_succeeded() end
  if throttle.failures then require('queue.breaker').group_failed(throttle.failures) end
  if throttle.probes and state.opened > 0 then
    answer.probes, answer.probeIn = require('queue.breaker').allow_probes(state, throttle.probes)
  end
  if throttle.refunds then require('queue.rate-limit').refund(throttle.refunds) end
  if throttle.permits then answer.permits = require('queue.rate-limit').grant(throttle.permits) end
  return answer
end

local function hold(worker, taken)
  local refs = {}
  for i = 1, #taken do refs[i] = taken[i][1] end
  worker.holding = worker.holding + call('SADD', keys.held, unpack(refs))
  -- If this reply is lost, the worker learns from this whether its size may be why.
  worker.fetched = #taken * math.max(Entry.size(taken[1][2]), Entry.size(taken[#taken][2]))
end

-- Calls are numbered and only the next is accepted, so the worker holds exactly what it believes it holds.
-- request: worker, epoch, seq; started, handled, times, rows, tracked, outcomes, filtered, returned, split, failed,
-- late and claims; throttle; wasHinted (only a heartbeat has told it of work); and the demand of Scheduler.take
function Call.settle_and_fetch()
  local worker = Workers.caller()
  if not worker or request.seq ~= worker.seq + 1 then return { stale = true } end

  local had_work = Scheduler.outlook()
  local claims = settle(worker)
  local throttle = request.throttle and update_throttle(request.throttle)
  local taken, crashed, supply, unsorted = Scheduler.take(worker, request)
  if #taken > 0 then hold(worker, taken) end
  local has_line = worker.isInLine or (supply == 'drained' and call('HLEN', keys.workers) > 1)
  local role = has_line and require('queue.lookouts').note_fetch(worker, #taken > 0, supply) or nil
  worker.seq, worker.calledIn = request.seq, request.epoch
  Workers.renew(worker)

  local reply, has_work = Scheduler.signals()
  if has_work and not had_work and call('HLEN', keys.workers) > 1 then Partition.notify() end
  reply.supply, reply.unsorted, reply.role = supply, unsorted, role
  reply.awaitsAcks = state.blocked + state.inLanes > 0 or nil
  reply.claims, reply.throttle, reply.crashed = claims, throttle, crashed
  -- Other clients announce nothing, so a stream that they may write to has to be watched itself.
  if meta.foreignUpTo > 0 or meta.trims == 0 then reply.cursor = state.cursor else reply.position = meta.added end
  if #taken > 0 and state.dropsUntil > Partition.now then reply.drops = require('queue.jobs.drops').of_taken(taken) end
  return reply, taken
end

return Call
