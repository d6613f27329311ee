--include end_attempt

local FREE_AT_ONCE = 200

-- Ends some leases of a fenced owner with `report`. Returns whether it holds more.
local function free(owner, report)
  local ids = call('SPOP', P .. 'held:' .. owner, FREE_AT_ONCE)
  for _, id in ipairs(ids) do
    local job = load(id)
    if job and job.owner == owner then end_attempt(job, report, job.leased, now) end
  end
  total('running', -#ids)
  if #ids == FREE_AT_ONCE then return true end
  call('SREM', P .. 'orphans', owner)
  return false
end
