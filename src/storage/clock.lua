-- The server's two times. The wall time is what its clock shows, and what users mean by a date. It steps when someone
-- sets the clock. Steady time starts out the same but runs on evenly through a step, so leases and retries use it.

local Clock = {}

-- Some services refuse TIME inside scripts, but all work out an expiry by their own clock. So the script's first key,
-- which never has an expiry, is given one for a moment. A time sent by the caller would be as old as its call.
local function time_from_expiry()
  local key, ahead = KEYS[1], 1000000000
  -- If either of these is refused too, the script ends before the key can be left with an expiry.
  call('PERSIST', key)
  local is_absent = call('PEXPIRETIME', key) == -2
  if is_absent then call('HSET', key, 'clock', 1) end
  call('PEXPIRE', key, ahead)
  local expiry = call('PEXPIRETIME', key)
  call(is_absent and 'UNLINK' or 'PERSIST', key)
  return expiry - ahead
end

local time = redis.pcall('TIME')
Clock.microseconds = time.err and time_from_expiry() * 1000 or time[1] * 1000000 + time[2]
Clock.wall = math.floor(Clock.microseconds / 1000)

-- In microseconds.
local LONG_CALL = 3000
local is_late = false

-- Whether the call has run for so long that it should leave the rest of its work to the next call. Every other client
-- of the server has to wait for it.
function Clock.is_late()
  if is_late or time.err then return is_late end
  local present = call('TIME')
  is_late = present[1] * 1000000 + present[2] - Clock.microseconds > LONG_CALL
  return is_late
end

local SAVE_GAP = 2000
local SMALLEST_STEP_BACK = 1000
-- A call that Redis was slow to run looks like a step forward, so small ones are left alone.
local SMALLEST_STEP_FORWARD = 30000

-- Returns the steady time of a hash that has the fields `clockAt` and `skew`, and the step if there has just been one.
-- A step back shows against the last time that the hash saw. A step forward looks like a quiet spell, unless the caller
-- has said what time it `expected`.
function Clock.steady(hash, expected)
  local now, known = Clock.wall + hash.skew, math.max(hash.clockAt, expected or 0)
  local step
  if now < known - SMALLEST_STEP_BACK or (expected and now > known + SMALLEST_STEP_FORWARD) then
    step = now - (expected and known or known + SAVE_GAP)
    now, hash.skew = now - step, hash.skew - step
  end
  if step or now >= hash.clockAt + SAVE_GAP then hash.clockAt = now end
  return now, step
end

return Clock
