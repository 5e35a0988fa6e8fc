-- Copies unsettled messages into the group's own store and acknowledges their entries, so that the stream can be
-- trimmed past them. They keep their refs, so no queue and no worker has to be told.

local Records = require('queue.records')
local Group = require('storage.group')

local group = Group.name

local Offload = {}

-- Moves the oldest, up to the id `last`: at most `count` of them, and about `budget` bytes. Returns how many.
function Offload.oldest(last, count, budget)
  local moved = 0
  for _, pending in ipairs(call('XPENDING', keys.log, group, '-', last, count, Group.CONSUMER)) do
    if budget < 0 then break end
    local ref = pending[1]
    local record = Records.get(ref)
    local fields = Records.body(ref, record)
    if fields then
      Records.keep(ref, record, ref, fields)
      Records.save(ref, record)
      budget = budget - record.kept
    else
      -- An entry that is gone is counted as lost when a worker next comes to it.
      call('XACK', keys.log, group, ref)
    end
    moved = moved + 1
  end
  return moved
end

return Offload
