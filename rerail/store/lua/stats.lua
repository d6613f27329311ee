-- How a queue stands, at a cost that doesn't depend on how many jobs it has.
-- Reply: msgpack of a map; see QueueInfo.
--include even_when_full
--include jobs

local totals = call('HMGET', P .. 'totals', 'running', 'succeeded', 'parked')
local counts = {running = tonumber(totals[1]) or 0, succeeded = tonumber(totals[2]) or 0}
for _, state in ipairs({'scheduled', 'retrying', 'dead', 'cancelled'}) do counts[state] = call('ZCARD', P .. state) end
local waiting = call('HLEN', P .. 'jobs')
for _, n in pairs(counts) do waiting = waiting - n end
counts.waiting = waiting

local function head_of(name) return tonumber(call('ZRANGE', P .. name, 0, 0, 'WITHSCORES')[2]) end

local function first_due(lane)
  for _, id in ipairs(call('LRANGE', P .. 'lane:' .. lane, 0, 19)) do
    local job = load(id)
    if job and job.lane == lane then return job.due end
  end
end

-- `ages` has a time for each lane that its first job is no older than. Correcting that here keeps it off the hot path.
local function oldest_waiting()
  local oldest
  for _ = 1, 30 do
    local head = call('ZRANGE', P .. 'ages', 0, 0, 'WITHSCORES')
    if not head[1] or (oldest and oldest <= tonumber(head[2])) then break end
    local due = first_due(head[1]) or tonumber(head[2])
    call('ZADD', P .. 'ages', due, head[1])
    oldest = math.min(oldest or due, due)
  end
  return oldest and math.max(0, now - oldest)
end

local open = {}
for i, name in ipairs(call('SMEMBERS', P .. 'circuits')) do
  open[i] = {name, call('ZCOUNT', P .. 'open:' .. name, now, '+inf')}
end
local due = math.min(head_of('scheduled') or 1e15, head_of('retrying') or 1e15, head_of('gates') or 1e15)
if call('EXISTS', P .. 'outbox') == 1 then due = now end

return cmsgpack.pack({
  counts = counts, parked = tonumber(totals[3]) or 0, oldest = oldest_waiting(), due_in = due < 1e15 and due - now or nil,
  paused = call('SMEMBERS', P .. 'paused'), circuits = open})
