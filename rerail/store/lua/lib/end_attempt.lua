-- What happens when an attempt ends, however it ended and whoever reports it.
--include moves
--include gates

local KEEP_FIRST, KEEP_IN_ALL = 10, 50
local PATIENCE_WITH_MISUNDERSTOOD = 24 * 3600
local FAILURES = {failed = true, timed_out = true, crashed = true, lost = true}

-- Uniform in [0, 1). Redis 6 gives every script the same math.random.
local function chance(job)
  return tonumber(string.sub(redis.sha1hex(job.id .. stamp), 1, 8), 16) / 2 ^ 32
end

local function backoff(job, retry)
  return retry.waits[math.min(job.spent, #retry.waits)] * (1 - retry.jitter * chance(job))
end

-- The next state; then for a finished job its reason, and for a job that runs later how long it waits.
local function decide(job, report)
  local outcome = report.outcome
  if outcome == 'succeeded' then return 'succeeded' end
  if outcome == 'cancelled' or job.cancel then return 'cancelled' end
  if report.dead then return 'dead', report.dead end
  local retry = retry_of(job)
  if (outcome == 'crashed' or outcome == 'lost') and job.crashes >= retry.max_crashes then return 'dead', 'crashes' end
  if FAILURES[outcome] and job.spent >= retry.max_attempts then return 'dead', 'exhausted' end
  if is_expired(job) then return 'cancelled', 'expired' end
  if FAILURES[outcome] then return 'retrying', nil, report.delay or backoff(job, retry) end
  if report.misunderstood then
    local waited = now - job.misunderstood_since
    if waited >= PATIENCE_WITH_MISUNDERSTOOD then return 'dead', report.misunderstood end
    return 'scheduled', nil, math.min(60, 1 + waited / 4) * (1 - chance(job) / 2)
  end
  if outcome == 'deferred' then return 'scheduled', nil, report.delay end
  return 'waiting'
end

local function charge(job, report)
  local outcome = report.outcome
  job.number = (job.number or 0) + 1
  if FAILURES[outcome] or outcome == 'succeeded' then job.spent = (job.spent or 0) + 1 end
  if outcome == 'crashed' or outcome == 'lost' then job.crashes = (job.crashes or 0) + 1 end
  job.suspect = report.suspect or (outcome == 'interrupted' and job.suspect) or nil
  job.misunderstood_since = report.misunderstood and (job.misunderstood_since or now)
  job.error, job.kind = report.error, report.kind
end

local function write_history(job, report, worker, started, finished, due)
  local key = P .. 'history:' .. job.id
  local row = cmsgpack.pack(
    {job.number, report.outcome, started, finished, worker, report.error or false, report.traceback or false, due or false})
  local rows = call('RPUSH', key, row)
  if rows > KEEP_IN_ALL then
    job.history_size = job.history_size - #call('LINDEX', key, KEEP_FIRST)
    call('LSET', key, KEEP_FIRST, '')
    call('LREM', key, 1, '')
  end
  job.history_size = (job.history_size or 300) + #row
end

local function count_attempt(job, outcome, state, reason, duration)
  local task, took = policy_of(job.task).name, histogram()
  observe(took, duration)
  count_histogram('attempt\t' .. task .. '\t' .. outcome, took)
  if FAILURES[outcome] then chart[CHART_FAILED] = chart[CHART_FAILED] + 1 end
  if state == 'retrying' then count('retry\t' .. task, 1) end
  if state == 'dead' then
    count('dead\t' .. task .. '\t' .. reason, 1)
    chart[CHART_DEAD] = chart[CHART_DEAD] + 1
  end
end

-- The follow-up may belong to another queue, so the scheduler delivers it.
local function post_on_dead(job)
  local on_dead = policy_of(job.task).on_dead
  if not on_dead then return end
  call('HSET', P .. 'outbox', string.sub(redis.sha1hex(job.id .. stamp), 1, 24), cmsgpack.pack({on_dead, job.id}))
  set_alarm(now)
end

local function verdict_of(report)
  if report.outcome == 'succeeded' then return 'up' end
  return report.trips and 'down' or report.outcome and 'nothing'
end

-- Ends the lease of a running job. `report` is described in endings.py; one with no outcome hands back a job that
-- never started. The caller takes the id from its owner.
local function end_attempt(job, report, started, finished)
  local outcome, worker, attempt = report.outcome, job.owner, (job.spent or 0) + 1
  leave_gates(job, verdict_of(report), math.max(0, finished - started))
  if job.cancel then call('HDEL', P .. 'cancelling', job.id) end
  job.owner, job.leased = nil, nil
  if outcome then charge(job, report) end

  local state, reason, delay = decide(job, report)
  local due = delay and finished + delay
  if outcome then
    write_history(job, report, worker, started, finished, due)
    count_attempt(job, outcome, state, reason, finished - started)
  end
  if outcome and outcome ~= 'succeeded' then
    events[#events + 1] = {
      id = job.id, task = job.task, outcome = outcome, attempt = attempt,
      state = state, reason = reason, retry_in = delay, error = report.error, misunderstood = report.misunderstood,
      traceback = (job.number == 1 or state == 'dead') and report.traceback or nil}
  end

  if due then
    schedule(job, state, due)
  elseif state == 'waiting' then
    wait(job, true)
  else
    finish(job, state, reason)
    if state == 'dead' then post_on_dead(job) end
  end
end
