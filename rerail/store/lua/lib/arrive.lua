-- Opening a lane, and adding plain jobs. A lane is a list of waiting jobs' ids; see lanes.lua.
--include queue

-- One token wakes one idle worker, which leaves another if there is more to do.
local function wake_worker()
  if call('EXISTS', P .. 'wake') == 0 then call('RPUSH', P .. 'wake', '') end
end

-- Lanes are served by priority, and take turns within one.
local function next_turn(priority)
  return math.floor(now * 1000) - priority * 2 ^ 42
end

local function open_lane(lane, priority, due)
  call('ZADD', P .. 'ready', next_turn(priority), lane)
  call('ZADD', P .. 'lanes', 0, lane)
  call('ZADD', P .. 'ages', due, lane)
  wake_worker()
end

-- A call that finds its work already done still writes something, so that WAIT covers the earlier write.
local function note_resend() call('SET', P .. 'format', format) end

-- False if the id is taken, which means that this job was sent before.
local JOBS, stamp = P .. 'jobs', struct.pack('<d', now)
local function add_record(id, body)
  if call('HSETNX', JOBS, id, stamp .. body) == 1 then return true end
  note_resend()
  return false
end

local function push_plain(...)
  if call('RPUSH', P .. 'lane:0', ...) == select('#', ...) then open_lane('0', 0, now) end
end
