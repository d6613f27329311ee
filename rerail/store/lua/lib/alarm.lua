--include queue

-- Wakes the scheduler, if it doesn't already mean to look at this queue by then.
local function set_alarm(at)
  if at < (tonumber(call('GET', P .. 'alarm')) or math.huge) then
    call('SET', P .. 'alarm', at)
    call('PUBLISH', string.match(P, '^[^{]*') .. 'scheduler', P)
  end
end
