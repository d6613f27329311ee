-- What may keep a waiting job from starting: a pause, a running limit, a circuit or a rate.
-- A job notes the gates that it passed, so it leaves the same ones even if a deploy has changed the policy since.
--include circuits
--include policies

local paused = {}
local function is_paused(name)
  if paused[name] == nil then paused[name] = call('SISMEMBER', P .. 'paused', name) == 1 end
  return paused[name]
end

-- The first gate that is shut to this task and group, and until when.
local function shut_gate(task, group, lane)
  local policy, name = policy_of(task), present_name(task)
  if is_paused(name) then return 'pause\t' .. name, NEVER end
  local scope = name .. '\t' .. group
  if policy.max_running and (tonumber(call('HGET', P .. 'slots', scope)) or 0) >= policy.max_running then
    return 'slots\t' .. scope, NEVER
  end
  if policy.circuit then
    local circuit = policy.circuit.name .. '\t' .. group
    local until_time = circuit_shut_until(circuit, policy.circuit, lane)
    if until_time then return 'circuit\t' .. circuit, until_time end
  end
  if policy.rate then
    local nth = policy.rate.count - 1
    local start = call('ZREVRANGE', P .. 'rate:' .. scope, nth, nth, 'WITHSCORES')[2]
    if start and start + policy.rate.per >= now then return 'rate\t' .. scope, start + policy.rate.per end
  end
end

-- A rate limits starts, and a lease isn't yet a start. So it counts as one at `start_by`, the latest that the worker
-- will start the job, until the attempt ends and an earlier time is known to be safe.
local function enter_gates(job, start_by)
  local policy, group = policy_of(job.task), job.group or ''
  local scope = policy.name .. '\t' .. group
  if policy.max_running then
    job.slot = scope
    call('HINCRBY', P .. 'slots', scope, 1)
  end
  if policy.circuit then enter_circuit(job, policy.circuit.name .. '\t' .. group, policy.circuit) end
  if policy.rate then
    local key = P .. 'rate:' .. scope
    job.rate = scope
    call('ZADD', key, start_by, job.id .. struct.pack('<d', job.leased))
    local stale = call('ZCOUNT', key, '-inf', now - policy.rate.per - $MAX_START_DELAY)
    if stale > 0 then call('ZREMRANGEBYRANK', key, 0, math.min(stale, 16) - 1) end
    call('PEXPIRE', key, milliseconds(policy.rate.per + $MAX_START_DELAY))
  end
end

-- Every way out of a lease comes through here. `verdict` is as for `leave_circuit`.
local function leave_gates(job, verdict, duration)
  if job.slot then
    if call('HINCRBY', P .. 'slots', job.slot, -1) <= 0 then call('HDEL', P .. 'slots', job.slot) end
    open_gate('slots\t' .. job.slot)
  end
  if job.circuit then leave_circuit(job, verdict, duration) end
  if job.rate then
    local key, start = P .. 'rate:' .. job.rate, job.id .. struct.pack('<d', job.leased)
    if verdict then call('ZADD', key, 'XX', 'LT', now, start) else call('ZREM', key, start) end
    open_gate('rate\t' .. job.rate)
  end
  job.slot, job.circuit, job.rate = nil, nil, nil
end
