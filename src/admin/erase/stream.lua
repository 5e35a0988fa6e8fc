-- Finds entries in the stream, and deletes them in a way that no group takes for a loss.

local Selector = require('admin.erase.selector')
local Entry = require('storage.entry')
local Fields = require('storage.fields')
local Hash = require('storage.hash')
local Log = require('storage.log')
local Partition = require('storage.partition')
local Scan = require('storage.scan')
local Values = require('storage.values')

local meta = Partition.meta

local Stream = {}

-- These two are as in storage.group and queue.records, which only a script on one group can load.
local CONSUMER = 'ackline'
local RECORD_OVERHEAD = 128

-- request: rest (from the step before)
function Stream.find()
  local rest, copies = request.rest or { after = '0-0', last = Scan.last_id() }, {}
  local after, done = Scan.entries(rest.after, rest.last, function(entry)
    copies[#copies + 1] = Selector.match(entry[1], entry[2])
  end)
  return { copies = copies, rest = not done and { after = after, last = rest.last } or nil }
end

-- Every group with its `state` and `records`, or nothing if the request lacks one.
local function open_groups(listed)
  local first_keys, groups = {}, {}
  for i, name in ipairs(request.names) do first_keys[name] = #KEYS - 2 * (#request.names - i) - 1 end
  for name, position in pairs(Values.as_map(listed)) do
    if position ~= 'deleted' then
      local at = first_keys[name]
      if not at then return nil end
      local state = Hash.open(KEYS[at], Fields.group())
      if state.start then table.insert(groups, { name = name, state = state, records = KEYS[at + 1] }) end
    end
  end
  return groups
end

-- Whether the group has read an entry and still runs it from the stream. What another program's consumer has pending in
-- an adopted group is acknowledged here, since the group would count it as lost when it came to take it over.
local function is_needed(group, id)
  local pending = redis.pcall('XPENDING', keys.log, group.name, id, id, 1)[1]
  if pending and pending[2] ~= CONSUMER then call('XACK', keys.log, group.name, id) end
  return pending and pending[2] == CONSUMER
end

-- An entry that an operator has skipped has a record until the group reads it, which it now never will.
local function forget_skip(group, id)
  local state = group.state
  local json = state.removedUnread > 0 and call('HGET', group.records, id)
  if not json or cjson.decode(json).removed ~= 'unread' then return end
  call('HDEL', group.records, id)
  state.records, state.removedUnread = state.records - 1, state.removedUnread - 1
  state.backlogBytes = state.backlogBytes - #json - RECORD_OVERHEAD
  meta.groupBytes = meta.groupBytes - #json - RECORD_OVERHEAD
end

-- Counts the deleted entries that the group had yet to read as read, so that it does not take them for a loss.
local function skip_deleted(group, deleted)
  local state = group.state
  for _, id in ipairs(deleted) do
    if Entry.before(state.cursor, id) then state.read = state.read + 1 end
    forget_skip(group, id)
  end
  -- A count of unread entries that is under way has to start again.
  state.corrections = state.corrections + 1
  call('HSET', keys.groups, group.name, state.read)
end

-- Deletes the entries that no group needs, and returns the others as `needed`, by the name of the group.
-- request: refs, names (of groups; KEYS ends with the `state` and `records` of each)
function Stream.delete()
  local listed = call('HGETALL', keys.groups)
  local groups = open_groups(listed)
  if not groups then return { lacksGroups = listed } end
  Log.refresh()

  local deleted, bytes, needed = {}, 0, {}
  for _, id in ipairs(request.refs) do
    local entry = call('XRANGE', keys.log, id, id)[1]
    -- After a failover, an id may name another message.
    if entry and Selector.match(id, entry[2]) then
      local is_free = true
      for _, group in ipairs(groups) do
        if is_needed(group, id) then
          needed[group.name], is_free = needed[group.name] or {}, false
          table.insert(needed[group.name], id)
        end
      end
      if is_free then deleted[#deleted + 1], bytes = id, bytes + Entry.size(entry[2]) end
    end
  end
  if #deleted > 0 then
    call('XDEL', keys.log, unpack(deleted))
    Log.deleted(#deleted, bytes)
    for _, group in ipairs(groups) do skip_deleted(group, deleted) end
    -- Positions are now estimates, so idle workers have to watch the stream itself.
    Partition.notify()
  end
  return { needed = needed }
end

return Stream
