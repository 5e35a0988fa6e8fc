-- Writes a message that has more than an id, a key and data. `extras` is as envelope.ts makes it.

local Clock = require('storage.clock')
local Entry = require('storage.entry')
local Partition = require('storage.partition')
local Values = require('storage.values')

local wall, meta = Clock.wall, Partition.meta

local Extras = {}

-- After the clock is set back, Redis keeps the old time in new ids until the clock has caught up with it. Until then a
-- message has to carry the time of its publish.
function Extras.are_ids_ahead()
  local steps = require('storage.steps').all(meta)
  return Entry.time(steps[#steps].id) > wall
end

-- Frees a timer, as Delayed.cancel does. A timer belongs to its tenant, as a key does.
function Extras.cancel(timer)
  return require('storage.delayed').cancel(Entry.queue_name(timer.name, timer.tenant))
end

-- Returns the bytes added to the stream and the entry's id, or nothing if the message has to wait. `is_behind` says
-- that due messages have yet to be moved to the stream, and `must_date` is the result of `are_ids_ahead`.
function Extras.append(id, key, data, extras, is_behind, must_date)
  local fields = { 'ackline', Entry.VERSION, 'id', id, 'data', data }
  if key ~= '' then fields[7], fields[8] = 'key', key end
  for _, value in ipairs(extras.fields or {}) do fields[#fields + 1] = value end

  -- The time is rounded down, and a delay must not end early.
  local due = extras.at or (extras.delay and wall + extras.delay + 1)
  local timer, since = extras.timer, nil
  if timer then
    since = Extras.cancel(timer) or wall
    if timer.maxDelay then due = math.min(due or wall, math.max(since + timer.maxDelay, wall)) end
  end
  if extras.expires then
    fields[#fields + 1], fields[#fields + 2] = 'expires', Values.digits((due or wall) + extras.expires)
  end

  if extras.isTracked then meta.tracks = 1 end
  local is_delayed, is_queued = due and due > wall, is_behind and key ~= ''
  if (is_delayed or is_queued or must_date) and not Values.as_map(fields).published then
    fields[#fields + 1], fields[#fields + 2] = 'published', Values.digits(wall)
  end
  local name = timer and Entry.queue_name(timer.name, timer.tenant)
  if is_delayed then return require('storage.delayed').add(fields, due, name, since) end
  if is_queued then return require('storage.delayed').add_behind_due(fields) end
  local entry_id = call('XADD', keys.log, '*', unpack(fields))
  if extras.isTracked then require('storage.tracked').add(id, entry_id) end
  return Entry.size(fields), entry_id
end

return Extras
