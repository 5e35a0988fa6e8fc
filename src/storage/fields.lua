-- Every field that Ackline stores in a hash or in a JSON record, with its meaning. Each function returns a metatable
-- under which reading or writing any other field is an error. Times are in milliseconds since 1970, and
-- are steady (see storage.clock) unless they are said to be by the wall clock.

local Fields = {}

-- A NUMBER that is absent reads as 0, and an OPTIONAL field as nil.
local NUMBER, OPTIONAL = 0, false

-- A name that ends in a colon declares every field that starts with it.
local function declare(owner, fields)
  local function default_of(_, field)
    local default = fields[field]
    if default == nil then default = fields[string.match(field, '^%a+:')] end
    if default == nil then error(owner .. ' has no field "' .. field .. '"') end
    return default or nil
  end
  return {
    defaults = fields,
    __index = default_of,
    __newindex = function(values, field, value)
      default_of(values, field)
      rawset(values, field, value)
    end,
  }
end

Fields.declare = declare

-- The hash `meta`.
function Fields.partition()
  return declare('A partition', {
    format = NUMBER, -- the version of the stored format
    index = NUMBER, -- its place among the topic's partitions
    born = NUMBER, -- when it was created, by the wall clock, which tells it from one of the same name that replaced it
    revision = NUMBER, -- of the topic's settings
    settings = OPTIONAL, -- a JSON copy of them, in case the list of topics is lost
    maxBytes = NUMBER, -- its share of the topic's limit
    historyAge = NUMBER, -- how long settled entries are kept
    historyBytes = NUMBER, -- and how many bytes of them
    dedupWindow = NUMBER, -- how long a publisher's id is remembered
    trims = NUMBER, -- 1, unless the stream is adopted and must be left whole
    replicas = NUMBER, -- how many the last confirm waited for

    added = NUMBER, -- the position of the last entry; the first ever added is 1
    written = NUMBER, -- the bytes of all entries up to it
    head = NUMBER, -- the position of the last entry that was trimmed
    headBytes = NUMBER, -- the bytes of all entries up to that one
    marked = NUMBER, -- `written`, when a mark was last added to `marks`
    offset = NUMBER, -- `added` less Redis's own count, which starts again if the stream is deleted
    removed = NUMBER, -- how many entries other clients have removed
    foreignUpTo = NUMBER, -- up to this position sizes are estimates, after an erase or another client's entries
    turnsUpTo = NUMBER, -- a position past which no entry is known to have a tenant or a priority
    largeUpTo = NUMBER, -- until this position is trimmed, the next three are kept; see storage.ends
    firstId = OPTIONAL, -- the id of the first entry, unless a trim has just changed that
    firstSince = NUMBER, -- when that entry began to wait, by the wall clock
    lastId = OPTIONAL, -- the id of the last entry

    delayedBytes = NUMBER, -- what delayed messages take
    idBytes = NUMBER, -- what remembered ids, those of tracked messages and producers' records take
    receiptBytes = NUMBER, -- what receipts for the outbox take
    groupBytes = NUMBER, -- what all groups store outside the stream
    scheduleBytes = NUMBER, -- what schedules take
    tenantBytes = NUMBER, -- the part of `groupBytes` that is tenants' records
    credit = NUMBER, -- the bytes that may be added before the server's memory is looked at again
    serverLimit = NUMBER, -- where scripts cannot read it, the server's maxmemory as a client last read or inferred it
    serverUsed = NUMBER, -- what the server used then, plus what the partition has let in since
    serverExpiring = NUMBER, -- how many keys it could evict then
    serverLeeway = NUMBER, -- the bytes that may be let in before those three are read again
    evictableSize = NUMBER, -- about how many bytes the server frees by evicting a key
    evictableUntil = NUMBER, -- until when that estimate counts for publishers
    fullSince = NUMBER, -- since when the server is full
    allowance = NUMBER, -- how much each group's failures may grow until it has room again

    clockAt = NUMBER, -- the last time that it saw, give or take two seconds
    skew = NUMBER, -- the steady time less the wall clock
    steppedAt = NUMBER, -- when the wall clock last stepped
    steppedBy = NUMBER, -- and how far: negative if it went back, and 0 if a second step undid the first
    steps = OPTIONAL, -- JSON with its latest steps; see storage.steps

    nextDue = NUMBER, -- when the first delayed message is due, by the wall clock
    catchUpTo = NUMBER, -- while messages that fell due wait for their turn to enter the stream, the latest due time
    delayedChange = OPTIONAL, -- the token of an operator's last change to one, so that a resend gets the same answer
    tracks = NUMBER, -- 1 once it has had a tracked message
    trackedLast = NUMBER, -- the number of the last list of tracked entries; see storage.tracked
    trackedHead = NUMBER, -- and of the last that was forgotten
    serial = NUMBER, -- the last serial number that was given out
    lost = NUMBER, -- how many messages are known to have gone missing
    lossAt = NUMBER, -- when data was last found missing, by the wall clock
    erasure = OPTIONAL, -- changes when rows of an outbox are erased, which voids the batches that relays have read
    outboxReports = OPTIONAL, -- JSON with what each outbox's relay last reported
    ['checkpoint:'] = OPTIONAL, -- for each outbox, the id of its checkpoint in `receipts`
    ['confirmed:'] = OPTIONAL, -- and that of the last one that PostgreSQL is known to have
  })
end

-- The hash `state`, of a group on one partition.
function Fields.group()
  return declare('A group', {
    created = NUMBER, -- when it was created, by the wall clock
    start = OPTIONAL, -- the stream id after which it began
    cursor = OPTIONAL, -- the id of the last entry that it has read
    read = NUMBER, -- that entry's position
    counted = NUMBER, -- 1 while `read` is known to be exact
    removedSeen = NUMBER, -- the partition's `removed` when `read` was last exact
    corrections = NUMBER, -- how often `read` was put right, which voids a count that is under way
    shared = NUMBER, -- 1 if another program's consumer reads as this group too
    inherit = OPTIONAL, -- while it takes over what an adopted group had pending, the id to go on from
    replayTo = OPTIONAL, -- during a replay, the last id that it had read before
    replayToken = OPTIONAL, -- of the last replay, so that a resend does not rewind it again
    paused = NUMBER, -- when an operator paused it
    largeUnread = OPTIONAL, -- JSON with the time of its first unread entry, if that is large; see stats.entry-age
    largePending = OPTIONAL, -- and with that of its first pending one

    unordered = NUMBER, -- 1 if keys are not heeded; this and the next ten are its definition
    strict = NUMBER, -- 1 if a dead letter holds its key
    onDead = NUMBER, -- 1 if a worker has an `onDead`
    perTenant = OPTIONAL, -- JSON with the `concurrency` and the `rateLimits` of each tenant that has none of its own
    window = NUMBER, -- how long a handled idempotency key is remembered
    claimsById = NUMBER, -- 1 if a message's id is its idempotency key
    rateLimits = OPTIONAL, -- JSON with each limit in force, and the permits that it gave lately
    threshold = NUMBER, -- how many failures in a row open the breaker, or 0 if there is none
    longestGap = NUMBER, -- the longest time between probes
    maxOutage = NUMBER, -- for how long a message's probes use no attempt
    lease = NUMBER, -- the longest of its workers' leases
    lingering = OPTIONAL, -- JSON with the options of workers that have left, and until when each still counts
    lingersUntil = NUMBER, -- the earliest of those times
    differingSince = NUMBER, -- since when its live workers have had different options
    differing = OPTIONAL, -- the names of those options, between commas
    ordering = OPTIONAL, -- while order is being turned on, the stage: 'pending', 'kept' or 'queueing'
    orderingCursor = OPTIONAL, -- where that stage goes on
    outOfTurn = NUMBER, -- how many messages are marked as out of turn; see queue.queue

    backlogBytes = NUMBER, -- what its messages that have not failed take outside the stream
    failureBytes = NUMBER, -- what its retries, dead letters and discards take
    skippedBytes = NUMBER, -- the part of that which is messages that an operator skipped
    idempotencyBytes = NUMBER, -- what its handled idempotency keys take
    stepBytes = NUMBER, -- what saved steps and checkpoints take
    resultBytes = NUMBER, -- what the outcomes of tracked messages take
    jobs = NUMBER, -- how many messages and letters have saved a step or a checkpoint
    dropsUntil = NUMBER, -- until when `jobs` may have a count of undone steps; see queue.jobs.drops
    saves = NUMBER, -- how often messages have saved their progress since it was created
    fullSince = NUMBER, -- the partition's `fullSince`, when the group last looked
    failuresAtFull = NUMBER, -- what its failures took at that time
    ready = NUMBER, -- how many ready messages `backlogBytes` counts
    records = NUMBER, -- how many messages have a record
    blocked = NUMBER, -- how many wait behind another in a queue, or for a paused key
    pausedKeys = NUMBER, -- how many order keys an operator has paused
    removedUnread = NUMBER, -- how many entries that it has yet to read an operator has removed
    removedWaiting = NUMBER, -- and how many refs that are ready or in a lane
    handled = NUMBER, -- this and the next six count messages since it was created
    retried = NUMBER,
    deadTotal = NUMBER,
    discardedTotal = NUMBER,
    duplicates = NUMBER,
    filtered = NUMBER,
    lost = NUMBER,
    oldMark = OPTIONAL, -- JSON with the time and the counts that rates are measured from
    newMark = OPTIONAL, -- those that will take its place
    settled = NUMBER, -- how many messages it had settled at the last heartbeat, plus `saves`
    settledAt = NUMBER, -- when a heartbeat last found that changed
    activity = NUMBER, -- `read` plus `retried` at the last heartbeat
    activeAt = NUMBER, -- when a heartbeat last found that changed
    longestRun = NUMBER, -- how long its longest successful run has lately taken, if that was 5 seconds or more
    longestRunAt = NUMBER, -- when a run last took at least half as long
    retryTurn = NUMBER, -- 1 if retries get the next odd slot, and 0 if new messages do

    inLanes = NUMBER, -- how many messages wait for their tenant's turn
    running = NUMBER, -- how many that workers hold are counted for a tenant
    tenants = NUMBER, -- how many tenants have a record
    tenantBytes = NUMBER, -- the part of `backlogBytes` that those take
    openBreakers = NUMBER, -- how many of them have their breaker open
    timedOutTurns = NUMBER, -- how many turns belong to tenants whose last run timed out
    openTurns = NUMBER, -- and how many to others
    turns = OPTIONAL, -- MessagePack with what queue.tenants.turns keeps of the whole group, and of each priority

    opened = NUMBER, -- when the breaker opened; this and the next nine are kept on partition 0
    succeededAt = NUMBER, -- when a message was last handled
    failures = NUMBER, -- how many `Unavailable` failures there have been since
    streak = NUMBER, -- how many of them were not the message's own fault
    streakKey = OPTIONAL, -- a digest of the key of all of them, or 'many'
    failingTenants = OPTIONAL, -- a digest of each tenant that has failed since, which is not counted in those three
    probeGap = NUMBER, -- the present time between probes
    backlogProbeAt = NUMBER, -- when the next probe from the backlog is due
    newestProbeAt = NUMBER, -- and the next with the newest message
    draining = NUMBER, -- 1 while a test's `drain` keeps the breaker closed
    probes = NUMBER, -- how many probes this partition has drawn from its backlog
    probedFor = NUMBER, -- the `opened` that the next field belongs to
    probedUpTo = OPTIONAL, -- `cursor`, when a probe last looked for the newest message

    unproven = NUMBER, -- how many messages one lost worker has held, and no run has cleared since
    unprovenAt = NUMBER, -- when that number last grew
    relapsedAt = NUMBER, -- when a second worker was last lost with such a message
    missing = NUMBER, -- how many workers may be dead and were not reaped yet, when leases were last checked

    run = OPTIONAL, -- the run of the server on which a worker was last heard
    heard = NUMBER, -- when that was
    cutAt = NUMBER, -- when a worker last came back from a broken connection
    swept = NUMBER, -- when leases were last checked
    sweepDue = NUMBER, -- when the next may run out
    maintainedAt = NUMBER, -- when a worker was last asked to do maintenance
    maintainedProgress = NUMBER, -- `read` plus `handled` at that time
    replicas = NUMBER, -- under Sentinel, how many replicas the primary had
    replicasAt = NUMBER, -- when they were counted
    doubtUntil = NUMBER, -- until when a failover is suspected, because one of them left

    changeToken = OPTIONAL, -- of an operator's last change, so that a resend gets the same answer
    changed = NUMBER, -- that answer
  })
end

-- Those fields of the two hashes above that an idle heartbeat changes, and that only say when something was last done.
function Fields.heard_at()
  return { clockAt = true, heard = true, swept = true, sweepDue = true, maintainedAt = true }
end

-- A value of the hash `workers`.
function Fields.worker()
  return declare('A worker', {
    epoch = OPTIONAL, -- how often it has joined
    seq = NUMBER, -- the number of its last call
    calledIn = NUMBER, -- and the epoch of that call
    lease = OPTIONAL, -- how long it may be silent
    about = OPTIONAL, -- its host, process id and concurrency
    options = OPTIONAL, -- JSON with those of its options that make up the group's definition
    heard = OPTIONAL, -- when it last called
    seenOn = OPTIONAL, -- the run of the server on which its presence subscription was last seen
    absent = OPTIONAL, -- since when that subscription is gone
    excused = OPTIONAL, -- it was given time to return after an outage
    blameless = OPTIONAL, -- if it does not return, the outage is why, and its messages are not suspected
    lost = OPTIONAL, -- it was given up, and its messages are being taken back
    recalled = OPTIONAL, -- the refs that an operator has removed, and that it has yet to hear of
    holding = NUMBER, -- how many messages it has
    suspects = OPTIONAL, -- how many suspects its whole process is running
    symptoms = OPTIONAL, -- what it last reported of slow runs and failing calls; see consume/diagnostics.ts
    idleSince = OPTIONAL, -- since when every heartbeat has found it with a free slot while there was work
    isInLine = OPTIONAL, -- it may be in `idle`; see queue.lookouts
    fetched = OPTIONAL, -- about how many bytes it last fetched
  })
end

-- A value of the hash `records`: what has happened to a message that is not settled.
function Fields.record()
  return declare('A record', {
    attempts = NUMBER, -- how many it has used
    history = OPTIONAL, -- its failures, each with the wall clock's time, a worker, a name and a message
    kept = OPTIONAL, -- if it has left the stream, the size of its copy in `bodies`
    published = OPTIONAL, -- the time in the stream id that it had
    id = OPTIONAL, -- its id, if its ref no longer gives that
    redriven = OPTIONAL, -- an operator has redriven it, so it no longer expires
    redrives = OPTIONAL, -- how often
    drops = OPTIONAL, -- how many of those redrives dropped its steps
    removed = OPTIONAL, -- an operator has removed it, and its ref is still 'unread', 'waiting' or 'running'
    batchSize = OPTIONAL, -- it was in a batch that threw, and is next to be in one of at most this many
    reaped = OPTIONAL, -- it was taken back from a lost worker
    succeeded = OPTIONAL, -- that worker handled it after all
    outcome = OPTIONAL, -- with this JSON as its outcome, if it is tracked
    failedAt = OPTIONAL, -- when it first failed
    probedAt = OPTIONAL, -- when it first failed as a probe, using no attempt
    deaths = NUMBER, -- how many lost workers have ever held it
    losses = NUMBER, -- how many have since a run of it last ended; at two it is a suspect
    unproven = OPTIONAL, -- it is counted in the group's `unproven`
    setSize = OPTIONAL, -- once a process has died with it as a suspect, how many such it may run beside, itself too
    diedAloneAt = OPTIONAL, -- when a process died with no other suspect running, until that is judged
    crashes = NUMBER, -- how many such deaths were found to be its doing
  })
end

-- A value of the hash `tenants`, in MessagePack.
function Fields.tenant()
  return declare('A tenant', {
    name = OPTIONAL, -- its field in the hash, which is not stored again
    weight = OPTIONAL, -- this and the next two are what an operator has set for it
    concurrency = OPTIONAL,
    rateLimit = OPTIONAL,
    paused = OPTIONAL, -- when an operator paused it
    shares = OPTIONAL, -- what it has with each priority
    at = NUMBER, -- when it was saved
    cost = OPTIONAL, -- how long its messages have lately taken
    running = NUMBER, -- how many of its messages workers hold
    starting = NUMBER, -- how many of those count against a rate, and are not known to have started
    grants = OPTIONAL, -- for the period of each rate, the starts that count against it; see queue.grants
    timedOut = OPTIONAL, -- its last run timed out
    retryAt = NUMBER, -- when its last retry is due
    yieldsUntil = NUMBER, -- until when it leaves its room to a suspect
    opened = NUMBER, -- this and the next seven are its breaker, as for a group
    succeededAt = NUMBER,
    failures = NUMBER,
    streak = NUMBER,
    streakKey = OPTIONAL,
    probeGap = NUMBER,
    backlogProbeAt = NUMBER,
    probes = NUMBER,
    wakesAt = OPTIONAL, -- its score in `tenantTimers`: when it may have room again
    listedAt = OPTIONAL, -- in `tenantAges`: since when its oldest message has waited
    expiresAt = OPTIONAL, -- and in `tenantExpiry`: when the record may go
  })
end

-- What a tenant has with one priority.
function Fields.share()
  return declare('A share', {
    fresh = OPTIONAL, -- if this lane has messages, since when the first has waited, by the wall clock
    again = OPTIONAL, -- likewise
    lastKind = OPTIONAL, -- which of the two was served last
    used = NUMBER, -- the handler time of its runs that have ended, divided by its weight
    running = NUMBER, -- how many of its messages workers hold
    heldFor = NUMBER, -- for how long they have, added up
    turn = OPTIONAL, -- its member of `turns`
    standing = OPTIONAL, -- the standing that this was given for
    weight = OPTIONAL, -- and the weight
  })
end

-- The figures of one priority, in the group's `turns`.
function Fields.priority()
  return declare('A priority', {
    round = NUMBER, -- in which it is next served
    level = NUMBER, -- the `used` that a returning tenant starts with
    weight = NUMBER, -- of all the tenants that have a turn
    healthy = NUMBER, -- this and the next two count their turns by standing
    failing = NUMBER,
    timedOut = NUMBER,
  })
end

-- A value of the hash `letters`: a dead letter or a discard.
function Fields.letter()
  return declare('A letter', {
    kind = OPTIONAL, -- 'dead' or 'discarded'
    id = OPTIONAL, -- the message's id
    key = OPTIONAL, -- its order key
    tenant = OPTIONAL, -- its tenant
    holds = OPTIONAL, -- it is first in its key's queue, as under `ordered: 'strict'`
    row = OPTIONAL, -- the outbox row that it came from
    published = OPTIONAL, -- the time in the stream id that it had
    kept = OPTIONAL, -- the size of its copy in `bodies`
    at = OPTIONAL, -- when it became a letter, by the wall clock
    reason = OPTIONAL, -- why, such as 'exhausted'
    error = OPTIONAL, -- the last error's name, message and stack
    cause = OPTIONAL, -- what that error has in common with others of its kind
    attempts = OPTIONAL, -- how many it had used
    history = OPTIONAL, -- as in its record
    redrives = OPTIONAL, -- likewise
    drops = OPTIONAL, -- likewise
    hasSaved = OPTIONAL, -- its message had saved a step or a checkpoint
    isTracked = OPTIONAL, -- its message is tracked
    onDead = OPTIONAL, -- how its run of `onDead` stands; see queue.jobs.on-dead
    review = OPTIONAL, -- when and by whom it was reviewed, and their note
  })
end

-- A value of the hash `producers`.
function Fields.producer()
  return declare('A producer', {
    seq = NUMBER, -- the number of its last batch
    at = OPTIONAL, -- when that was written
    last = OPTIONAL, -- the indexes of the duplicates in it, and of the cancels that came too late
    previous = OPTIONAL, -- and in the batch before
    closed = OPTIONAL, -- another producer has repeated its next batch, so it may write no more
    expires = NUMBER, -- when this record may go
  })
end

-- The hash `state` that monitors share.
function Fields.monitor()
  return declare('The monitor', {
    format = NUMBER, -- the version of the stored format
    born = NUMBER, -- when the hash was created, by the wall clock
    lossAt = NUMBER, -- when a monitor found that it had been lost, likewise
    clockAt = NUMBER, -- as in a partition
    skew = NUMBER, -- as in a partition
    holder = OPTIONAL, -- the process that samples
    heldUntil = NUMBER, -- when its lease runs out
    seq = NUMBER, -- the number of the last event
    ['next:'] = NUMBER, -- for each sink, the number of the event that it is due
    ['claim:'] = OPTIONAL, -- the process that is sending to it
    ['until:'] = NUMBER, -- and until when no other may
    ['failures:'] = NUMBER, -- how many deliveries to it have failed in a row
    ['problem:'] = OPTIONAL, -- JSON of its receiver and its last error, once it keeps failing
    ['used:'] = NUMBER, -- while it fails, until when some process is known to have it
  })
end

return Fields
