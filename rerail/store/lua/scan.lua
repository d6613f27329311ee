-- Finds jobs in one state. Finished ones come newest first, the others in the order in which they will run.
-- ARGV: msgpack of the state, the filter (task, reason, error, since, before, failure), the most to find, the cursor.
-- Reply: the ids, joined; msgpack of the next cursor, or nil at the end. A page may be short, or empty, before that.
-- A cursor is a pair of strings that names a place, not an offset, so it stays true while jobs come and go.
--include jobs

local state, filter, limit, cursor = cmsgpack.unpack(ARGV[1])
local AT_ONCE = 700
local found, steps = {}, 0
local needle = filter.error and string.lower(filter.error)

local function matches(job)
  return job and job.state == state
    and (not filter.task or job.task == filter.task)
    and (not filter.reason or job.reason == filter.reason)
    and (not filter.failure or job.failure == filter.failure)
    and (not filter.since or job.changed >= filter.since)
    and (not filter.before or job.changed <= filter.before)
    and (not needle or string.find(string.lower(job.error or ''), needle, 1, true))
end

-- Returns whether the page is complete.
local function look_at(id, lane)
  local job = load(id)
  if matches(job) and job.lane == lane then found[#found + 1] = id end
  steps = steps + 1
  return #found == limit or steps >= AT_ONCE
end

-- How many members of a sorted set come before this place, or also at it.
local function rank_of(key, score, id, inclusive)
  local low, high = call('ZCOUNT', key, '-inf', '(' .. score), call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local member = call('ZRANGE', key, middle, middle)[1]
    if member < id or (inclusive and member == id) then low = middle + 1 else high = middle end
  end
  return low
end

local function scan_sorted(key, newest_first)
  local skip = 0
  if newest_first and (cursor or filter.before) then
    local place = cursor or {string.format('%.17g', filter.before), 'g'}
    skip = call('ZCARD', key) - rank_of(key, place[1], place[2], false)
  elseif cursor then
    skip = rank_of(key, cursor[1], cursor[2], true)
  end
  local most = next(filter) and AT_ONCE or math.min(limit, AT_ONCE)
  local page = call(newest_first and 'ZREVRANGE' or 'ZRANGE', key, skip, skip + most - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    if newest_first and filter.since and tonumber(page[i + 1]) < filter.since then return nil end
    if look_at(page[i]) or i == 2 * most - 1 then return {page[i + 1], page[i]} end
  end
end

local function scan_succeeded()
  local from, done = cursor and cursor[1] or '+', cursor and tonumber(cursor[2]) or 0
  while true do
    local batch = call('XREVRANGE', P .. 'succeeded', from, '-', 'COUNT', 1)[1]
    if not batch or (filter.since and string.match(batch[1], '^%d+') / 1000 < filter.since - 1) then return nil end
    local ids = split_ids(batch[2][2], {})
    for i = #ids - (batch[1] == from and done or 0), 1, -1 do
      if look_at(ids[i]) then return {batch[1], tostring(#ids - i + 1)} end
    end
    from, steps = '(' .. batch[1], steps + 1
  end
end

local function scan_waiting()
  local from = cursor and '[' .. cursor[1] or '-'
  for _, lane in ipairs(call('ZRANGEBYLEX', P .. 'lanes', from, '+', 'LIMIT', 0, AT_ONCE)) do
    local popped = tonumber(call('HGET', P .. 'about:' .. lane, 'popped')) or 0
    local first = cursor and lane == cursor[1] and math.max(0, cursor[2] - popped) or 0
    if steps >= AT_ONCE then return {lane, tostring(popped + first)} end
    for i, id in ipairs(call('LRANGE', P .. 'lane:' .. lane, first, first + AT_ONCE - 1)) do
      if look_at(id, lane) then return {lane, tostring(popped + first + i)} end
    end
    steps = steps + 2
  end
end

local function scan_running()
  local owners = call('HKEYS', P .. 'owners')
  for _, orphan in ipairs(call('SMEMBERS', P .. 'orphans')) do owners[#owners + 1] = orphan end
  table.sort(owners)
  for _, owner in ipairs(owners) do
    local ids = (not cursor or owner >= cursor[1]) and call('SMEMBERS', P .. 'held:' .. owner) or {}
    table.sort(ids)
    for _, id in ipairs(ids) do
      if not (cursor and owner == cursor[1] and id <= cursor[2]) and look_at(id) then return {owner, id} end
    end
  end
end

if filter.failure then
  cursor = scan_sorted(P .. 'failure:' .. filter.failure, true)
elseif state == 'succeeded' then
  cursor = scan_succeeded()
elseif state == 'waiting' then
  cursor = scan_waiting()
elseif state == 'running' then
  cursor = scan_running()
else
  cursor = scan_sorted(P .. state, state == 'dead' or state == 'cancelled')
end
return {table.concat(found), cursor and cmsgpack.pack(cursor) or false}
