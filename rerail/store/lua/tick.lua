-- Reads a schedule, and fires it if a tick is given. A schedule that is new, or whose timing has changed, starts now.
-- ARGV: name, timing, the key's ttl; to fire also the `since` that the tick follows, the tick, overlap (0 or 1), and
--       the job's id, body and options.
-- Reply: msgpack of now, the time since which no tick has been dealt with, and what was done.
--include add

local key = P .. 'schedule:' .. ARGV[1]
local stored = call('HMGET', key, 'timing', 'since', 'job')
local since, done = tonumber(stored[2]), 'nothing'

if stored[1] ~= ARGV[2] then
  since = now
  call('HSET', key, 'timing', ARGV[2], 'since', since)
elseif since == tonumber(ARGV[4]) and tonumber(ARGV[5]) <= now then
  local refusal = check_staged(ARGV[7], ARGV[8])
  if refusal then return refusal end
  since = now
  call('HSET', key, 'since', since)
  local last = ARGV[6] == '0' and stored[3] and load(stored[3])
  if last and last.state == 'retrying' then
    leave(last)
    release_key(last)
    finish(last, 'cancelled', 'replaced')
  end
  local fired = (not last or FINISHED[last.state]) and add(ARGV[7], ARGV[8], ARGV[9]) == ARGV[7]
  if fired then call('HSET', key, 'job', ARGV[7], 'fired', now) end
  done = fired and 'fired' or 'skipped'
end
call('EXPIRE', key, ARGV[3])
flush_counts()
return cmsgpack.pack({now, since, done})
