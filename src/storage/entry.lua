-- Stream entries and their ids. `fields` is always the flat list of names and values.

local Clock = require('storage.clock')
local Partition = require('storage.partition')
local Values = require('storage.values')

local meta = Partition.meta

local Entry = {}

-- The envelope's own version, which other languages write too.
Entry.VERSION = '1'

-- What Redis spends on an entry beside its values.
Entry.OVERHEAD = 32

function Entry.size(fields)
  local bytes = Entry.OVERHEAD
  for i = 2, #fields, 2 do bytes = bytes + #fields[i] end
  return bytes
end

-- The fields by name, or none if the entry is no envelope: a foreign field called `key` means nothing.
function Entry.envelope(fields)
  local named = Values.as_map(fields)
  return named.ackline and named or {}
end

-- The name of a key's queue. A key belongs to its tenant. The byte 255 separates the two, since UTF-8 never has it.
function Entry.queue_name(key, tenant)
  if not key or key == '' then return nil end
  return tenant and tenant .. '\255' .. key or key
end

-- The name of the message's key queue, the groups that skip it, its tenant, and its priority unless that is normal.
-- Unlike Entry.envelope it builds no table, as it runs so often.
function Entry.routing(fields)
  local marked, key, skip, tenant, priority
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if name == 'ackline' then marked = true
    elseif name == 'key' then key = value
    elseif name == 'tenant' then tenant = value ~= '' and value or nil
    elseif name == 'priority' then priority = (value == 'high' or value == 'low') and value or nil
    elseif name == 'skip' then skip = value end
  end
  if marked then return key and Entry.queue_name(key, tenant), skip, tenant, priority end
end

-- The key and the tenant in the name of a key's queue.
function Entry.split_queue_name(name)
  local tenant, key = string.match(name, '^([^\255]*)\255(.*)')
  return key or name, tenant
end

-- Whether the entry has nothing but a version, an id, data and perhaps a key, as most have.
local function is_bare(fields)
  return fields[3] == 'id' and fields[5] == 'data' and not fields[9] and fields[1] == 'ackline'
    and (fields[7] or 'key') == 'key'
end

-- Whether the message has a tenant or a priority, and so does not simply go in the order of the stream.
function Entry.needs_turn(fields)
  if is_bare(fields) then return false end
  local _, _, tenant, priority = Entry.routing(fields)
  return (tenant or priority) ~= nil
end

-- The message's id. One that has none goes by its stream id, which is unique only within a partition.
function Entry.message_id(ref, fields, record)
  return Entry.envelope(fields).id or (record and record.id) or (meta.index > 0 and ref .. '@' .. meta.index or ref)
end

function Entry.time(id)
  return tonumber(string.match(id, '^%d+'))
end

-- As text, '10-0' sorts before '9-0'.
function Entry.before(a, b)
  local a_time, a_number = string.match(a, '^(%d+)-(%d+)$')
  local b_time, b_number = string.match(b, '^(%d+)-(%d+)$')
  if a_time == b_time then a_time, b_time = a_number, b_number end
  return #a_time < #b_time or (#a_time == #b_time and a_time < b_time)
end

-- Another client may have written anything, and tonumber takes 'nan'.
local function as_time(text)
  return text and #text <= 14 and string.find(text, '^%d+$') and tonumber(text)
end

function Entry.has_expired(fields)
  for i = 1, is_bare(fields) and 0 or #fields, 2 do
    if fields[i] == 'expires' then
      return (as_time(fields[i + 1]) or math.huge) <= Clock.wall and Entry.envelope(fields).expires ~= nil
    end
  end
  return false
end

-- When the message began to wait, by the wall clock of that moment.
function Entry.since(id, fields)
  local envelope = Entry.envelope(fields)
  return as_time(envelope.due) or as_time(envelope.published) or Entry.time(id)
end

-- The same moment in steady time, from which an age is right even if the clock has stepped since.
function Entry.steady_since(id, fields)
  local since = Entry.since(id, fields)
  if not meta.steps then return since end
  return require('storage.steps').last_reached(meta, since, function(step) return not Entry.before(step.id, id) end)
end

return Entry
