-- The groups of failing jobs.
-- Reply: msgpack of [group, count, first, last, the latest job's id, its error, its reason] for each.
--include jobs

local groups = {}
for i, group in ipairs(call('SMEMBERS', P .. 'failures')) do
  local key = P .. 'failure:' .. group
  local first, last = call('ZRANGE', key, 0, 0, 'WITHSCORES'), call('ZRANGE', key, -1, -1, 'WITHSCORES')
  local job = load(last[1])
  groups[i] = {group, call('ZCARD', key), tonumber(first[2]), tonumber(last[2]), job.id, job.error or '', job.reason or false}
end
return cmsgpack.pack(groups)
