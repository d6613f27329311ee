-- The last day's outcomes.
-- Reply: the present minute since the epoch; then for each of the last 25 hours, oldest first, three big-endian 32-bit
--        counts a minute (succeeded, failed, dead), cut short after the last that isn't zero.
--include queue

local minute = math.floor(now / 60)
local reply = {minute}
for ago = 24, 0, -1 do reply[#reply + 1] = call('GET', P .. 'chart:' .. (math.floor(minute / 60) - ago)) or '' end
return reply
