-- Owners and the heartbeats that keep them.
--
-- `owners` maps each worker process to its pool, `owner:NAME` remembers its last exchange, and `held:NAME` is the set
-- of jobs that it has leased. `beats` says when each pool's leases lapse.
--include queue

-- Leases lapse by a clock that runs only while someone is here to wind it, so time in which Redis was down or frozen
-- counts against nobody.
local LONGEST_STEP = 0.6
local function uptime()
  local clock = call('HMGET', P .. 'clock', 'wound', 'uptime')
  local up = (tonumber(clock[2]) or 0) + math.max(0, math.min(LONGEST_STEP, now - (tonumber(clock[1]) or now)))
  call('HSET', P .. 'clock', 'wound', now, 'uptime', up)
  return up
end

-- From here on the owner's calls are refused. It stays in `orphans` until all that it held has been dealt with.
local function fence(owner)
  if call('HDEL', P .. 'owners', owner) == 1 then call('SADD', P .. 'orphans', owner) end
  call('DEL', P .. 'owner:' .. owner, P .. 'wake:' .. owner)
end

local function fence_pool(pool)
  local owners = call('HGETALL', P .. 'owners')
  for i = 1, #owners, 2 do
    if owners[i + 1] == pool then fence(owners[i]) end
  end
  call('ZREM', P .. 'beats', pool)
end
