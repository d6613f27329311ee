-- Does what has come due: makes jobs runnable, expires them, and retries timed gates.
-- ARGV: the longest that the scheduler will leave this queue alone.
-- Reply: msgpack of the seconds until more is due, and whether the outbox has anything.
--include even_when_full
--include moves

local AT_ONCE = 400
local steps = 0

local function pop_due(name)
  local ids = call('ZRANGEBYSCORE', P .. name, '-inf', now, 'LIMIT', 0, math.max(AT_ONCE - steps, 50))
  if #ids > 0 then call('ZREMRANGEBYRANK', P .. name, 0, #ids - 1) end
  steps = steps + #ids
  return ids
end

for _, id in ipairs(pop_due('expiring')) do
  local job = load(id)
  -- A running job is left to finish; if it fails, it expires in place of its retry.
  if job and job.state ~= 'running' then
    leave(job)
    finish(job, 'cancelled', 'expired')
  end
end

for _, state in ipairs({'retrying', 'scheduled'}) do
  for _, id in ipairs(pop_due(state)) do
    local job = load(id)
    if job and job.state == state then
      if job.failure then unlist_failure(job) end
      wait(job)
    end
  end
end

local lanes = 0
for _, gate in ipairs(call('ZRANGEBYSCORE', P .. 'gates', '-inf', now, 'LIMIT', 0, 100)) do
  lanes = lanes + open_gate(gate)
  if lanes >= 200 then break end
end

local alarm = now + ARGV[1]
for _, name in ipairs({'expiring', 'retrying', 'scheduled', 'gates'}) do
  alarm = math.min(alarm, tonumber(call('ZRANGE', P .. name, 0, 0, 'WITHSCORES')[2]) or alarm)
end
call('SET', P .. 'alarm', alarm)
flush_counts()
return cmsgpack.pack({alarm - now, call('EXISTS', P .. 'outbox') == 1})
