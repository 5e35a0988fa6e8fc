-- The list of topics.

local Clock = require('storage.clock')
local Values = require('storage.values')

local wall = Clock.wall

local Registry = {}

-- No topic can have this name.
local DELETIONS = '#deletions'
local MOST_MARKS = 256

-- `marks` has the latest deletions, oldest first. The topics whose marks have been dropped from it were all created
-- between the times `from` and `to`.
local function deletions()
  return Values.get_json(keys.topics, DELETIONS) or { marks = {} }
end

-- The time stays behind as a mark, so that running processes can tell a deletion from a loss of data.
local function delete()
  local deleted = math.max(wall, request.created)
  Values.set_json(keys.topics, request.name, { format = FORMAT, deleted = deleted })
  if request.keepMark then return end

  local past = deletions()
  table.insert(past.marks, { name = request.name, created = request.created, deleted = deleted })
  if #past.marks > MOST_MARKS then
    local oldest = table.remove(past.marks, 1)
    local entry = Values.get_json(keys.topics, oldest.name) or {}
    if entry.deleted == oldest.deleted and not entry.created then
      call('HDEL', keys.topics, oldest.name)
    end
    past.from, past.to = math.min(past.from or math.huge, oldest.created), math.max(past.to or 0, oldest.created)
  end
  Values.set_json(keys.topics, DELETIONS, past)
end

-- Whether the caller's topic was created in the same span as those whose marks have been dropped. If it is not listed,
-- it was then most likely deleted, and not lost.
local function is_forgotten()
  local past = deletions()
  return past.from and past.from <= request.created and request.created <= past.to
end

-- Reads a topic's entry in the list of topics, after merging in the caller's settings.
-- request: name, settings, initial (the settings for a topic that is not listed; without them it stays unlisted),
--          created (when the topic that the caller knows was made), isAlive (it is known not to be deleted), delete,
--          keepMark (for good)
function Registry.register()
  local topic = Values.get_json(keys.topics, request.name) or {}
  local format = topic.format or FORMAT
  -- Of a deleted topic only the time is left, which needs no upgrade.
  if format > FORMAT or (format < FORMAT and topic.created) then refuse('format ' .. format) end
  if request.created and (topic.deleted or 0) >= request.created then return { status = 'deleted' } end

  if request.delete then
    delete()
    return { status = 'deleted' }
  end
  if request.created and request.created ~= topic.created and not request.isAlive and is_forgotten() then
    return { status = 'forgotten' }
  end

  local changed = false
  if not topic.created then
    if not request.initial then return { status = 'unlisted', deleted = topic.deleted } end
    -- Two topics on one stream would share its native groups, and each would get only some of the messages.
    for name, json in pairs(request.initial.stream and Values.as_map(call('HGETALL', keys.topics)) or {}) do
      local other = cjson.decode(json).settings
      if other and other.stream == request.initial.stream then return { status = 'taken', by = name } end
    end
    topic.format, topic.settings, topic.revision = FORMAT, request.initial, 0
    topic.created = request.created or math.max(wall, (topic.deleted or 0) + 1)
    changed = true
  end

  local stored, given = topic.settings, request.settings or {}
  local is_resized = given.partitions and given.partitions ~= (stored.partitions or 1)
  if is_resized or (given.stream and given.stream ~= stored.stream) then
    return { status = 'conflict', topic = topic }
  end

  local function merge(into, from)
    for name, value in pairs(from) do
      if type(value) == 'table' then
        changed = changed or not into[name]
        into[name] = merge(into[name] or {}, value)
      elseif into[name] ~= value then
        into[name], changed = value, true
      end
    end
    return into
  end
  merge(stored, given)

  if changed then
    topic.revision = math.max(wall, topic.revision + 1)
    Values.set_json(keys.topics, request.name, topic)
  end
  return { status = 'listed', topic = topic }
end

return Registry
