-- Removes the finished jobs that retention no longer covers, oldest first.
-- ARGV: msgpack of the retention to use if no pool has published one for this queue.
-- Reply: 1 if there is more to remove.
--include even_when_full
--include moves

local AT_ONCE = 1500 -- plain jobs; any other counts for several
local keep = cmsgpack.unpack(call('GET', P .. 'retention') or ARGV[1])
local kept, steps = tonumber(call('HGET', P .. 'totals', 'kept')) or 0, 0

local function is_over(at)
  return kept + (totals.kept or 0) > keep.memory or (keep.finished and at <= now - keep.finished)
end

local function erase_one(job)
  leave(job)
  erase(job)
  steps = steps + 5
end

local function oldest(state)
  local head = call('ZRANGE', P .. state, 0, 0, 'WITHSCORES')
  return head[1], tonumber(head[2])
end

local function erase_succeeded(ids)
  local plain, states = {}, call('HMGET', STATES, unpack(ids))
  for i, state in ipairs(states) do
    if state and string.byte(state) == SUCCEEDED then
      plain[#plain + 1] = ids[i]
    elseif not is_plain(state) then
      local job = load(ids[i])
      if job and job.state == 'succeeded' then erase_one(job) end
    end
  end
  if #plain == 0 then return end
  total('succeeded', -call('HDEL', STATES, unpack(plain)))
  call('HDEL', JOBS, unpack(plain))
  if call('EXISTS', P .. 'results') == 1 then call('HDEL', P .. 'results', unpack(plain)) end
  steps = steps + #plain
end

-- Returns whether it removed any.
local function trim_succeeded(before)
  local ids, batches = {}, {}
  for _, batch in ipairs(call('XRANGE', P .. 'succeeded', '-', '+', 'COUNT', 20)) do
    local at = string.match(batch[1], '^%d+') / 1000
    if #ids >= 200 or at > before or not is_over(at) then break end
    total('kept', -batch[2][1])
    split_ids(batch[2][2], ids)
    batches[#batches + 1] = batch[1]
  end
  if #batches == 0 then return false end
  call('XDEL', P .. 'succeeded', unpack(batches))
  erase_succeeded(ids)
  steps = steps + #batches
  return true
end

while steps < AT_ONCE do
  local cancelled, at = oldest('cancelled')
  if not trim_succeeded(at or NEVER) then
    if not (cancelled and is_over(at)) then break end
    erase_one(load(cancelled))
  end
end

while keep.dead and steps < AT_ONCE do
  local dead, at = oldest('dead')
  if not dead or at > now - keep.dead then break end
  erase_one(load(dead))
end

for _, name in ipairs(call('SMEMBERS', P .. 'circuits')) do
  local forgotten = math.min(1000, call('ZCOUNT', P .. 'open:' .. name, '-inf', now))
  if forgotten > 0 then call('ZREMRANGEBYRANK', P .. 'open:' .. name, 0, forgotten - 1) end
end

flush_counts()
return steps >= AT_ONCE and 1 or 0
