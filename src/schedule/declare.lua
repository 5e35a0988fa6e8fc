-- Stores a process's declaration of a schedule, unless that of a newer process counts.
-- request: name, keep, isRenewal (the process has made this declaration before), and those of schedule.tickers

local Deletions = require('schedule.deletions')
local Durable = require('schedule.durable')
local Tickers = require('schedule.tickers')
local View = require('schedule.view')
local Capacity = require('storage.capacity')
local Clock = require('storage.clock')
local Partition = require('storage.partition')
local Schedules = require('storage.schedules')

local wall, meta = Clock.wall, Partition.meta
local name = request.name

local Declare = {}

-- A renewal must not undo what somebody has done since: replace the schedule with a kept one, or delete it.
local function is_replaced(schedule)
  return request.isRenewal and schedule and schedule.keep
end

local function is_deleted(schedule)
  return request.isRenewal and not schedule and (request.isDeletedElsewhere or Deletions.is_marked(name))
end

-- Deleting a kept schedule leaves no mark, since there can be any number of them. So a declared one is marked when a
-- kept one replaces it, or a process that had not noticed yet would put it back after the deletion.
local function update_mark(schedule)
  if request.isRenewal then return end
  if not request.keep then
    Deletions.unmark(name)
  elseif schedule and not schedule.keep then
    Deletions.mark(name)
  end
end

local function is_outranked(schedule)
  return not request.keep and Tickers.outranks_caller(schedule.owner)
end

-- Schedules never take more than half of a partition, or there would be no room for their ticks. Those that the code
-- declares are few and may use the reserve, so that a full topic does not stop a deploy.
local function refusal_of(growth)
  if growth <= 0 then return nil end
  if meta.scheduleBytes + growth > meta.maxBytes / 2 then return { status = 'crowded' } end
  local reserve = not request.keep and 1 or nil
  if Capacity.obstacle(growth, reserve) then return { status = 'full', bytes = growth, reserve = reserve } end
end

-- Only the client can compute a tick, so it sends the first one after its guess at where the new timing starts. Returns
-- the right time if the guess will not do.
local function correct_start(schedule)
  local start = Schedules.start_of_new_timing(schedule)
  local is_safe = Schedules.past_last_tick(schedule, request.from) == request.from and request.from <= start
  if not (is_safe and (start < request.next or request.isCorrected)) then return start end
end

-- request: timing, missed, key, tenant, digest, bytes; from, next and isCorrected (see correct_start); declaredFor (how
-- long ago the process first made it); place (what the schedule had before Redis lost it); rank (above that of the
-- copies elsewhere, or nothing if the topic has no other partition); isDeletedElsewhere
-- ARGV[2] is the message.
Declare.declare = Durable.write(function()
  Tickers.renew(0)
  local stored = Schedules.get(name)
  if is_replaced(stored) or is_deleted(stored) then return { status = 'withdrawn' } end
  update_mark(stored)

  local schedule = stored or Schedules.new(request.place or {})
  if not stored then schedule.skew, schedule.suspended = meta.skew, request.rank and true end
  if not Tickers.is_live(schedule.owner) then schedule.declaredSince = wall end
  schedule.declaredSince = math.min(schedule.declaredSince, wall - request.declaredFor)

  if not is_outranked(schedule) then
    if schedule.timing ~= request.timing then
      local start = correct_start(schedule)
      if start then return { status = 'misdated', from = start } end
      Schedules.restart(schedule, request.next)
    end
    -- A new message alone concerns no other process, since ticks are made from the one that is stored.
    local is_changed = schedule.digest ~= request.digest
    if is_changed or call('HGET', keys.scheduleMessages, name) ~= ARGV[2] then
      local refusal = refusal_of(request.bytes - schedule.bytes)
      if refusal then return refusal end
      if is_changed and (schedule.owner or not request.keep) then Tickers.announce_change() end
      for _, field in ipairs({ 'timing', 'missed', 'keep', 'key', 'tenant', 'digest' }) do
        schedule[field] = request[field]
      end
      Schedules.set_message(name, schedule, ARGV[2], request.bytes)
    end
    schedule.owner = not request.keep and request.ticker or nil
    schedule.rank = math.max(schedule.rank, request.rank or 0)
  end
  Schedules.save(name, schedule)
  return { status = 'declared', schedule = View.of(name, schedule) }
end)

-- Runs on the topic's other partitions, where an earlier key or tenant may have put the schedule.
function Declare.look()
  local schedule = Schedules.get(name)
  if is_replaced(schedule) then return { status = 'withdrawn' } end
  if is_deleted(schedule) then return { status = 'deleted' } end
  update_mark(schedule)
  if not schedule then return { status = 'absent' } end
  return { status = is_outranked(schedule) and 'outranked' or 'found', schedule = View.of(name, schedule) }
end

return Declare
