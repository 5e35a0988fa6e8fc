-- The sliding window of a rate limit. A grant is a pair: a time, and how many messages were allowed to start then.
-- Grants are listed oldest first. Times are rounded up by a hundredth or two of the period, which bounds the list and
-- allows for the trip from here to the handler.

local now = require('storage.partition').now

local Grants = {}

-- The grants that still count, and how many starts they come to.
function Grants.current(grants, period)
  local current, starts = {}, 0
  for _, grant in ipairs(grants) do
    if grant[1] + period > now then current[#current + 1], starts = grant, starts + grant[2] end
  end
  return current, starts
end

function Grants.add(grants, period, starts)
  local step, last = math.ceil(period / 100), grants[#grants]
  local time = (math.ceil(now / step) + 1) * step
  if last and last[1] >= time then last[2] = last[2] + starts else table.insert(grants, { time, starts }) end
end

return Grants
