-- Choosing the next batch.
--include moves
--include gates

local MAX_BATCH, MAX_BATCH_BYTES = 1024, 1024 * 1024
local MAX_STEPS = 400 -- bounds a lease that meets many ghosts or shut gates; the worker then asks again

local function is_last_attempt(job) return (job.spent or 0) + 1 >= retry_of(job).max_attempts end

-- A lost host is charged for all that it held, started or not. So a worker that runs jobs one after another gets a job
-- that such a charge would kill only by itself. A job with a crash behind it goes by itself to any worker.
local function needs_own_batch(job, serial)
  return job.crashes or job.suspect or (serial and (is_last_attempt(job) or retry_of(job).max_crashes == 1))
end

local function grant(batch, job, record)
  job.state, job.changed, job.lane, job.owner, job.leased = 'running', now, nil, batch.owner, batch.leased
  enter_gates(job, now + batch.start_within)
  if job.key_until then release_key(job, job.key_ttl) end
  save(job)
  batch.ids[#batch.ids + 1], batch.bytes = job.id, batch.bytes + job.size
  batch.records[#batch.ids] = record or ''
  batch.notes[#batch.notes + 1] = {
    #batch.ids - 1, (job.spent or 0) + 1, is_last_attempt(job), job.due,
    (job.crashes or job.suspect) and true or false, job.rate and true or false, job.circuit and true or false,
    job.slot and true or false, job.detached or false}
end

-- Leases, parks or expires a job that was popped from its lane. False if it has to go back and wait for the next batch.
local function consider(batch, job, record, shared)
  batch.steps = batch.steps + 1
  if is_expired(job) then
    job.lane = nil
    finish(job, 'cancelled', 'expired')
    return true
  end
  local lane = shared and own_lane(job)
  if lane and (call('EXISTS', P .. 'lane:' .. lane) == 1 or shut_gate(job.task, '', lane)) then
    push(lane, job)
    save(job)
    return true
  end
  local alone = needs_own_batch(job, batch.serial)
  if #batch.ids > 0 and (alone or batch.bytes + job.size > MAX_BATCH_BYTES) then
    batch.full = true
    return false
  end
  grant(batch, job, record)
  batch.full = alone
  return true
end

-- Whether even a plain job of this task needs a look of its own. It does while a gate that is gone has left earlier
-- ones in a lane of their own, which it mustn't overtake.
local function watcher(several_lanes)
  if not several_lanes and call('EXISTS', P .. 'watched', P .. 'paused') == 0 then return nil end
  local known = {}
  return function(task)
    if known[task] == nil then
      known[task] = policy_of(task).watched or is_paused(present_name(task))
        or call('EXISTS', P .. 'lane:' .. own_lane({task = task})) == 1
    end
    return known[task]
  end
end

local function take_from(batch, lane, most, shared)
  local key, about = P .. 'lane:' .. lane, P .. 'about:' .. lane
  local popped = call('LPOP', key, most) or {}
  if #popped == 0 then return close_lane(lane) end
  local states = call('HMGET', STATES, unpack(popped))
  local records = call('HMGET', JOBS, unpack(popped))
  local ghosts = tonumber(call('HGET', about, 'ghosts')) or 0
  local seen = ghosts > 0 and {} -- with ghosts about, an id may stand in the lane twice
  local ids, out, watched, running = batch.ids, batch.records, batch.watched, plain_running(batch.leased, batch.owner)
  local plain, written, used, skipped = {}, 0, 0, 0

  for i = 1, #popped do
    local id, state, record = popped[i], states[i], records[i]
    if seen and seen[id] then
      skipped = skipped + 1
    elseif record and not state and lane == '0' and not (watched and watched(task_of(record))) then
      local n = #ids + 1
      ids[n], out[n], plain[written + 1], plain[written + 2] = id, record, id, running
      written = written + 2
    else
      local job = (record or not is_plain(state)) and decode(id, state, record)
      if not (job and job.lane == lane) then
        skipped = skipped + 1
      elseif not consider(batch, job, record, shared) then
        break
      end
    end
    if seen then seen[id] = true end
    used = i
    if batch.full then break end
  end

  if written > 0 then call('HSET', STATES, unpack(plain)) end
  if used < #popped then
    local back = {}
    for i = #popped, used + 1, -1 do back[#back + 1] = popped[i] end
    call('LPUSH', key, unpack(back))
  end
  batch.steps = batch.steps + 1 + skipped / 8
  if call('LLEN', key) <= math.max(0, ghosts - skipped) then return close_lane(lane) end
  call('HINCRBY', about, 'popped', used)
  if skipped > 0 then call('HSET', about, 'ghosts', math.max(0, ghosts - skipped)) end
  return true
end

-- A lane whose first job has to wait for the next batch keeps its turn.
local function take_turn(batch, lane)
  local priority, task, group = parse_lane(lane)
  local before = #batch.ids
  if not task then
    local open = take_from(batch, lane, batch.limit - before, true)
    if open and not (batch.full and #batch.ids == before) then call('ZADD', P .. 'ready', next_turn(priority), lane) end
    return
  end
  local served = false
  repeat
    if batch.full and #batch.ids == before then return end
    local gate, until_time = shut_gate(task, group, lane)
    if served and (gate or batch.full or #batch.ids == batch.limit or batch.steps >= MAX_STEPS) then
      call('ZADD', P .. 'ready', next_turn(priority) + 1, lane)
      if not gate then return end
    end
    if gate then
      batch.steps = batch.steps + 1
      return park_lane(lane, gate, until_time)
    end
    served = take_from(batch, lane, 1, false)
  until not served
end

-- Fills `batch` (owner, leased, limit, serial, start_within) with ids, records and notes.
-- Returns whether there may be more to lease.
local function lease(batch)
  if is_paused('') then return false end
  batch.bytes, batch.steps, batch.limit = 0, 0, math.min(batch.limit, MAX_BATCH)
  local lane, other = unpack(call('ZRANGE', P .. 'ready', 0, 1))
  batch.watched = lane and batch.limit > 0 and watcher(other)
  while lane and #batch.ids < batch.limit and batch.steps < MAX_STEPS and not batch.full do
    take_turn(batch, lane)
    lane = call('ZRANGE', P .. 'ready', 0, 0)[1]
  end
  if #batch.ids > 0 then total('running', call('SADD', P .. 'held:' .. batch.owner, unpack(batch.ids))) end
  return lane ~= nil
end
