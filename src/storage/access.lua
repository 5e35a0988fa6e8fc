-- Checks what the user's ACL and the server allow.

local Access = {}

-- The indexes, from 0, of the commands that the user's ACL refuses. Nothing is run.
-- request: commands (each as its words)
function Access.check()
  local denied = {}
  for i, words in ipairs(request.commands) do
    local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
    if known and not allowed then denied[#denied + 1] = i - 1 end
  end
  return { denied = denied }
end

-- Does nothing. The caller only wants to see whether Redis refuses a script that may write, or that may use memory.
function Access.probe() end

return Access
