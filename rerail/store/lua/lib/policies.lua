-- Task policies, as the pools published them.
--include queue

local policies = {}

-- `name` is the task's present name, which differs from `task` for an alias, and is '' for a task that no pool has.
local function policy_of(task)
  local policy = policies[task]
  if not policy then
    local stored = call('HGET', P .. 'policies', task)
    policy = stored and cmsgpack.unpack(stored) or {name = '', retry = $DEFAULT_RETRY}
    policies[task] = policy
  end
  return policy
end

local function present_name(task)
  local name = policy_of(task).name
  return name == '' and task or name
end

local function retry_of(job) return job.retry or policy_of(job.task).retry end
