-- Since when an entry of the stream has waited. Reading that copies the entry, so the answer for a large one is cached.

local Ends = require('storage.ends')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')

local meta, state = Partition.meta, Group.state

local EntryAge = {}

-- The time of the first entry in a range, if there is one. `field` is where the group's state keeps the answer.
local function first_in(from, to, field)
  -- After an erase or another client's delete, the same range may begin with another entry.
  local cache_key = table.concat({ from, state.corrections, meta.removed }, ' ')
  local kept = state[field] and cjson.decode(state[field])
  if kept and kept.question == cache_key then return kept.since end

  local entry = call('XRANGE', keys.log, from, to, 'COUNT', 1)[1]
  local since = entry and Entry.steady_since(entry[1], entry[2])
  local is_large = entry and Entry.size(entry[2]) >= Ends.LARGE
  state[field] = is_large and cjson.encode({ question = cache_key, since = since }) or nil
  return since
end

function EntryAge.of_first_unread()
  return first_in('(' .. state.cursor, '+', 'largeUnread')
end

function EntryAge.of_pending(id)
  return first_in(id, id, 'largePending') or Entry.steady_since(id, {})
end

return EntryAge
