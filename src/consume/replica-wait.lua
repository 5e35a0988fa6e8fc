-- The script's side of replica-wait.ts.

local Partition = require('storage.partition')

local ReplicaWait = {}

-- WAIT covers only what the server had written when its socket last wrote, so the socket has to write something.
function ReplicaWait.touch()
  Partition.serial()
end

return ReplicaWait
