-- What becomes of a message with a tenant or a priority that a worker comes across outside the lanes.

local Limits = require('queue.tenants.limits')
local Running = require('queue.tenants.running')
local Tenants = require('queue.tenants.tenants')
local Turns = require('queue.tenants.turns')
local Waiting = require('queue.tenants.waiting')
local Entry = require('storage.entry')

local Admission = {}

-- Returns whether the message may run now, and otherwise puts it in its lane. Only a suspect may, since suspects take
-- turns of their own, and then only within its tenant's limits. This adds to its `note`.
function Admission.admit(ref, fields, note)
  if note and note.isSuspect then
    local _, _, name, priority = Entry.routing(fields)
    local tenant = Tenants.get(name or '')
    if Limits.allowed(tenant) > 0 then
      note.turn = { isLimited = Limits.rates(tenant) and true }
      Running.add(tenant, priority or 'normal', { ref })
      tenant.yieldsUntil = nil
      Tenants.place(tenant)
      return true
    end
  end
  Waiting.add_again(ref, fields)
  return false
end

-- Lets a new message run without waiting in its lane, if its tenant is healthy and has room. The caller knows that
-- no other message is waiting for the slot. Returns whether it may.
function Admission.admit_at_once(ref, name, priority)
  local tenant = Tenants.get(name)
  if not Running.is_ordinary(tenant) or Limits.room(tenant) == 0 or Limits.is_open(tenant) then return false end
  local share = Tenants.share(tenant, priority)
  share.used = math.max(share.used, Turns.level(priority))
  Turns.note_served(name, priority, 1, share.used, Tenants.cost(tenant))
  Running.add(tenant, priority, { ref })
  return true
end

return Admission
