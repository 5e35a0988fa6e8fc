-- Stores steps and checkpoints; see queue.jobs.saved.
--
-- A handler waits for this call at every step. Opening the partition and the group would take most of its time, so it
-- reads and writes their few fields by itself.

local Clock = require('storage.clock')
local Values = require('storage.values')

local Save = { OVERHEAD = 128, TIME_LENGTH = 14 }

local OVERHEAD = Save.OVERHEAD

function Save.size_of(field)
  local length = call('HSTRLEN', keys.jobs, field)
  return length > 0 and length + OVERHEAD or 0
end

-- New progress shows that a message does not kill its process, so it stops being a suspect.
local function clear_suspicions(refused)
  for i, json in ipairs(call('HMGET', keys.records, unpack(request.refs))) do
    local ref = request.refs[i]
    if json and cjson.decode(json).losses and not refused[ref] and not request.noFurther[ref] then
      local Records = require('queue.records')
      local record = Records.get(ref)
      Records.clear(record)
      Records.save(ref, record)
    end
  end
end

-- Returns the set of the refs that the caller no longer holds, which are refused, and the topic's replica level.
-- request: worker, epoch, refs (each once), texts, pages (each a ref, a field and a text), and noFurther (the set of
-- the refs that have saved only what they had saved before). An empty text stores nothing.
function Save.store()
  local worker = Values.get_json(keys.workers, request.worker)
  if not worker or worker.lost or worker.recalled or worker.epoch ~= request.epoch then return { stale = true } end

  local skew, replicas = unpack(call('HMGET', keys.meta, 'skew', 'replicas'))
  local refs, texts, time = request.refs, request.texts, string.format('%014.0f', Clock.wall + (skew or 0))
  local olds, changes, n, refused, growth, added = call('HMGET', keys.jobs, unpack(refs)), {}, 0, {}, 0, 0
  local held = call('SMISMEMBER', keys.held, unpack(refs))
  for i = 1, #refs do
    local ref, old = refs[i], olds[i]
    if held[i] ~= 1 then
      refused[ref] = true
    elseif texts[i] ~= '' then
      local value = time .. texts[i]
      changes[n + 1], changes[n + 2], n = ref, value, n + 2
      if old then growth = growth + #value - #old else growth, added = growth + #value + OVERHEAD, added + 1 end
    end
  end
  if n > 0 then call('HSET', keys.jobs, unpack(changes)) end
  for _, page in ipairs(request.pages) do
    if not refused[page[1]] then
      growth = growth + #page[3] + OVERHEAD - Save.size_of(page[2])
      call('HSET', keys.jobs, page[2], page[3])
    end
  end

  call('HINCRBY', keys.meta, 'groupBytes', growth)
  call('HINCRBY', keys.state, 'stepBytes', growth)
  call('HINCRBY', keys.state, 'saves', n / 2)
  if added > 0 then call('HINCRBY', keys.state, 'jobs', added) end
  -- This may open both hashes, so it comes after the changes to them.
  if call('EXISTS', keys.records) == 1 then clear_suspicions(refused) end
  return { refused = refused, replicas = tonumber(replicas) or 0 }
end

return Save
