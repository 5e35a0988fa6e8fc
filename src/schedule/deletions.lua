-- Marks that let the processes which declare a schedule tell its deletion from a loss of data.

local Partition = require('storage.partition')

local Deletions = {}

local REMEMBERED_FOR = 7 * 24 * 60 * 60 * 1000

function Deletions.mark(name)
  Partition.expire(keys.deletedSchedules, 100, 0)
  call('ZADD', keys.deletedSchedules, Partition.now + REMEMBERED_FOR, name)
end

function Deletions.unmark(name)
  call('ZREM', keys.deletedSchedules, name)
end

function Deletions.is_marked(name)
  return call('ZSCORE', keys.deletedSchedules, name) ~= false
end

return Deletions
