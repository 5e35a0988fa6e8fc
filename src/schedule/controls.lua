-- Reads, pauses and deletes schedules.

local Deletions = require('schedule.deletions')
local Durable = require('schedule.durable')
local Tickers = require('schedule.tickers')
local View = require('schedule.view')
local Clock = require('storage.clock')
local Partition = require('storage.partition')
local Schedules = require('storage.schedules')

local wall, meta = Clock.wall, Partition.meta

local Controls = {}

-- request: name, withMessage
function Controls.read()
  local schedule = Schedules.get(request.name)
  if not schedule then return end
  local view = (request.withMessage and View.with_message or View.of)(request.name, schedule)
  return { wall = wall, skew = meta.skew, resumeFrom = Schedules.past_last_tick(schedule, wall), schedule = view }
end

-- request: after (a name), limit
function Controls.list()
  local schedules = {}
  for i, name in ipairs(Schedules.names(request.after and '(' .. request.after or '-', request.limit)) do
    schedules[i] = View.of(name, Schedules.get(name))
  end
  return { schedules = schedules }
end

-- request: name, paused (or nothing, to resume); next (the tick to resume with) and the timing that gave it
function Controls.set_paused()
  local schedule = Schedules.get(request.name)
  if not schedule then return end
  local is_changed = schedule.paused ~= request.paused
  if is_changed then
    schedule.paused = request.paused
    if schedule.timing == request.timing then Schedules.restart(schedule, request.next) end
    if not schedule.keep then Tickers.announce_change() end
  end
  -- A move may be about to activate this copy with a pause that it read earlier. The new version makes it read again.
  if is_changed or schedule.suspended then Schedules.save(request.name, schedule) end
  return { isActive = not schedule.suspended, wasSet = not is_changed }
end

-- request: name, isDeclared (some partition has a copy that is not kept)
function Controls.remove()
  local schedule = Schedules.get(request.name)
  local is_declared_here = schedule and not schedule.keep
  if schedule then Schedules.remove(request.name, schedule) end
  if is_declared_here then Tickers.announce_change() end
  if is_declared_here or request.isDeclared then Deletions.mark(request.name) end
end

Controls.remove_durably = Durable.write(Controls.remove)

return Controls
