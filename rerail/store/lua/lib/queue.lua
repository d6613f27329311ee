-- What every script of a queue starts with.
-- KEYS[1] is the queue's key prefix. No such key exists, so a Cluster refuses the whole script while the slot is
-- migrating, where it would otherwise fail halfway through, on the first key that had already moved.
local call, P = redis.call, KEYS[1]

local format = call('GET', P .. 'format')
if format ~= '$FORMAT' then
  return redis.error_reply(format and 'RERAIL_FORMAT the data is in format ' .. format or 'RERAIL_UNOPENED queue')
end

local time = call('TIME')
local now = time[1] + time[2] / 1e6
