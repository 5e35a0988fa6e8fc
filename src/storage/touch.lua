-- WAIT covers what the server had written by its socket's own last write, so a socket that only waits makes one here.

local Partition = require('storage.partition')

local Touch = {}

function Touch.run()
  Partition.serial()
end

return Touch
