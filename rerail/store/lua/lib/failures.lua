-- The index of failing jobs by state, task and kind of error, so that grouping them never means reading them all.
--include queue

local MAX_FAILURE_GROUPS = 300

local function list_failure(job)
  local head = job.state .. '\t' .. job.task .. '\t'
  local group = head .. job.kind
  if call('SADD', P .. 'failures', group) == 1 and call('SCARD', P .. 'failures') > MAX_FAILURE_GROUPS then
    call('SREM', P .. 'failures', group)
    group = head .. string.match(job.kind, '^[^:]*') -- the exception's class alone
    call('SADD', P .. 'failures', group)
  end
  call('ZADD', P .. 'failure:' .. group, now, job.id)
  job.failure, job.kind = group, nil
end

local function unlist_failure(job)
  call('ZREM', P .. 'failure:' .. job.failure, job.id)
  if call('EXISTS', P .. 'failure:' .. job.failure) == 0 then call('SREM', P .. 'failures', job.failure) end
  job.failure = nil
end
