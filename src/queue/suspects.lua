-- Finds the message that kills its process.
--
-- If a worker dies twice while holding the same message, that message becomes a suspect. Suspects are kept apart from
-- each other, and from nothing else. Those that were running at a death are next tried in smaller sets, until one dies
-- as the only suspect. That death counts against it once the other messages of the process have run again without
-- harm, and at the second such death it becomes a dead letter.

local Queue = require('queue.queue')
local Records = require('queue.records')
local Settle = require('queue.settle')
local Workers = require('queue.workers')
local Clock = require('storage.clock')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, state = Partition.now, Group.state

local Suspects = {}

local ANY_SET = 1000000
local SMALL_SET = 4
local MOST_TAKEN = 100
local MOST_DEATHS = 100
-- The partitions that a dead process had messages from last heard of it within this time of each other.
local SAME_DEATH = 1500
-- A message that ran beside the suspect may be in a group that is paused. The suspect then runs again, unjudged.
local LONGEST_JUDGEMENT = 10 * 60 * 1000

-- The least suspected go first, so that harmless messages finish before the next crash. One whose last crash has yet to
-- be judged comes last. Its rank is then the time from which it may be judged.
function Suspects.add(ref, record)
  Queue.add_suspect(ref, record.diedAloneAt and now + SAME_DEATH or -(record.setSize or ANY_SET))
end

local function dead_letter(ref, record, message)
  local fields = Settle.revisit(ref, record)
  local letter = { kind = 'dead', reason = 'crashed', cause = 'Crashed: ' .. message }
  letter.error = { name = 'Crashed', message = message }
  if fields then Settle.dead_letter(ref, record, fields, letter) end
  return fields ~= nil
end

local function blame(record, running, died_at)
  local message = 'The worker was lost while it held this message'
  Records.note(record, { at = Clock.wall, worker = request.worker, name = 'Crashed', message = message })
  record.losses = record.losses + 1
  record.unproven = record.losses == 1 or nil
  if record.unproven then state.unprovenAt = now end
  if record.losses == 2 then state.relapsedAt = math.max(state.relapsedAt, died_at) end
  if record.losses <= 2 then return end

  -- Quartering finds the culprit in few deaths. One death may be a mere restart, so the first cut is gentler.
  local set = math.min(running, record.setSize or ANY_SET)
  record.setSize = math.max(math.ceil(set / 4), record.setSize and 1 or math.min(set - 1, SMALL_SET))
  if set == 1 then record.diedAloneAt = died_at end
end

-- Notes the death of a worker on the messages that it held. Returns those that are to run again, and how many have
-- become dead letters.
function Suspects.note_death(worker, refs)
  local records, running = {}, 0
  for i, ref in ipairs(refs) do
    records[i] = Records.get(ref)
    if Records.is_suspect(records[i]) then running = running + 1 end
  end
  running = math.max(running, worker.suspects or 0)

  local again, crashed = {}, 0
  for i, ref in ipairs(refs) do
    local record = records[i]
    record.reaped, record.deaths = true, record.deaths + 1
    if not worker.blameless then blame(record, running, worker.heard) end
    if record.deaths < MOST_DEATHS then
      Records.save(ref, record)
      again[#again + 1] = ref
    elseif dead_letter(ref, record, MOST_DEATHS .. ' workers were lost while they held this message') then
      crashed = crashed + 1
    end
  end
  return again, crashed
end

-- Decides whether a suspect's last death was its own doing. Returns 'crashed' if that ends it, and 'wait' if it is too
-- early to say. The process tells what its other subscriptions know, since their messages ran beside the suspect too.
local function judge(ref, record, process)
  local is_calm = process.isCalm and not Workers.has_unproven()
  if not is_calm and now < record.diedAloneAt + LONGEST_JUDGEMENT then return 'wait' end

  local relapsed_at = math.max(state.relapsedAt, now - (process.relapsedAgo or now))
  if is_calm and relapsed_at < record.diedAloneAt - SAME_DEATH then record.crashes = record.crashes + 1 end
  record.diedAloneAt = nil
  if record.crashes < 2 then
    Records.save(ref, record)
    return Suspects.add(ref, record)
  end
  Queue.withdraw(ref)
  return dead_letter(ref, record, 'The process died twice with no other suspect running') and 'crashed'
end

-- A set of one has the process to itself. Other sizes count only suspects that have been through a death as such.
local function fits(process, size)
  if not size then return process.setSize ~= 1 end
  if size == 1 then return process.running == 0 end
  return process.inSets < math.min(size, process.setSize or size)
end

-- Passes suspects to `accept` while the caller's process can run them. It returns whether it took the one, and whether
-- it has room for another. Returns how many suspects have become dead letters instead.
--
-- `process` is kept up to date. It has: room (how many more it would start), running, inSets (how many of those have a
-- set size), setSize (the smallest), isCalm and relapsedAgo.
function Suspects.take(process, accept)
  local crashed = 0
  for _ = 1, MOST_TAKEN do
    local ref, rank = Queue.first_suspect()
    if not ref or rank > now or process.room == 0 then break end
    local record = Records.get(ref)
    local size = record.setSize
    if record.diedAloneAt then
      local finding = judge(ref, record, process)
      if finding == 'wait' then break end
      if finding == 'crashed' then crashed = crashed + 1 end
    elseif fits(process, size) then
      Queue.withdraw(ref)
      local is_taken, has_room = accept(ref, record)
      if is_taken then process.room, process.running = process.room - 1, process.running + 1 end
      if is_taken and size then
        process.inSets, process.setSize = process.inSets + 1, math.min(size, process.setSize or size)
      end
      if not has_room then break end
    else
      break
    end
  end
  return crashed
end

return Suspects
