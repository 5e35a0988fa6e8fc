-- The Redis half of a relay's step. sql/checkpoints.ts has the PostgreSQL half.

local Checkpoint = require('postgres.relay.checkpoint')
local OutboxGroups = require('postgres.relay.outbox-groups')
local Append = require('publish.append')
local Capacity = require('storage.capacity')
local Delayed = require('storage.delayed')
local Log = require('storage.log')
local Partition = require('storage.partition')
local Receipts = require('storage.receipts')
local Values = require('storage.values')

local now, meta = Partition.now, Partition.meta

local Step = {}

-- One step of the outbox relay: if the checkpoint is the one that PostgreSQL has, it takes some receipts, notes changes
-- of groups, adds a batch, and leaves a new checkpoint, which the caller then stores in PostgreSQL.
-- request: outbox, known (PostgreSQL's checkpoint), token (for the new one), names, searched,
--          batch: { bytes, rows, digest, newest, sent, last }, replace (the token that was found in place of the known
--          one), hasLetters (the caller has just put back the dead letters of all lost rows)
function Step.take()
  local known, batch = request.known, request.batch
  local listed = call('HGETALL', keys.groups)
  local lacks_letters
  local function reply(status, result)
    result.status, result.groups, result.revision, result.lacksLetters = status, listed, meta.revision, lacks_letters
    return result
  end

  local groups, absent = OutboxGroups.read(listed)
  if not groups then return reply('stale-groups', {}) end

  local found, found_rows = Checkpoint.read()
  local found_token = found and found.token or ''
  if found and found.previous == known.token and not Checkpoint.is_confirmed() and request.replace ~= found_token then
    local receipts = Receipts.page(request.outbox, found.from, found.to).receipts
    local age = math.abs(now - found.at)
    return reply('ahead', { checkpoint = found, rows = found_rows, receipts = receipts, age = age })
  end

  Log.refresh()
  local damage_mark = Values.digits(meta.lost) .. ' ' .. Values.digits(meta.offset)

  -- Whether another client has deleted the stream, or removed entries that were still needed.
  local function is_damaged()
    if found.damageMark ~= damage_mark then return true end
    if found.removed == meta.removed then return false end
    for i = 2, #listed, 2 do
      if (tonumber(listed[i]) or meta.head) < meta.head then return true end
    end
    return #groups == 0
  end

  local was = {}
  for _, group in ipairs(known.groups) do was[group.name] = group end

  local is_lost = found_token ~= known.token or is_damaged()
  for _, name in ipairs(absent) do is_lost = is_lost or was[name] ~= nil end
  if is_lost and (request.replace ~= found_token or #absent > 0) then
    return reply('mismatch', { found = found_token, absent = absent })
  end
  if #absent > 0 then return reply('stale-groups', { absent = absent }) end

  local checkpoint = { token = request.token, previous = known.token, at = now, removed = meta.removed }
  checkpoint.damageMark, checkpoint.erasure = damage_mark, meta.erasure
  checkpoint.step, checkpoint.sent, checkpoint.last = known.step + 1, known.sent, known.last

  local page
  if is_lost then
    -- If Redis has an older checkpoint, it still has the rows up to that one, unless the stream or a group has changed.
    -- A later redrive also rules that out: Redis would have the message as a discard again, and never run it.
    local is_intact = found and known.redriven <= found.step and found.step <= known.step and not is_damaged()
    for _, group in ipairs(groups) do
      is_intact = is_intact and (not was[group.name] or was[group.name].created == group.created)
    end
    local surviving = is_intact and (Checkpoint.is_confirmed() and found.sent or math.min(found.sent, found.before))
    checkpoint.sent = math.min(known.sent, surviving or 0)
    -- If it was PostgreSQL that lost writes, their positions must not be given to other rows.
    if found then
      checkpoint.step, checkpoint.last = math.max(known.step, found.step) + 1, math.max(known.last, found.last)
    end
    lacks_letters = checkpoint.sent < checkpoint.last
    checkpoint.from, page = '0-0', { receipts = {}, cursor = '0-0', more = true }
  else
    Checkpoint.confirm(found)
    lacks_letters = found.lacks_letters and not request.hasLetters
    checkpoint.from, page = found.to, Receipts.page(request.outbox, found.to, '+')
  end

  local regrouped = #groups ~= #known.groups
  for _, group in ipairs(groups) do
    local old = was[group.name]
    -- If the group's creation time has changed, and not through a loss, it was deleted and recreated.
    if old and (is_lost or old.created == group.created) then
      group.startPosition = old.startPosition
    else
      local after
      group.startPosition, after = OutboxGroups.start_position(group, checkpoint.sent, checkpoint.last)
      if after then return reply('searching', { group = group.name, after = after }) end
      regrouped = true
    end
    group.index = nil
  end

  -- The batch was made for the known checkpoint and its groups. After a loss, the receipts that survived it come first,
  -- so that no group runs a row again for want of them. So do the dead letters, since one may hold its key.
  checkpoint.lacks_letters = lacks_letters
  checkpoint.catching_up = is_lost or (found.catching_up and page.more)
  local is_outdated = is_lost or regrouped or Checkpoint.predates_erasure(found)
  local has_changed = is_outdated or (found.lacks_letters and not lacks_letters)
  local is_catching_up = found and found.catching_up and (page.more or #page.receipts > 0)
  local is_premature = is_outdated or lacks_letters or is_catching_up
  local obstacle, rows = nil, ''
  -- Rows go straight into the stream, so they wait until the delayed messages that are due have gone in before them.
  local is_behind = batch and not is_premature and not Delayed.promote(Delayed.due_up_to())
  local is_adding = batch and not is_premature and not is_behind
  if is_adding then obstacle = Capacity.obstacle(batch.bytes) end
  checkpoint.before = checkpoint.sent
  if is_adding and not obstacle then
    Append.batch()
    checkpoint.sent, checkpoint.last, checkpoint.digest, rows = batch.sent, batch.last, batch.digest, batch.rows
    checkpoint.newest = batch.newest
  elseif not (has_changed or is_behind or page.more or #page.receipts > 0) then
    return reply('unchanged', { obstacle = obstacle, maxmemory = obstacle and select(2, Capacity.server_room()) })
  end

  checkpoint.groups, checkpoint.regrouped, checkpoint.to = groups, regrouped, page.cursor
  Checkpoint.write(checkpoint, rows)
  local more = page.more or is_behind
  return reply('stepped', { checkpoint = checkpoint, rows = rows, receipts = page.receipts, more = more })
end

return Step
