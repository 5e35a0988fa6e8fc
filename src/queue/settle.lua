-- The ways in which a message ends or goes round again. The caller has taken it from where it was.

local Queue = require('queue.queue')
local Records = require('queue.records')
local Clock = require('storage.clock')
local Entry = require('storage.entry')
local Group = require('storage.group')
local Partition = require('storage.partition')

local now, meta, state, group = Partition.now, Partition.meta, Group.state, Group.name

local Settle = {}

local HANDLED_KEY_OVERHEAD = 96
local LEAN_MESSAGE = 80
local ELLIPSIS = '…'

-- Forgets messages and lets their followers go. Returns their idempotency keys.
local function finish(refs)
  call('XACK', keys.log, group, unpack(refs))
  Records.forget(refs)
  if state.jobs > 0 then require('queue.jobs.saved').forget(refs) end
  return Queue.release(refs)
end

-- `rows` are the outbox rows among them.
function Settle.handled(refs, rows)
  for _, name in ipairs(finish(refs)) do
    if call('ZADD', keys.handledKeys, now + state.window, name) == 1 then
      Group.charge('idempotencyBytes', #name + HANDLED_KEY_OVERHEAD)
    end
  end
  Group.count('handled', #refs)
  if rows and #rows > 0 then require('storage.receipts').add('handled', rows) end
end

-- Ends messages that a worker's filter has passed over. The outbox counts them as handled, as it does duplicates.
-- messages: for each ref, its ref, row and isTracked
function Settle.filtered(refs, messages)
  local rows = {}
  for _, message in ipairs(messages) do
    rows[#rows + 1] = message.row
    if message.isTracked then
      local ref = message.ref
      require('queue.jobs.results').filtered(ref, Records.body(ref, Records.get(ref)) or {})
    end
  end
  finish(refs)
  Group.count('filtered', #refs)
  if #rows > 0 then require('storage.receipts').add('handled', rows) end
end

function Settle.expire_handled_keys(most)
  local bytes, done = Partition.expire(keys.handledKeys, most, HANDLED_KEY_OVERHEAD)
  Group.charge('idempotencyBytes', -bytes)
  return done
end

-- Says whether a message is to 'run', is to 'wait' for another with its idempotency key, or is a 'duplicate'.
-- claim: ref, key, row, isTracked
function Settle.claim(claim)
  local expiry = call('ZSCORE', keys.handledKeys, claim.key)
  if not expiry or tonumber(expiry) <= now then return Queue.claim(claim.ref, claim.key) and 'run' or 'wait' end
  if claim.isTracked then
    require('queue.jobs.results').duplicate(claim.ref, Records.body(claim.ref, Records.get(claim.ref)) or {})
  end
  finish({ claim.ref })
  Group.count('duplicates', 1)
  if claim.row then require('storage.receipts').add('handled', { claim.row }) end
  return 'duplicate'
end

-- The fields of a message that is still to be dealt with. If it has succeeded meanwhile, or someone has removed its
-- entry, it ends here and there are none.
function Settle.revisit(ref, record)
  local fields = Records.body(ref, record)
  if record.succeeded then
    if fields and record.outcome then require('queue.jobs.results').handled(ref, fields, record.outcome) end
    Settle.handled({ ref }, { fields and Entry.envelope(fields).row or nil })
  elseif not fields then
    finish({ ref })
    Group.note_lost(1)
  else
    return fields
  end
end

-- A success that came after its worker was given up. It takes effect when the message is next at rest, so that its key
-- stays locked while another worker may be running it.
function Settle.late_success(ref, id, outcome)
  local record = Records.get(ref)
  local fields = record.reaped and Records.body(ref, record)
  -- After a failover, a ref may name another message.
  if not fields or Entry.message_id(ref, fields, record) ~= id then return end
  record.succeeded, record.outcome = true, outcome
  Records.save(ref, record)
  if Queue.withdraw(ref) then Settle.revisit(ref, record) end
end

-- Makes a letter of a message, which the caller then ends. `letter` comes with its kind, reason, cause and error.
function Settle.write_letter(ref, record, fields, letter)
  local envelope = Entry.envelope(fields)
  letter.id, letter.key, letter.row = Entry.message_id(ref, fields, record), envelope.key, envelope.row
  letter.tenant = select(3, Entry.routing(fields))
  letter.attempts, letter.history = record.attempts, record.history
  letter.published, letter.at = record.published or Entry.time(ref), Clock.wall
  letter.redrives, letter.drops, letter.isTracked = record.redrives, record.drops, envelope.track and true
  if not record.redriven and state.dropsUntil > now then letter.drops = require('queue.jobs.drops').of(letter.id) end
  letter.onDead = letter.kind == 'dead' and state.onDead == 1 and { state = 'pending', attempts = 0 } or nil

  local letter_ref = Group.new_ref()
  if state.jobs > 0 then letter.hasSaved = require('queue.jobs.saved').move(ref, letter_ref) end
  if letter.isTracked then require('queue.jobs.results').failed(ref, fields, letter_ref, letter) end
  local may_hold = state.strict == 1 and letter.kind == 'dead' and letter.reason ~= 'skipped'
  letter.holds = may_hold and Queue.pass_key(ref, letter_ref) or nil
  require('queue.letters').add(letter_ref, letter, fields)
  Group.count(letter.kind .. 'Total', 1)
  if letter.row then require('storage.receipts').add(letter.kind, { letter.row }, letter_ref, letter) end
end

function Settle.dead_letter(ref, record, fields, letter)
  Settle.write_letter(ref, record, fields, letter)
  finish({ ref })
end

-- Discards a message that may no longer start, and returns whether it did. Workers check this too, just before a start,
-- but a message that is discarded here takes no permit, no turn and no probe.
function Settle.expire(ref, record, fields)
  if record.redriven or not Entry.has_expired(fields) then return false end
  -- A discard has no onDead, so nothing would undo the steps that it has finished.
  if state.jobs > 0 and require('queue.jobs.saved').time(ref) then return false end
  local failure = { name = 'Expired', message = 'The message expired before its handler could start' }
  local letter = { kind = 'discarded', reason = 'expired', cause = 'Expired', error = failure }
  Settle.dead_letter(ref, record, fields, letter)
  return true
end

-- Cuts a long text in the middle, to at most `bytes`, and never inside a UTF-8 character.
local function shorten(text, bytes)
  if #text <= bytes then return text end
  local half = math.floor((bytes - #ELLIPSIS) / 2)
  -- The head takes one byte too many, and then drops the character that this byte belongs to.
  local head = string.gsub(string.sub(text, 1, half + 1), '[^\128-\191][\128-\191]*$', '')
  local tail = string.gsub(string.sub(text, -half), '^[\128-\191]+', '')
  return head .. ELLIPSIS .. tail
end

-- While the topic is past its limit, a failure is described briefly. Of a long chain, the innermost error is kept.
local function describe(failure)
  if Partition.used_bytes() <= meta.maxBytes and meta.fullSince == 0 then return failure end
  local innermost = #failure.message > LEAN_MESSAGE and string.match(failure.message, '^.*(; caused by .*)')
  local message = innermost and ELLIPSIS .. innermost or failure.message
  return { name = failure.name, message = shorten(message, LEAN_MESSAGE) }
end

local function retry(run, record, fields)
  if not record.kept then Records.keep(run.ref, record, run.ref, fields) end
  Records.save(run.ref, record)
  local delay = run.at and run.at - Clock.wall or run.delay
  -- The time is rounded down, and a wait that was asked for must not end early.
  local due = delay > 0 and now + delay + 1 or now
  Queue.park(run.ref, due)
  Group.count('retried', 1)
  return due
end

-- Returns when the message is due again, if it is retried.
-- run: ref, kind ('retry', 'dead' or 'discarded') and failure; for a retry, delay or at, and isFree if it uses no
-- attempt; otherwise reason and cause
function Settle.failed(run)
  local record = Records.get(run.ref)
  local fields = Settle.revisit(run.ref, record)
  if not fields then return end

  local failure = describe(run.failure)
  Records.clear(record)
  Records.note(record, { at = Clock.wall, worker = request.worker, name = failure.name, message = failure.message })
  record.failedAt = record.failedAt or now
  if run.isFree then record.probedAt = record.probedAt or now else record.attempts = record.attempts + 1 end
  if run.kind == 'retry' then return retry(run, record, fields) end
  local letter = { kind = run.kind, reason = run.reason, cause = run.cause, error = failure }
  Settle.dead_letter(run.ref, record, fields, letter)
end

return Settle
