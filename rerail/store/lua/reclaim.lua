-- Takes the jobs of pools whose heartbeats have stopped.
-- ARGV: the scheduler's pool.
-- Reply: msgpack of whether there is more, and the events.
--include even_when_full
--include owners
--include free

local LOST = 'its host stopped heartbeating'

local lapsed = call('ZRANGEBYSCORE', P .. 'beats', '-inf', uptime(), 'LIMIT', 0, 1)[1]
if lapsed then fence_pool(lapsed) end
local owner = call('SRANDMEMBER', P .. 'orphans')
if owner then free(owner, {outcome = 'lost', error = LOST, kind = LOST}) end
flush_counts(ARGV[1])
return cmsgpack.pack({owner and true or lapsed ~= nil, events})
