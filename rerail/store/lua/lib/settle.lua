-- Settling a run of endings (see endings.py). Each names its lease by owner and time, so an ending that comes twice,
-- from the worker and its supervisor or through a resend, finds the lease gone and does nothing.
--include end_attempt

local SUCCESS = {outcome = 'succeeded'}

local function keep_succeeded(ids, weight)
  call('XADD', P .. 'succeeded', '*', weight, table.concat(ids))
  total('succeeded', #ids)
  total('kept', weight)
  chart[CHART_SUCCEEDED] = #ids
end

-- `sent` is the sender's monotonic clock as the call left. Reading it as now puts the sender's times on Redis's clock,
-- never too early.
local function settle(owner, endings, sent)
  local ids, starts, n, at, length = {}, {}, 0, 1, #endings
  local sub, unpack_struct, pack_struct = string.sub, struct.unpack, struct.pack
  while at <= length do
    n = n + 1
    ids[n], starts[n] = sub(endings, at + 4, at + 27), at + 28
    at = at + 4 + unpack_struct('<I4', endings, at)
  end
  if n == 0 then return end

  local states, shift = call('HMGET', STATES, unpack(ids)), now - sent
  local plain, written, results, succeeded, weight, ended = {}, 0, {}, {}, 0, {}
  local waits, durations, lease, running = histogram(), {}, nil, nil
  for i = 1, n do
    local id = ids[i]
    local failed, leased, started, finished, due, size, task, detail = unpack_struct('<BddddI4Bc0I4c0', endings, starts[i])
    started, finished = started + shift, finished + shift
    if leased ~= lease then lease, running = leased, plain_running(leased, owner) end
    local kept
    if states[i] == running and failed == 0 then
      plain[written + 1], plain[written + 2] = id, pack_struct('<Bddc0', SUCCEEDED, started, finished, owner)
      written = written + 2
      if not durations[task] then durations[task] = histogram() end
      observe(durations[task], finished - started)
      observe(waits, started - due)
      ended[#ended + 1], kept = id, JOB_OVERHEAD + size
    else
      local job = states[i] and decode(id, states[i])
      if job and job.owner == owner and job.leased == leased then
        local report = failed == 0 and SUCCESS or cmsgpack.unpack(detail)
        if report.outcome then observe(waits, started - job.due) end
        end_attempt(job, report, started, finished)
        ended[#ended + 1], kept = id, failed == 0 and weight_of(job)
      end
    end
    if kept then
      succeeded[#succeeded + 1], weight = id, weight + kept
      if detail ~= '' then
        results[#results + 1] = id
        results[#results + 1] = detail
        weight = weight + #detail + 80
      end
    end
  end

  if written > 0 then call('HSET', STATES, unpack(plain)) end
  if #results > 0 then call('HSET', P .. 'results', unpack(results)) end
  if #succeeded > 0 then keep_succeeded(succeeded, weight) end
  if #ended > 0 then total('running', -call('SREM', P .. 'held:' .. owner, unpack(ended))) end
  for task, took in pairs(durations) do count_histogram('attempt\t' .. policy_of(task).name .. '\tsucceeded', took) end
  count_histogram('wait', waits)
end
