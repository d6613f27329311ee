-- Has the scheduler try shut gates again, since a new policy may have opened them.
-- ARGV: a ZSCAN cursor.
-- Reply: the next cursor.
--include even_when_full
--include alarm

local page = call('ZSCAN', P .. 'gates', ARGV[1], 'COUNT', 1000)
for i = 1, #page[2], 2 do call('ZADD', P .. 'gates', now, page[2][i]) end
if #page[2] > 0 then set_alarm(now) end
return page[1]
