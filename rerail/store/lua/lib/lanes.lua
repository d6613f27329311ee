-- Where waiting jobs stand.
--
-- A lane is a list of ids. Each priority has a shared lane, named after it. Jobs with a group, and jobs that have met
-- a shut gate, stand in a lane of their own kind: priority, task, group. A lane is either in `ready`, or parked whole
-- behind one gate, so a shut gate costs nothing while it stays shut.
--
-- Taking an id out of the middle of a list is slow, so a job that stops waiting leaves a ghost for leasing to skip.
-- `about:LANE` holds the number of ghosts, the gate, and how many ids have been popped, which keeps cursors true.
--include arrive
--include alarm
--include counts

local NEVER = 1e15
local LANES_PER_OPENING = 100

local function own_lane(job) return (job.priority or 0) .. '\t' .. job.task .. '\t' .. (job.group or '') end

-- Priority; and for a lane that isn't shared, task and group.
local function parse_lane(lane)
  local priority, task, group = string.match(lane, '^(.-)\t(.*)\t(.-)$')
  return tonumber(priority or lane), task, group
end

local function live_jobs(lane)
  return call('LLEN', P .. 'lane:' .. lane) - (tonumber(call('HGET', P .. 'about:' .. lane, 'ghosts')) or 0)
end

local function push(lane, job, front)
  job.lane = lane
  if call(front and 'LPUSH' or 'RPUSH', P .. 'lane:' .. lane, job.id) == 1 then
    open_lane(lane, job.priority or 0, job.due)
    return
  end
  if front then call('HINCRBY', P .. 'about:' .. lane, 'popped', -1) end
  if string.find(lane, '\t') and call('HEXISTS', P .. 'about:' .. lane, 'gate') == 1 then total('parked', 1) end
end

local function close_lane(lane)
  call('UNLINK', P .. 'lane:' .. lane, P .. 'about:' .. lane)
  call('ZREM', P .. 'ready', lane)
  call('ZREM', P .. 'lanes', lane)
  call('ZREM', P .. 'ages', lane)
end

local function leave_lane(lane)
  local gate = call('HGET', P .. 'about:' .. lane, 'gate')
  if gate then total('parked', -1) end
  if call('HINCRBY', P .. 'about:' .. lane, 'ghosts', 1) < call('LLEN', P .. 'lane:' .. lane) then return end
  close_lane(lane)
  if gate then
    call('ZREM', P .. 'behind:' .. gate, lane)
    if call('EXISTS', P .. 'behind:' .. gate) == 0 then call('ZREM', P .. 'gates', gate) end
  end
end

-- `gates` says when the scheduler should try each shut gate again: NEVER for one that only an event can open.
local function park_lane(lane, gate, until_time)
  call('ZADD', P .. 'behind:' .. gate, call('ZSCORE', P .. 'ready', lane), lane)
  call('ZREM', P .. 'ready', lane)
  call('HSET', P .. 'about:' .. lane, 'gate', gate)
  call('ZADD', P .. 'gates', until_time, gate)
  total('parked', live_jobs(lane))
  set_alarm(until_time)
end

-- Lets the lanes behind a gate try it again, and leaves those past the limit to the scheduler. Returns how many moved.
local function open_gate(gate)
  local lanes = call('ZPOPMIN', P .. 'behind:' .. gate, LANES_PER_OPENING)
  if #lanes == 0 then return 0 end
  for i = 1, #lanes, 2 do
    call('ZADD', P .. 'ready', lanes[i + 1], lanes[i])
    call('HDEL', P .. 'about:' .. lanes[i], 'gate')
    total('parked', -live_jobs(lanes[i]))
  end
  if call('EXISTS', P .. 'behind:' .. gate) == 1 then
    call('ZADD', P .. 'gates', now, gate)
    set_alarm(now)
  else
    call('ZREM', P .. 'gates', gate)
  end
  wake_worker()
  return #lanes / 2
end
