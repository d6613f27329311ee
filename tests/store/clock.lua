-- Goes in front of a script under test, and makes the last argument its time. That time is decades ahead, so that no
-- key expires until the test says so.
local real_call, test_time = redis.call, tonumber(table.remove(ARGV))
local MILLISECONDS = {EX = 1000, EXPIRE = 1000, PX = 1, PEXPIRE = 1}

local function expire(key, unit, ttl)
  return real_call('PEXPIREAT', key, string.format('%d', test_time * 1000 + ttl * MILLISECONDS[unit]))
end

local function timed_call(command, key, ...)
  local first, second, third = ...
  if command == 'TIME' then return {test_time, 0} end
  if MILLISECONDS[command] then return expire(key, command, first) end
  if command == 'SET' and MILLISECONDS[second] then return real_call('SET', key, first), expire(key, second, third) end
  if command == 'XADD' then
    local id = string.format('%d-%d', test_time * 1000, real_call('INCR', 'rerail:entries:' .. key))
    return real_call('XADD', key, id, second, third)
  end
  return real_call(command, key, ...)
end

local redis = {call = timed_call, error_reply = redis.error_reply, sha1hex = redis.sha1hex}
