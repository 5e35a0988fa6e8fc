-- Opens the partition's `meta` hash, and refuses the call unless it is the partition that the caller knows.
-- request: born, expected (the partition's steady time, as the caller estimates it)

local Clock = require('storage.clock')
local Fields = require('storage.fields')
local Hash = require('storage.hash')
local Values = require('storage.values')

local meta, drop_changes = Hash.open(keys.meta, Fields.partition())
if meta.format ~= 0 and meta.format ~= FORMAT then refuse('format ' .. meta.format) end
if request.born and request.born ~= meta.born then refuse('missing') end

-- A call that opens the partition does not say what time it expects, so it leaves a step for the next call to find.
local now, step = Clock.wall + meta.skew, nil
if request.born then now, step = Clock.steady(meta, request.expected) end
if step then now = require('storage.steps').add(meta, now, step) end
before_reply(function(reply) reply[3] = now end)

local Partition = { meta = meta, now = now, drop_changes = drop_changes }

-- Wakes idle workers for work that is not a new entry.
function Partition.notify()
  call('XADD', keys.wakeUp, 'MAXLEN', 1, '*', 'wake', 1)
end

-- The name of a Pub/Sub channel of a kind, 'worker' or 'asker'. Its prefix is all that comes before a key's hash tag.
function Partition.channel(kind, name)
  return string.match(keys.meta, '^[^{]*') .. kind .. ':' .. name
end

-- A number that only grows: the wall clock's time in microseconds, or just past the last number.
function Partition.serial()
  meta.serial = math.max(meta.serial + 1, Clock.wall * 1000)
  return Values.digits(meta.serial)
end

-- Records that data went missing, and how many messages if that is known.
function Partition.note_loss(messages)
  meta.lossAt = Clock.wall
  meta.lost = meta.lost + messages
end

function Partition.used_bytes()
  return meta.written - meta.headBytes + meta.delayedBytes + meta.idBytes + meta.receiptBytes + meta.groupBytes
    + meta.scheduleBytes
end

-- Removes some expired members of a sorted set that is scored by expiry. Returns the bytes freed and whether that
-- was all.
function Partition.expire(key, most, overhead)
  local expired = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
  local bytes = 0
  for _, member in ipairs(expired) do bytes = bytes + #member + overhead end
  if #expired > 0 then call('ZREMRANGEBYRANK', key, 0, #expired - 1) end
  return bytes, #expired < most
end

return Partition
