-- What has become of each tracked message, by its id.
--
-- In the hash `jobs`, '#' and an id map to an outcome in JSON, with the message's key, its tenant, the ref of its
-- letter and its own. An outcome goes at its time in `resultExpiry`. A message that has left the stream and is not
-- settled has no outcome yet, and is listed for the sake of its ref.

local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')
local Tracked = require('storage.tracked')
local Values = require('storage.values')

local now = Partition.now

local Results = {}

local RESULT_OVERHEAD = 192
-- A larger answer is only announced, since Redis drops a subscriber whose messages pile up.
local LARGEST_SENT = 16 * 1024

local answers = {}

-- Each asker gets one message for all its answers. If an ACL forbids that, the asker finds them by reading.
before_reply(function()
  for asker, list in pairs(answers) do
    redis.pcall('PUBLISH', Partition.channel('asker', asker), '[' .. table.concat(list, ',') .. ']')
  end
end)

local function answer(asker, number, json)
  local list = answers[asker] or {}
  local n = #list
  answers[asker], list[n + 1], list[n + 2] = list, number, #json <= LARGEST_SENT and json or 'null'
end

local function size_of(field, length)
  return length > 0 and 2 * #field + length + RESULT_OVERHEAD or 0
end

local function put(field, value)
  Group.charge('resultBytes', size_of(field, #value) - size_of(field, call('HSTRLEN', keys.jobs, field)))
  call('HSET', keys.jobs, field, value)
end

local function remove(fields)
  if #fields == 0 then return end
  local freed = 0
  for _, field in ipairs(fields) do freed = freed + size_of(field, call('HSTRLEN', keys.jobs, field)) end
  call('HDEL', keys.jobs, unpack(fields))
  call('ZREM', keys.resultExpiry, unpack(fields))
  Group.charge('resultBytes', -freed)
end

-- `outcomes` has seven items for each message: '#' and its id, how long to keep the outcome, that outcome's JSON, its
-- key, its tenant, and the asker with the number of its request. Any of the last four may be false. `held` has a 0 for
-- each message that is to be passed over.
local function store(refs, outcomes, held, letter_ref)
  local fields, changes, expiries, n, times, pack = {}, {}, {}, 0, {}, cmsgpack.pack
  for i = 1, #outcomes / 7 do
    if held[i] ~= 0 then
      local field, keep, json, key, tenant, asker, number = unpack(outcomes, 7 * i - 6, 7 * i)
      times[keep], n = times[keep] or Values.digits(now + keep), n + 1
      fields[n], changes[2 * n - 1], changes[2 * n] = field, field, pack(json, key, tenant, letter_ref, refs[i])
      expiries[2 * n - 1], expiries[2 * n] = times[keep], field
      if asker then answer(asker, number, json) end
    end
  end
  if n == 0 then return end

  local sizes, growth = {}, 0
  for i, old in ipairs(call('HMGET', keys.jobs, unpack(fields))) do
    -- Two messages may have one id.
    local field, size = fields[i], #changes[2 * i]
    local old_size = sizes[field] or old and #old
    growth, sizes[field] = growth + (old_size and size - old_size or size_of(field, size)), size
  end
  call('HSET', keys.jobs, unpack(changes))
  call('ZADD', keys.resultExpiry, unpack(expiries))
  Group.charge('resultBytes', growth)
end

-- Stores the outcomes of the messages that the caller has handled, and still holds.
function Results.of_held(refs, outcomes)
  store(refs, outcomes, call('SMISMEMBER', keys.held, unpack(refs)), false)
end

-- The outcome's JSON, if there is one, and the ref of the message or its letter, if it has left the stream.
function Results.get(id)
  local field = '#' .. id
  local value = call('HGET', keys.jobs, field)
  if not value then return nil end
  local json, _, _, ref, source = cmsgpack.unpack(value)
  if json and tonumber(call('ZSCORE', keys.resultExpiry, field)) <= now then return nil end
  return json or nil, ref or nil, source
end

-- Whether an id has an outcome that is this entry's or a later one's, as it has in a replay.
local function has_ended_before(id, entry_id)
  local json, _, source = Results.get(id)
  return json and (Entry.time(source) == 0 or not Entry.before(source, entry_id))
end

-- The message's envelope, if this group is to keep its outcome. Of a request, only the group that is asked does, and
-- the asker and the number of its request are returned too.
local function tracked(fields)
  local envelope = Entry.envelope(fields)
  local group, asker, number = string.match(envelope.ask or '', '^([^ ]+) ([%w_-]+) (%d+) %d+$')
  if Tracked.duration(envelope) and (group or Group.name) == Group.name then return envelope, asker, number end
end

local function end_with(ref, fields, json, letter_ref)
  local envelope, asker, number = tracked(fields)
  if not envelope then return end
  local _, _, tenant = Entry.routing(fields)
  store({ ref }, {
    '#' .. envelope.id, Tracked.duration(envelope), json,
    envelope.key or false, tenant or false, asker or false, number or false,
  }, {}, letter_ref or false)
end

Results.handled = end_with

function Results.failed(ref, fields, letter_ref, letter)
  if letter.reason == 'expired' and has_ended_before(letter.id, ref) then return end
  local outcome = { state = letter.reason == 'expired' and 'expired' or letter.kind, reason = letter.reason }
  outcome.error = { name = letter.error.name, message = letter.error.message }
  end_with(ref, fields, cjson.encode(outcome), letter_ref)
end

-- A second copy of a message must not replace the outcome of the first.
local function end_unhandled(ref, fields, failure)
  local envelope = tracked(fields)
  if not envelope then return end
  end_with(ref, fields, Results.get(envelope.id) or cjson.encode({ state = 'discarded', error = failure }))
end

function Results.duplicate(ref, fields)
  local message = 'A message with the same idempotency key has been handled'
  end_unhandled(ref, fields, { name = 'Duplicate', message = message })
end

function Results.filtered(ref, fields)
  end_unhandled(ref, fields, { name = 'Filtered', message = "The subscription's filter passed over the message" })
end

-- Notes the ref of a message that goes on outside the stream. One that is redriven has no `entry_id`.
function Results.follow(ref, fields, entry_id)
  local envelope = tracked(fields)
  if not envelope or (entry_id and has_ended_before(envelope.id, entry_id)) then return end
  local field, _, _, tenant = '#' .. envelope.id, Entry.routing(fields)
  put(field, cmsgpack.pack(false, envelope.key or false, tenant or false, ref))
  call('ZREM', keys.resultExpiry, field)
end

-- Stores another field that is counted, and goes at its time, as outcomes do.
function Results.keep_until(field, value, time)
  put(field, value)
  call('ZADD', keys.resultExpiry, Values.digits(time), field)
end

-- Removes some of the outcomes whose time is up. Returns whether that was all.
function Results.expire(most)
  local fields = call('ZRANGE', keys.resultExpiry, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
  remove(fields)
  return #fields < most
end

-- One bounded step of listing the ids that have an outcome, each with its message's key and tenant. Also returns the
-- cursor of the next step, unless this was the last.
function Results.scan(cursor)
  local scan, found = call('HSCAN', keys.jobs, cursor or '0', 'MATCH', '#*', 'COUNT', 50), {}
  for field, value in pairs(Values.as_map(scan[2])) do
    local _, key, tenant = cmsgpack.unpack(value)
    found[#found + 1] = { id = string.sub(field, 2), key = key or nil, tenant = tenant or nil }
  end
  return found, scan[1] ~= '0' and scan[1] or nil
end

function Results.has(id)
  return call('HEXISTS', keys.jobs, '#' .. id) == 1
end

function Results.remove(id)
  remove({ '#' .. id, '~' .. id })
end

return Results
