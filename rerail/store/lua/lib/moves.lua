-- The moves between states. A job first leaves the state that it is in, with `leave` or, if it is running, with
-- `end_attempt`; then one of `wait`, `schedule`, `finish` and `erase` says what becomes of it.
--include jobs
--include lanes
--include policies
--include failures

local FINISHED = {succeeded = true, dead = true, cancelled = true}
local JOB_OVERHEAD = 280 -- bytes that Redis spends on a finished job beside its record, result and history

local function key_of(job) return P .. 'key:' .. job.task .. '\t' .. job.key end

local function release_key(job, ttl)
  if not (job.key and call('GET', key_of(job)) == job.id) then return end
  if not ttl then
    call('DEL', key_of(job))
  elseif call('PTTL', key_of(job)) == -1 then
    call('PEXPIRE', key_of(job), milliseconds(ttl))
  end
end

local function weight_of(job) return JOB_OVERHEAD + job.size + (job.history_size or 0) end

local function leave(job)
  if job.state == 'waiting' then
    leave_lane(job.lane)
    job.lane = nil
  elseif job.state == 'succeeded' then
    total('succeeded', -1) -- its id and its weight stay with its batch until that is trimmed
  else
    call('ZREM', P .. job.state, job.id)
    if job.state == 'cancelled' then total('kept', -weight_of(job)) end
  end
  if job.failure then unlist_failure(job) end
end

local function enter(job, state)
  job.state, job.changed = state, now
  if job.kind then list_failure(job) end
end

local function wait(job, front)
  job.kind = nil
  enter(job, 'waiting')
  local lane = own_lane(job)
  if not (job.group or (front and call('EXISTS', P .. 'lane:' .. lane) == 1)) then lane = tostring(job.priority or 0) end
  push(lane, job, front)
  save(job)
end

-- `state` is 'scheduled' or 'retrying'.
local function schedule(job, state, due)
  job.due = due
  if due <= now then return wait(job) end
  enter(job, state)
  call('ZADD', P .. state, due, job.id)
  set_alarm(due)
  save(job)
end

-- Succeeded jobs are indexed by the batch, which the caller does.
local function finish(job, state, reason)
  job.reason, job.cancel, job.due = reason, nil, nil
  if state ~= 'dead' then job.kind = nil end
  enter(job, state)
  release_key(job, job.key_ttl)
  if job.expires then call('ZREM', P .. 'expiring', job.id) end
  if state ~= 'succeeded' then call('ZADD', P .. state, now, job.id) end
  if state == 'cancelled' then total('kept', weight_of(job)) end
  save(job)
end

-- Leaves the unique key, which may have a `key_ttl` to outlive the job by.
local function erase(job)
  if job.expires then call('ZREM', P .. 'expiring', job.id) end
  call('HDEL', P .. 'jobs', job.id)
  call('HDEL', STATES, job.id)
  call('HDEL', P .. 'results', job.id)
  call('DEL', P .. 'history:' .. job.id, P .. 'body:' .. job.id)
end

local function is_expired(job) return job.expires and job.expires <= now end
